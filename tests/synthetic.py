"""Recordings and cells made from formulas, for tests of verdicts, comparisons and reports."""

from msgspec.structs import replace

from ortdiff.compare.transitions import find_edges
from ortdiff.measure.schedule import next_segment, thin
from ortdiff.model.build import Build, Origin
from ortdiff.model.cell import Cell
from ortdiff.model.facts import Facts
from ortdiff.model.finding import Finding, Footprint
from ortdiff.model.measurement import Checks, Limits, Measurement
from ortdiff.model.reasons import Message
from ortdiff.model.recording import Capability, Recording, Role, Stop
from ortdiff.model.result import Result
from ortdiff.model.signals import METERS
from ortdiff.model.verdict import Verdict
from ortdiff.results.convert import saved_finding, to_saved
from ortdiff.units import GIB, MIB
from ortdiff.verdict.estimate.scales import FULL_RUN
from ortdiff.verdict.judge import judge
from ortdiff.verdict.stop import MIN_TIME_SHARE, Requirement, is_enough

LIMITS = Limits(timeout_s=60, max_memory_bytes=400 * GIB)
BASE_BYTES = 50 * MIB


def simulate(heap, rss=None, step_s=50e-6, most=None, role=Role.MAIN, threshold=0, **others):
    """Follows the real schedule and the real stopping rule, on a clock of its own."""
    signals = {"heap": heap, "rss": rss or heap, **others}
    recording = Recording(role=role, capabilities=frozenset(Capability))
    next_look = 0
    while True:
        left_s = LIMITS.timeout_s - recording.length * step_s
        steps, seconds = next_segment(recording, most or FULL_RUN, LIMITS.max_memory_bytes, left_s, 0.0005)
        n = recording.length + min(steps, int(seconds / step_s) + 1, (most or 1 << 62) - recording.length)
        sample = {
            name: int(formula(n)) + (BASE_BYTES if name in ("heap", "rss") else 0)
            for name, formula in signals.items()
        }
        recording.add(n, n * step_s, sample | {"step_ns": int(step_s * 1e9)}, {})
        thin(recording)
        if n == most:
            return replace(recording, stopped_by=Stop.ITERATIONS)
        if not most and n >= next_look:
            next_look = n * 1.04
            if is_enough(
                recording,
                replace(LIMITS, threshold_bytes=threshold),
                MIN_TIME_SHARE * LIMITS.timeout_s,
                Requirement(),
            ):
                return replace(recording, stopped_by=Stop.EVIDENCE)
        if n * step_s >= LIMITS.timeout_s:
            return replace(recording, stopped_by=Stop.TIME)


def fixed_run(at, signals, steps_per_s=4000, **fields):
    """A recording of given readings. None is a reading that failed."""
    recording = Recording(**{"capabilities": frozenset(Capability), "stopped_by": Stop.ITERATIONS} | fields)
    for i, n in enumerate(at):
        sample = {name: values[i] for name, values in signals.items() if values[i] is not None}
        recording.add(n, n / steps_per_s, sample, {})
    return recording


def with_facts(recording, **facts):
    return replace(recording, facts=Facts(**facts))


def verdict_of(*recordings, threshold=0, **checks):
    """As a result file has it, with its reason in words."""
    return saved_finding(judge(recordings, replace(LIMITS, threshold_bytes=threshold), Checks(**checks)))


def measured(*recordings):
    return (Measurement(recordings=recordings, limits=LIMITS, checks=Checks()), Measurement())


def result_of(*cells, **fields):
    """As the Python API gives it."""
    return to_saved(Result(cells=cells, **fields))


def cell(version, what, *, repeated=True, steady_mib=10, source=Origin.INDEX, **changes):
    """`what` is a verdict, or the bytes an iteration of a leak."""
    figures = {"length": 12_000, "window": (3_000, 12_000), "stopped_by": Stop.EVIDENCE}
    if isinstance(what, str):
        figures |= {"verdict": Verdict(what), "reason": Message(f"It is {what}.")}
        if Verdict(what).rules_out_leak:
            figures["byte_limit"] = 3.0
    else:
        figures |= {"verdict": Verdict.LEAK, "reason": Message("It leaks."), "meter": METERS["heap"]}
        figures |= {"byte_rate": float(what), "interval": (what * 0.98, what * 1.02)}
    figures["footprint"] = Footprint(steady_bytes=steady_mib * MIB, peak_bytes=steady_mib * MIB)
    figures |= {name: changes.pop(name) for name in list(changes) if name in Finding.__struct_fields__}
    identity = {"scenario": "case", "provider": "cpu", "build": Build(package="onnxruntime", source=source)}
    identity |= changes
    return Cell(
        id=f"{identity['scenario']}/{version}/{identity['provider']}",
        version=version,
        repeats=(Finding(**figures),) if repeated else (),
        **identity,
        **figures,
    )


HOSTILE = "=1+1 <img src=x onerror=alert(1)> </script> [bold red] [a](b) *c* | @someone \x1b[31m\x07\n# d"


def hostile_result():
    """Markup of every kind, and private paths, wherever a user's text can reach."""
    private = "carol cannot read /home/carol/My Project/model.onnx"
    cells = [
        cell(
            "1.0", 4000, scenario=HOSTILE, label=HOSTILE, measurements=measured(simulate(lambda n: 4000 * n))
        ),
        cell(
            "2.0",
            "error",
            scenario=HOSTILE,
            reason=Message(f"{HOSTILE} {private}"),
            traceback=f"```\n{HOSTILE}\n{private}",
        ),
        cell("3.0", "clean", scenario=HOSTILE, measurements=measured(simulate(lambda n: 0))),
    ]
    return result_of(*cells, transitions=tuple(edge.as_transition() for edge in find_edges(cells)))
