"""How much memory a scenario needs and how fast it runs, whether or not it leaks."""

from statistics import median_high

from ortdiff.results.finding import Footprint
from ortdiff.results.recording import Mark, Recording
from ortdiff.results.signals import Signal

_LIVE = (Signal.HEAP, Signal.RSS)


def settled_level(recording: Recording, signal: str) -> int:
    """The median of the second half of the run; 0 if the signal was not read there."""
    return median_high(recording.second_half(signal) or [0])


def risen_bytes(recording: Recording, signal: str) -> int:
    """From the first step to the level that it has stayed at."""
    if not (series := recording.series.get(signal)):
        return 0
    return max(settled_level(recording, signal), min(series.since(7 / 8 * series.at[-1]))) - series.values[0]


def measure_footprint(recording: Recording) -> Footprint | None:
    imported = recording.marks.get(Mark.IMPORTED, {})
    signals = [signal for signal in _LIVE if signal in recording.series and signal in imported]
    if not signals:
        return None
    peaks = [max(recording.values(signal)) - imported[signal] for signal in signals]
    peaks += [peak - imported.get(Signal.RSS, 0) for peak in recording.values(Signal.RSS_PEAK)[-1:]]
    torn_down = recording.marks.get(Mark.TORN_DOWN, {})
    left = [torn_down[signal] - imported[signal] for signal in signals if signal in torn_down]
    early_ns, late_ns = _median_step_ns(recording, 0.25, 0.5), _median_step_ns(recording, 0.75, 1)
    step_ns = _median_step_ns(recording, 0.25, 1)
    return Footprint(
        steady_bytes=max(0, *(settled_level(recording, signal) - imported[signal] for signal in signals)),
        peak_bytes=max(0, *peaks),
        after_teardown_bytes=max(0, *left) if left else None,
        step_seconds=step_ns / 1e9 if step_ns else None,
        step_drift=round(late_ns / early_ns - 1, 3) if early_ns and late_ns else None,
    )


def _median_step_ns(recording: Recording, first_share: float, last_share: float) -> int | None:
    series = recording.series.get(Signal.STEP_NS)
    points = zip(series.at, series.values, strict=True) if series else ()
    steps = [ns for x, ns in points if first_share < x / recording.length <= last_share]
    return median_high(steps) if steps else None
