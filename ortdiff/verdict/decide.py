"""The finding of one trace, before any cross-check."""

from msgspec.structs import replace

from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Finding, Memory
from ortdiff.results.trace import Axis, Signal, Stop, Trace
from ortdiff.units import MIB
from ortdiff.verdict import wording as reasons
from ortdiff.verdict.estimate.evidence import EXHAUSTED, Evidence, settled_level, weigh
from ortdiff.verdict.estimate.growth import FULL_RUN, HEAP_SCALE, Growth, State
from ortdiff.verdict.estimate.trend import Trend, fit
from ortdiff.verdict.stop import FEWEST_ITERATIONS_WHEN_PATIENT

FEWEST_ITERATIONS = 16  # in fewer, warm-up cannot be told from growth
_FEWEST_SECONDS = 5
_ITERATIONS_TO_CLEAR, _SECONDS_TO_CLEAR = 900, 20  # a loop of 1,000 has its last checkpoint before its end
BOUNDED_RISE_BYTES = 3.8 * MIB  # "about 4 MiB": 4 MB counts
# Of a heap leak. tracemalloc sees what was asked for: for the smallest objects, half of what they cost.
_PYTHON_SHARE = (0.4, 1.3)


def judge_trace(trace: Trace, threshold_bytes: float) -> Finding:
    base = Finding(
        verdict=Verdict.INCONCLUSIVE,
        axis=trace.axis,
        iterations=trace.iterations,
        stopped_by=trace.stopped_by,
    )
    if trace.failure:
        return replace(base, verdict=trace.failure.verdict, reason=trace.failure.reason)
    exhausted = trace.stopped_by in EXHAUSTED
    evidence = weigh(trace, threshold_bytes)
    if ended_too_soon(trace, leaks=bool(evidence and (evidence.leaking_bytes or evidence.leaking_count))) or (
        evidence is None and trace.stopped_by is Stop.ENDED
    ):
        return replace(base, reason=reasons.ended_early(base, trace.outside))
    if evidence is None or (trace.iterations < FEWEST_ITERATIONS and not exhausted):
        verdict = Verdict.TIMEOUT if trace.stopped_by is Stop.TIME else Verdict.INCONCLUSIVE
        return replace(base, verdict=verdict, reason=reasons.too_short(base))
    if evidence.leaking_bytes or evidence.leaking_count:
        return _leak(base, trace, evidence)
    for signal, growth in evidence.signals.items():
        if not has_stopped(growth, trace):
            found = replace(base, signal=signal, window=(growth.trend.start, growth.trend.end))
            return replace(found, reason=reasons.unsettled(found, growth))
    if exhausted:  # the samples missed whatever used it up
        return replace(base, reason=reasons.sudden(base))
    return _no_leak(base, trace, evidence)


def ended_too_soon(trace: Trace, leaks: bool) -> bool:
    """No limit cut it short, and nobody chose its length for measuring."""
    if trace.stopped_by is not Stop.ENDED:
        return False
    seconds = trace.seconds[-1] if trace.at else 0
    if trace.axis is Axis.MILLISECOND:
        return seconds < _FEWEST_SECONDS
    is_long = leaks or trace.iterations >= _ITERATIONS_TO_CLEAR or seconds >= _SECONDS_TO_CLEAR
    return trace.iterations < FEWEST_ITERATIONS_WHEN_PATIENT or not is_long


def has_stopped(growth: Growth, trace: Trace) -> bool:
    if growth.state is State.NOISY:  # over a short run, the limit would be too high to mean much
        return trace.iterations >= FULL_RUN
    return growth.state in (State.FLAT, State.QUIET)


def _no_leak(base: Finding, trace: Trace, evidence: Evidence) -> Finding:
    tail = evidence.in_bytes[Signal.RSS].trend
    rises = {s: (settled_level(trace, s) or 0) - trace.signals[s][0] for s in evidence.in_bytes}
    signal = next((s for s, rise in rises.items() if rise >= BOUNDED_RISE_BYTES), None)
    found = replace(
        base,
        verdict=Verdict.BOUNDED if signal else Verdict.CLEAN,
        signal=signal,
        limit_bytes_per_iteration=round(evidence.limit_bytes, 1),
        rss_limit_bytes_per_iteration=round(evidence.rss_limit_bytes, 1),
        window=(tail.start, tail.end),
    )
    reason = reasons.bounded(found, rises[signal]) if signal else reasons.clean(found)
    return replace(found, reason=reason)


def _leak(base: Finding, trace: Trace, evidence: Evidence) -> Finding:
    found = replace(base, verdict=Verdict.LEAK)
    if signal := evidence.leaking_bytes:
        trend = evidence.in_bytes[signal].trend
        # Pages, and a heap's jitter, make the true rate a little less sure than a perfect line suggests.
        margin = max(trend.margin, HEAP_SCALE.flat_rise / trend.length)
        found = replace(
            found,
            signal=signal,
            memory=_which_memory(trace, signal, trend),
            bytes_per_iteration=round(trend.slope, 1),
            interval=(round(trend.slope - margin, 1), round(trend.slope + margin, 1)),
            window=(trend.start, trend.end),
        )
    if signal := evidence.leaking_count:
        trend = evidence.counts[signal].trend
        count = float(f"{trend.slope:.4g}")
        found = replace(found, signal=signal, count_per_iteration=count, window=(trend.start, trend.end))
    return replace(found, reason=reasons.leak(found))


def _which_memory(trace: Trace, signal: Signal, trend: Trend) -> Memory:
    def share(part: Signal) -> float:
        values = trace.signals.get(part)
        fitted = fit(trace.at, values, trend.start) if values else None
        return fitted.slope / trend.slope if fitted else 0.0

    if signal is Signal.HEAP:
        # Python objects are in the heap, so when in doubt "heap" is still true.
        matches = [_PYTHON_SHARE[0] <= rate / trend.slope <= _PYTHON_SHARE[1] for rate in trace.python_rates]
        return Memory.PYTHON_OBJECTS if matches and all(matches) and not trend.ever_falls else Memory.HEAP
    if share(Signal.RSS_CHILDREN) > 0.5:
        return Memory.CHILD_PROCESSES
    if share(Signal.RSS_FILE) + share(Signal.RSS_SHARED) > 0.5:
        return Memory.MAPPINGS
    if Signal.HEAP not in trace.signals:
        return Memory.RESIDENT
    if share(Signal.HEAP) > 0.5:
        return Memory.HEAP
    # Growth larger than the whole heap cannot be pages of the heap being touched for the first time.
    heap = trace.signals[Signal.HEAP][-1] - trace.marks.get("imported", {}).get(Signal.HEAP, 0)
    return Memory.MAPPINGS if trend.slope * trend.end > heap else Memory.RESIDENT
