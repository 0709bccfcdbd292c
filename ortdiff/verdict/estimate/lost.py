"""What the blocks that nothing points to say of a heap. They lack its noise, and no cache holds them."""

from ortdiff.model.recording import Recording, Series
from ortdiff.model.signals import Signal
from ortdiff.units import KIB
from ortdiff.verdict.estimate.growth import Growth, State, classify
from ortdiff.verdict.estimate.scales import scale_of
from ortdiff.verdict.estimate.trend import Trend

# On a busy heap, stale pointers that come and go make a few blocks look lost, and then not.
_STRAY_BYTES = 2 * KIB
_RECENT_SHARE = 0.75  # of the run: an earlier scan says nothing of its end


def _recent_scans(recording: Recording) -> Series | None:
    series = recording.series.get(Signal.LOST)
    return series if series and series.at[-1] >= _RECENT_SHARE * recording.length else None


def lost_trend(recording: Recording, threshold_bytes: float = 0) -> Trend | None:
    """None unless the lost blocks grow steadily, to the end of the run."""
    series = _recent_scans(recording)
    if series is None:
        return None
    growth = classify(series, scale_of(series.meter, recording, False), threshold_bytes)
    return (
        growth.trend
        if growth and growth.state is State.GROWING and growth.trend.rise > _STRAY_BYTES
        else None
    )


def lost_rate_since(recording: Recording, start: float) -> float:
    """From two scans, where there may be too few for a trend. 0 if they differ only by stray blocks."""
    series = recording.series.get(Signal.LOST)
    if series is None:
        return 0
    first_at, first = series.point_from(start)
    rise = series.values[-1] - first
    return rise / (series.at[-1] - first_at) if rise > _STRAY_BYTES / 2 else 0


def lost_leak(recording: Recording, heap: Growth, threshold_bytes: float) -> Trend | None:
    """The trend of a leak of the heap that is mostly lost blocks, whether or not the heap itself shows it."""
    lost, series = lost_trend(recording, threshold_bytes), _recent_scans(recording)
    rate, margin = heap.trend.rate, heap.trend.margin
    if heap.state is not State.GROWING:
        return lost if lost and (heap.state is not State.FLAT or lost.rate <= heap.limit) else None
    if series is None:
        return None
    first_at, first = series.point_from(heap.trend.start)
    if series.values[-1] - first < max((rate - margin) / 2 * (series.at[-1] - first_at), _STRAY_BYTES / 2):
        return None
    # A stale pointer can hide a lost block, so the heap's own figure is kept unless it is much blunter.
    return lost if lost and lost.margin < margin / 2 and lost.rate >= rate - margin else heap.trend


def nothing_piles_up(recording: Recording) -> bool | None:
    """Whether no block was lost in the second half, and no container without a cap grew. None if unknown."""
    if not all(container.cap for container in recording.facts.containers):
        return False
    lost, heap = _recent_scans(recording), recording.second_half(Signal.HEAP)
    if not (lost and heap) or lost.at[0] > recording.length / 2:
        return None
    earlier = max(value for x, value in zip(lost.at, lost.values, strict=True) if x <= recording.length / 2)
    return lost.values[-1] - earlier <= min(_STRAY_BYTES, (max(heap) - min(heap)) / 2)
