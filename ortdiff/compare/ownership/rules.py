"""Names the owner of a leak, or says what would tell. Where memory is allocated is seldom enough."""

from typing import NamedTuple

from ortdiff.compare.allocations import Party
from ortdiff.compare.ownership.clues import ORTS_OWN, Clues, Outcome, outcome_in
from ortdiff.model.advice import Owner
from ortdiff.model.finding import Memory

_SHIPPED_WITH_ORT = ("javascript", "java")  # these bindings change with the build under test
_TRY_A_BUILD = "Give explain a second build that does not leak, which 'ortdiff bisect' can find."


class Ruling(NamedTuple):
    owner: Owner | None
    next_step: str | None = None


def wants_replay(clues: Clues) -> bool:
    return clues.language == "python" and (clues.differs_by_build or not clues.is_held)


def wants_cpu_run(clues: Clues, is_on_cpu: bool) -> bool:
    return not is_on_cpu and _in_general(clues).owner is Owner.ONNXRUNTIME


def ruling_on(clues: Clues) -> Ruling:
    found = _in_general(clues)
    if found.owner is not Owner.ONNXRUNTIME or clues.on_cpu is None:
        return found
    return {
        Outcome.GONE: Ruling(Owner.PROVIDER),
        Outcome.STAYS: found,
        Outcome.UNCLEAR: Ruling(None, "It is ONNX Runtime's or the provider's; try --providers cpu."),
    }[outcome_in(clues.on_cpu, clues.cell)]


def _in_general(clues: Clues) -> Ruling:
    owners = {site.owner for site in clues.traced.handles}
    if clues.cell.handles and owners and not clues.is_allocated_outside_ort:
        owner = owners.pop() if len(owners) == 1 else None
        return Ruling(owner, None if owner else "See whether your code or the binding makes those handles.")
    return _in_python(clues) if clues.language == "python" else _in_a_native_program(clues)


def _orts_side(clues: Clues) -> Ruling:
    return Ruling(Owner.PROVIDER if clues.is_allocated_in(Party.PROVIDER) else Owner.ONNXRUNTIME)


def _in_python(clues: Clues) -> Ruling:
    cell, outcome = clues.cell, outcome_in(clues.replayed, clues.cell)
    if cell.memory is Memory.CHILD_PROCESSES:
        return Ruling(None, "It is in a child process; give the program as a command, after --.")
    if outcome is Outcome.STAYS and not clues.replay_still_called_ort:
        return Ruling(Owner.USER)
    if clues.differs_by_build:
        return _orts_side(clues)
    if clues.is_held:
        return Ruling(Owner.USER)
    if clues.keeps_orts_objects and not cell.is_lost:
        # If their stand-ins pile up too, ORT is not what keeps them.
        if clues.replayed and clues.replayed.byte_rate and not clues.replay_still_called_ort:
            return Ruling(Owner.USER)
        return Ruling(None, "Sessions or outputs pile up; gc.get_referrers() shows what keeps them.")
    is_in_ort = clues.is_allocated_in(*ORTS_OWN)
    is_unreachable = cell.is_lost or not (clues.traced.types or clues.traced.gap)
    if outcome is Outcome.GONE and (is_in_ort or is_unreachable):
        return _orts_side(clues)
    if is_in_ort and outcome is Outcome.STAYS:  # in a call that is not replayed
        return _orts_side(clues)
    if outcome is Outcome.GONE:  # such as a table by output, which replayed outputs do not fill
        return Ruling(None, f"See whether your code keeps something for each new output. {_TRY_A_BUILD}")
    return Ruling(None, f"Cut the loop down to its calls of ONNX Runtime, and run it again. {_TRY_A_BUILD}")


def _in_a_native_program(clues: Clues) -> Ruling:
    if clues.is_allocated_in(Party.PROVIDER):
        return Ruling(Owner.PROVIDER)
    has_binding, is_in_ort = clues.language in _SHIPPED_WITH_ORT, clues.is_allocated_in(Party.ONNXRUNTIME)
    if clues.differs_by_build:
        if not has_binding:
            return Ruling(Owner.ONNXRUNTIME)
        if clues.cell.memory in (Memory.JAVASCRIPT_HEAP, Memory.JAVA_HEAP) or clues.is_allocated_in(
            Party.BINDING, Party.RUNTIME
        ):
            return Ruling(Owner.BINDING)
        return Ruling(None, "It is ONNX Runtime's or its binding's; the same loop in C++ would tell which.")
    if clues.language in ("c", "cpp") and clues.is_allocated_in(Party.PROGRAM):
        return Ruling(Owner.USER)
    if is_in_ort:
        return Ruling(None, f"See whether that call hands you memory to free, as a name is. {_TRY_A_BUILD}")
    return Ruling(None, f"Take the calls of ONNX Runtime out of the loop, and run it again. {_TRY_A_BUILD}")
