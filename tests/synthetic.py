"""Traces and cells made from formulas, for tests of the analysis and the reports."""

from msgspec.structs import replace

from ortdiff.compare.transitions import find_edges
from ortdiff.measure.schedule import next_segment, thin
from ortdiff.model.build import Build, Origin
from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Cell, Finding, Footprint, Limits, Result
from ortdiff.results.trace import Role, Stop, Trace
from ortdiff.units import GIB, MIB
from ortdiff.verdict.estimate.growth import FULL_RUN
from ortdiff.verdict.judge import judge
from ortdiff.verdict.stop import Demand, is_enough

LIMITS = Limits(timeout_s=60, max_memory_bytes=400 * GIB)
BASE_BYTES = 50 * MIB


def simulate(heap, rss=None, step_s=50e-6, most=None, role=Role.MAIN, threshold=0, **others):
    """Follows the real schedule and the real stopping rule, on a clock of its own."""
    signals = {"heap": heap, "rss": rss or heap, **others}
    trace = Trace(role=role, signals={name: [] for name in [*signals, "step_ns"]})
    next_look = 0
    while True:
        left_s = LIMITS.timeout_s - trace.iterations * step_s
        steps, seconds = next_segment(trace, most or FULL_RUN, LIMITS.max_memory_bytes, left_s, 0.0005)
        n = trace.iterations + min(steps, int(seconds / step_s) + 1, (most or 1 << 62) - trace.iterations)
        trace.at.append(n)
        trace.seconds.append(n * step_s)
        trace.signals["step_ns"].append(int(step_s * 1e9))
        for name, formula in signals.items():
            trace.signals[name].append(int(formula(n)) + (BASE_BYTES if name in ("heap", "rss") else 0))
        thin(trace)
        if n == most:
            return replace(trace, stopped_by=Stop.ITERATIONS)
        if not most and n >= next_look:
            next_look = n * 1.04
            if is_enough(trace, threshold, LIMITS.timeout_s / 3, Demand()):
                return replace(trace, stopped_by=Stop.EVIDENCE)
        if n * step_s >= LIMITS.timeout_s:
            return replace(trace, stopped_by=Stop.TIME)


def verdict_of(*traces, threshold=0):
    return judge(traces, replace(LIMITS, threshold_bytes=threshold))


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
        cell("1.0", 4000, scenario=HOSTILE, label=HOSTILE, traces=(simulate(lambda n: 4000 * n),)),
        cell(
            "2.0",
            "error",
            scenario=HOSTILE,
            reason=f"{HOSTILE} {private}",
            traceback=f"```\n{HOSTILE}\n{private}",
        ),
        cell("3.0", "clean", scenario=HOSTILE, traces=(simulate(lambda n: 0),)),
    ]
    return Result(cells=tuple(cells), transitions=tuple(edge.as_transition() for edge in find_edges(cells)))
