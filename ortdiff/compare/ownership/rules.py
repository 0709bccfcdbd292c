"""Names the owner of a leak, or says what would tell. Where memory is allocated is seldom enough."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ortdiff.compare.allocations import Party
from ortdiff.compare.ownership.clues import ORTS_OWN, Clues, Outcome, outcome_in
from ortdiff.results.advice import Explanation, Owner
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Memory
from ortdiff.results.ledger import PLANS

_SHIPPED_WITH_ORT = ("javascript", "java")  # these bindings change with the build under test


class Attribution(NamedTuple):
    owner: Owner | None
    package: str | None = None
    next_step: str | None = None


def _unknown(next_step: str) -> Attribution:
    return Attribution(None, next_step=next_step)


def _of(package: str | None) -> Attribution:
    return Attribution(Owner.PACKAGE if package else Owner.USER, package)


def with_owner(cell: Cell, language: str | None, cells: Sequence[Cell]) -> Cell:
    """As far as its own growths and the other cells of its matrix tell."""
    column = (each for each in cells if each.column == cell.column and not each.variables_unlike(cell))
    cured = (each for each in column if each.verdict.rules_out_leak and each.repeats)
    other = next((each for each in cured if outcome_in(each, cell) is Outcome.GONE), None)
    twins = (
        each
        for each in cells
        if (each.scenario, each.name, each.settings) == (cell.scenario, cell.name, cell.settings)
    )
    on_cpu = next((each for each in twins if each.provider == "cpu" != cell.provider), None)
    clues = Clues(cell, Explanation(cell=cell.id), language, other, on_cpu=on_cpu)
    if on_cpu is None and wants_cpu_run(clues):
        return cell
    owner, package, _ = attribution_of(clues)
    return replace(cell, owner=owner, owner_package=package)


def wants_replay(clues: Clues) -> bool:
    is_told = clues.holder or clues.allocating_package
    return clues.language == "python" and not clues.cell.build.ort and (clues.differs_by_build or not is_told)


def wants_cpu_run(clues: Clues) -> bool:
    return clues.cell.provider != "cpu" and _in_general(clues).owner is Owner.ONNXRUNTIME


def attribution_of(clues: Clues) -> Attribution:
    found = _in_general(clues)
    if found.owner is not Owner.ONNXRUNTIME or clues.on_cpu is None:
        return found
    return {
        Outcome.GONE: Attribution(Owner.PROVIDER),
        Outcome.STAYS: found,
        Outcome.UNCLEAR: _unknown("It is ONNX Runtime's or the provider's; try --providers cpu."),
    }[outcome_in(clues.on_cpu, clues.cell)]


def _in_general(clues: Clues) -> Attribution:
    cell, holder = clues.cell, clues.holder
    if cell.build.ort and clues.differs_by_build:
        return _of(cell.build.package)
    keeper = clues.third_party(holder.holder_package) if holder else None
    if any(kind.startswith("Ort") for kind in cell.handles) and (found := _of_handles(clues, keeper)):
        return found
    if holder and not clues.differs_by_build:
        return _of(keeper)
    if clues.has_most(each for each in clues.leaks if each.what == PLANS):
        return Attribution(Owner.ONNXRUNTIME)
    if not clues.differs_by_build and (package := clues.allocating_package):
        return _of(package)
    return _in_python(clues) if clues.language == "python" else _in_a_native_program(clues)


def _of_handles(clues: Clues, keeper: str | None) -> Attribution | None:
    """None if the handles do not decide it."""
    sites = clues.traced.handles
    if keeper:
        return _unknown(f"{keeper} keeps what has those handles; see whether your code must close that.")
    if sites and not clues.is_allocated_outside_ort:
        owners = {site.owner for site in sites}
        # What a session is made with goes with it.
        owners = {site.owner for site in sites if site.type == "OrtSession"} or owners
        if len(owners) == 1 and (owner := owners.pop()):
            return Attribution(owner)
        return _unknown(f"See whose code makes those handles: {sites[0].cure}.")
    if sites or clues.holder or clues.differs_by_build or clues.language == "python":
        return None
    is_a_session = "OrtSession" in clues.cell.handles  # which no binding makes for itself
    return _of(None) if is_a_session else _unknown("'ortdiff explain' shows which call makes those handles.")


def _orts_side(clues: Clues) -> Attribution:
    return Attribution(Owner.PROVIDER if clues.is_allocated_in(Party.PROVIDER) else Owner.ONNXRUNTIME)


def _in_python(clues: Clues) -> Attribution:
    cell, outcome = clues.cell, outcome_in(clues.replayed, clues.cell)
    if cell.memory is Memory.CHILD_PROCESSES:
        return _unknown("It is in a child process; give the program as a command, after --.")
    if outcome is Outcome.STAYS and not clues.replay_still_called_ort:
        if (package := clues.calling_package) and not cell.is_lost:
            return _unknown(f"{package} makes what piles up; gc.get_referrers() shows whose code keeps it.")
        suspects = clues.may_lose_objects
        return _of(package) if package in suspects or not suspects else _which_loses(clues, suspects)
    if clues.differs_by_build:
        return _orts_side(clues)
    if clues.keeps_orts_objects and not cell.is_lost:
        # If their stand-ins pile up too, ORT is not what keeps them.
        is_replayed = clues.replayed and clues.replayed.byte_rate and not clues.replay_still_called_ort
        if is_replayed and not clues.calling_package:
            return _of(None)
        return _unknown("Sessions or outputs pile up; gc.get_referrers() shows what keeps them.")
    is_in_ort = clues.is_allocated_in(*ORTS_OWN)
    # Python's own code cannot lose ORT's blocks, though a package's C code can lose a handle or a tensor.
    if is_in_ort and cell.is_lost and not cell.handles and cell.memory is Memory.HEAP:
        return _orts_side(clues)
    is_unreachable = cell.is_lost or not (clues.traced.types or clues.traced.gap)
    if outcome is Outcome.GONE and (is_in_ort or is_unreachable) and not clues.is_allocated_in(Party.PACKAGE):
        return _orts_side(clues)
    if is_in_ort and outcome is Outcome.STAYS and not cell.handles:  # in a call that is not replayed
        return _orts_side(clues)
    if outcome is Outcome.GONE:  # such as a table by output, which replayed outputs do not fill
        return _unknown("See whether your code keeps something for each new output.")
    if suspects := clues.may_lose_objects:
        return _which_loses(clues, ["ONNX Runtime", *suspects])
    return _unknown("Cut the loop down to its calls of ONNX Runtime, and run it again.")


def _which_loses(clues: Clues, suspects: Sequence[str]) -> Attribution:
    line = next((site.python for site in clues.traced.sites if site.python), "the loop")
    return _unknown(
        f"See which call raises sys.getrefcount() of what {line} makes: "
        f"only native code can lose it, such as that of {' or '.join(suspects)}."
    )


def _in_a_native_program(clues: Clues) -> Attribution:
    if clues.is_allocated_in(Party.PROVIDER):
        return Attribution(Owner.PROVIDER)
    if clues.differs_by_build:
        if clues.language not in _SHIPPED_WITH_ORT:
            return Attribution(Owner.ONNXRUNTIME)
        is_managed = clues.cell.memory in (Memory.JAVASCRIPT_HEAP, Memory.JAVA_HEAP)
        if is_managed or clues.is_allocated_in(Party.BINDING, Party.RUNTIME):
            return Attribution(Owner.BINDING)
        return _unknown("It is ONNX Runtime's or its binding's; the same loop in C++ would tell which.")
    # A Rust program has its crates in it, so only the lines of a trace tell its own code.
    is_own_rust = any(
        site.python and site.python.partition(":")[0].endswith(".rs") for site in clues.traced.sites[:1]
    )
    is_own = clues.language in ("c", "cpp") or (is_own_rust and not clues.traced.sites[0].package)
    if is_own and clues.is_allocated_in(Party.PROGRAM):
        return _of(None)
    if clues.is_allocated_in(Party.ONNXRUNTIME):
        return _unknown("See whether that call hands you memory to free, as a name is.")
    return _unknown("Take the calls of ONNX Runtime out of the loop, and run it again.")
