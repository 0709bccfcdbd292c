"""What the blocks that nothing points to say of a heap. They lack its noise, and no cache holds them."""

from itertools import accumulate

from ortdiff.model.recording import Recording, Series
from ortdiff.model.signals import Signal
from ortdiff.units import KIB
from ortdiff.verdict.estimate.growth import Growth, State, classify
from ortdiff.verdict.estimate.scales import scale_of
from ortdiff.verdict.estimate.trend import Trend

# On a busy heap, stale pointers that come and go make a few blocks look lost, and then not.
_STRAY_BYTES = 2 * KIB
_ONE_SCANS_ERROR_BYTES = 8 * KIB  # a single scan can read 4 KB too much, for blocks that are in use
_MISREAD_BYTES = 64 * KIB
_STRAIGHT = 0.1  # of the rate
_RECENT_SHARE = 0.75  # of the run: an earlier scan says nothing of its end


def _recent_scans(recording: Recording) -> Series | None:
    """A thread that works on during a scan can make it read far too much. What is lost stays lost."""
    series = recording.series.get(Signal.LOST)
    if series is None or series.at[-1] < _RECENT_SHARE * recording.length:
        return None
    lows = list(accumulate(reversed(series.values), min))[::-1]
    kept = [i for i, low in enumerate(lows) if series.values[i] - low <= _MISREAD_BYTES]
    return Series(series.meter, [series.at[i] for i in kept], [series.values[i] for i in kept])


def lost_trend(recording: Recording, threshold_bytes: float = 0) -> Trend | None:
    """None unless the lost blocks grow steadily, to the end of the run."""
    series = _recent_scans(recording)
    if series is None:
        return None
    growth = classify(series, scale_of(series.meter, recording, False), threshold_bytes)
    if growth and growth.state is State.GROWING and growth.trend.rise > _STRAY_BYTES:
        return growth.trend
    line = _line_of_three(series)
    return line if line and line.rate > threshold_bytes else None


def _line_of_three(series: Series) -> Trend | None:
    """Scans of a large heap are too few for a fit. Three will do if they lie on a line, and rise by much."""
    points: list[tuple[float, float]] = list(zip(series.at, series.values, strict=True))
    first, last = points[0], points[-1]
    middle = min(points, key=lambda point: abs(point[0] - (first[0] + last[0]) / 2))
    if min(middle[0] - first[0], last[0] - middle[0]) < last[0] / 8 or first[0] > last[0] / 2:
        return None
    early, late = ((b[1] - a[1]) / (b[0] - a[0]) for a, b in ((first, middle), (middle, last)))
    if abs(late - early) > _STRAIGHT * late or last[1] - middle[1] < _MISREAD_BYTES:
        return None
    three = [first, middle, last]
    return Trend(
        three, three, (early + late) / 2, _STRAIGHT * late, abs(late - early) * (last[0] - middle[0])
    )


def loses_blocks(recording: Recording) -> bool:
    """Whether much was lost between each of the last three scans, however unevenly."""
    values = series.values[-3:] if (series := _recent_scans(recording)) else []
    return len(values) == 3 and min(values[1] - values[0], values[2] - values[1]) > _MISREAD_BYTES


def lost_rate_since(recording: Recording, start: float) -> float:
    """From scans that may be too few for a trend. 0 if they differ only by stray blocks."""
    series = recording.series.get(Signal.LOST)
    if series is None:
        return 0
    first_at, first = series.point_from(start)
    rise, length = series.values[-1] - first, series.at[-1] - first_at
    middle_at, middle = series.point_from(first_at + length / 3)
    expected = rise * (middle_at - first_at) / (length or 1)
    is_even = middle_at < series.at[-1] and abs(middle - first - expected) <= expected / 2
    return rise / length if rise > (_STRAY_BYTES / 2 if is_even else _ONE_SCANS_ERROR_BYTES) else 0


def lost_leak(recording: Recording, heap: Growth, threshold_bytes: float) -> Trend | None:
    """The trend of a leak of the heap that is mostly lost blocks, whether or not the heap itself shows it."""
    lost, series = lost_trend(recording, threshold_bytes), _recent_scans(recording)
    rate, margin = heap.trend.rate, heap.trend.margin
    if heap.state is not State.GROWING:
        has_no_room = heap.state is State.FLAT and rate >= -margin  # a heap that falls has room for any leak
        return lost if lost and (not has_no_room or lost.rate <= heap.limit) else None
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
    if not (lost and heap):
        return None
    if lost.at[0] > recording.length / 2:  # then only if all that was ever lost is under a byte a step
        return lost.values[-1] < lost.at[-1] or None
    earlier = max(value for x, value in zip(lost.at, lost.values, strict=True) if x <= recording.length / 2)
    return lost.values[-1] - earlier <= min(_STRAY_BYTES, (max(heap) - min(heap)) / 2)


def lost_limit(recording: Recording) -> float | None:
    """The rate that a leak of lost blocks would have had to stay under. None without a recent scan."""
    series = _recent_scans(recording)
    if series is None:
        return None
    points = [(0, 0), *zip(series.at, series.values, strict=True)]
    first_at, first = max(point for point in points if point[0] <= recording.length / 2)
    # Stale pointers can hide some of the blocks.
    return max(
        1, round(2 * (max(0, series.values[-1] - first) + _STRAY_BYTES) / (series.at[-1] - first_at), 1)
    )
