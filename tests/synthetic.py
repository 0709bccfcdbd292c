"""Recordings and cells made from formulas, for tests of verdicts, comparisons and reports."""

from msgspec.structs import replace

from ortdiff.compare.transitions import find_edges
from ortdiff.measure.schedule import next_segment, thin
from ortdiff.results.build import Build, Origin
from ortdiff.results.cell import Cell
from ortdiff.results.facts import Facts
from ortdiff.results.finding import Finding, Footprint
from ortdiff.results.ledger import Allocator, Ledger
from ortdiff.results.measurement import Attempt, Checks, Limits
from ortdiff.results.recording import Capability, Recording, Role, Stop
from ortdiff.results.result import Result
from ortdiff.results.trace import Trace
from ortdiff.results.verdict import Verdict
from ortdiff.units import GIB, MIB
from ortdiff.verdict.judge import judge
from ortdiff.verdict.rise import FULL_RUN, HORIZON_SHARE
from ortdiff.verdict.stop import Requirement, is_enough

LIMITS = Limits(timeout_s=60, max_memory_bytes=400 * GIB)
BASE_BYTES = 50 * MIB


def simulate(heap, rss=None, step_s=50e-6, most=None, role=Role.MAIN, threshold=0, **others):
    """Follows the real schedule and the real stopping rule, on a clock of its own. It has no ledger."""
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
                HORIZON_SHARE * LIMITS.timeout_s,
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


def site(live, kept=None, lost=None, **labels):
    """A place that allocates. By default it keeps all that is live, and has lost none of it."""
    return {"live": live, "kept": kept or live, "lost": lost}, {
        "library": "libapp.so",
        "where": "+0x10",
    } | labels


def ledger_run(*sites, at=range(1, 61), steps_per_s=3, stopped_by=Stop.TIME, **signals):
    """A run whose heap is the sum of those sites."""
    at = list(at)
    allocators = tuple(
        Allocator(
            **{name: [int(each(n) - each(at[0])) for n in at] for name, each in formulas.items() if each},
            **labels,
        )
        for formulas, labels in sites
    )
    total = [sum(each.live[i] for each in allocators) for i in range(len(at))]
    signals = {name: list(map(formula, at)) for name, formula in signals.items()}
    signals |= {"heap": [BASE_BYTES + each for each in total], "rss": [60 * MIB] * len(at)}
    ledger = Ledger(at=at, total=total, allocators=allocators, scanned_at=at[-1])
    return fixed_run(at, signals, steps_per_s, stopped_by=stopped_by, facts=Facts(ledger=ledger))


def with_facts(recording, **facts):
    return replace(recording, facts=replace(recording.facts, **facts))


def verdict_of(*recordings, threshold=0, **checks):
    return judge(recordings, replace(LIMITS, threshold_bytes=threshold), Checks(**checks))


def measured(*recordings):
    """The fields of a cell that was measured so, and repeated."""
    return {
        "traces": tuple(map(Trace.of, recordings)),
        "attempts": (Attempt(limits=LIMITS, checks=Checks()), Attempt()),
    }


def result_of(*cells, **fields):
    return Result(cells=cells, **fields)


def cell(version, what, *, repeated=True, steady_mib=10, source=Origin.INDEX, **changes):
    """`what` is a verdict, or the bytes an iteration of a leak."""
    figures = {"iterations": 12_000, "window": (3_000, 12_000), "stopped_by": Stop.EVIDENCE}
    if isinstance(what, str):
        figures |= {"verdict": Verdict(what), "reason": f"It is {what}."}
        if Verdict(what).rules_out_leak:
            figures["limit_bytes_per_iteration"] = 3.0
    else:
        figures |= {"verdict": Verdict.LEAK, "reason": "It leaks.", "signal": "heap"}
        figures |= {"bytes_per_iteration": float(what), "interval": (what * 0.98, what * 1.02)}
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
        cell("1.0", 4000, scenario=HOSTILE, label=HOSTILE, **measured(simulate(lambda n: 4000 * n))),
        cell(
            "2.0",
            "error",
            scenario=HOSTILE,
            reason=f"{HOSTILE} {private}",
            traceback=f"```\n{HOSTILE}\n{private}",
        ),
        cell("3.0", "clean", scenario=HOSTILE, **measured(simulate(lambda n: 0))),
    ]
    return result_of(*cells, transitions=tuple(edge.as_transition() for edge in find_edges(cells)))
