"""How much memory a scenario needs and how fast it runs, whether or not it leaks."""

from ortdiff.results.model import Footprint
from ortdiff.results.trace import Signal, Trace
from ortdiff.verdict.estimate.evidence import settled_level

_LIVE = (Signal.HEAP, Signal.RSS)


def measure_footprint(trace: Trace) -> Footprint | None:
    imported = trace.marks.get("imported")
    if not imported or not trace.at:
        return None
    signals = [signal for signal in _LIVE if signal in trace.signals]
    peaks = [max(trace.signals[signal]) - imported[signal] for signal in signals]
    peaks.append(trace.signals.get(Signal.RSS_PEAK, [0])[-1] - imported[Signal.RSS])
    torn_down = trace.marks.get("torn_down")
    early_ns, late_ns = _median_step_ns(trace, 0.25, 0.5), _median_step_ns(trace, 0.75, 1)
    step_ns = _median_step_ns(trace, 0.25, 1)
    return Footprint(
        steady_bytes=max(0, *((settled_level(trace, signal) or 0) - imported[signal] for signal in signals)),
        peak_bytes=max(0, *peaks),
        after_teardown_bytes=max(0, *(torn_down[s] - imported[s] for s in signals)) if torn_down else None,
        step_seconds=step_ns / 1e9 if step_ns else None,
        step_drift=round(late_ns / early_ns - 1, 3) if early_ns and late_ns else None,
    )


def _median_step_ns(trace: Trace, first_share: float, last_share: float) -> int | None:
    pairs = zip(trace.at, trace.signals.get(Signal.STEP_NS, ()), strict=False)
    steps = sorted(ns for x, ns in pairs if first_share < x / trace.iterations <= last_share)
    return steps[len(steps) // 2] if steps else None
