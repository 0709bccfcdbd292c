"""How far RSS can rise although no more memory is alive."""

from functools import partial

from ortdiff.model.recording import Mark, Recording
from ortdiff.model.signals import Signal
from ortdiff.verdict.estimate.growth import Growth, State
from ortdiff.verdict.estimate.scales import FULL_RUN, RSS_SCALE, steps_in

_OUTSIDE_THE_HEAP = (Signal.RSS_CHILDREN, Signal.RSS_FILE, Signal.RSS_SHARED)


def _late_rise(recording: Recording, signal: str) -> int:
    values = recording.second_half(signal) or [0]
    return values[-1] - values[0]


def first_touch_bytes(recording: Recording) -> int:
    """The rise that a short run can get from touching what was allocated long ago: buffers, stacks, pools."""
    is_long = steps_in(recording.length, recording.axis) >= FULL_RUN
    if is_long or not {Signal.HEAP, Signal.RSS, Signal.MAPPED} <= recording.series.keys():
        return 0
    rise = partial(_late_rise, recording)
    if max(map(rise, (Signal.HEAP, Signal.MAPPED, *_OUTSIDE_THE_HEAP))) >= rise(Signal.RSS) / 4:
        return 0  # new memory is being taken
    imported = recording.marks.get(Mark.IMPORTED, {})
    heap, rss = (recording.values(s)[-1] - imported.get(s, 0) for s in (Signal.HEAP, Signal.RSS))
    return int(max(RSS_SCALE.tolerated_rise, heap if heap > rss else 0))


def free_heap_bytes(recording: Recording) -> int:
    """The rise that can come from touching the free space within malloc's heap."""
    rise = partial(_late_rise, recording)
    mapped_outside = rise(Signal.MAPPED) - rise(Signal.HEAP) - rise(Signal.HEAP_FREE)
    outside = max(mapped_outside, 0) + sum(map(rise, _OUTSIDE_THE_HEAP))
    if outside > 0 and outside >= (rise(Signal.RSS) - rise(Signal.HEAP)) / 2:
        return 0  # the growth is not in that heap
    return (recording.values(Signal.HEAP_FREE) or [0])[-1]


def wanders_within(rss: Growth, free_bytes: int) -> bool:
    """Whether RSS only wanders, as far as free space allows. Steady growth is never explained away."""
    wanders = rss.state in (State.UNSETTLED, State.NOISY)
    return (
        wanders and free_bytes > 0 and rss.limit * rss.trend.length <= free_bytes + RSS_SCALE.tolerated_rise
    )
