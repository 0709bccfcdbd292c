"""Where RSS is growing, and how far it can rise although no more memory is alive."""

from functools import partial

from ortdiff.model.recording import Mark, Recording
from ortdiff.model.signals import Signal
from ortdiff.units import MIB

_LATE_STRETCHES = ((0.4, 0.7), (0.7, 1))  # as shares of the run
_STACKS_AND_POOLS_BYTES = 4 * MIB


def late_rise(recording: Recording, signal: str) -> int:
    values = recording.second_half(signal) or [0]
    return values[-1] - values[0]


def _rise(recording: Recording, signal: str, first_share: float, last_share: float) -> int:
    series, length = recording.series.get(signal), recording.length
    return (
        series.point_from(last_share * length)[1] - series.point_from(first_share * length)[1]
        if series
        else 0
    )


def _mapped_rise(recording: Recording, first_share: float, last_share: float) -> int:
    """Of the mappings that are not malloc's."""
    rise = partial(_rise, recording, first_share=first_share, last_share=last_share)
    if Signal.MAPPED_OUTSIDE in recording.series:
        private = rise(Signal.MAPPED_OUTSIDE)
    else:
        private = rise(Signal.MAPPED) - rise(Signal.HEAP) - rise(Signal.HEAP_FREE)
    return max(private, 0) + rise(Signal.RSS_SHARED) + rise(Signal.RSS_FILE)


def keeps_mapping(recording: Recording) -> bool:
    return all(_mapped_rise(recording, *shares) > 0 for shares in _LATE_STRETCHES)


def grows_outside_the_heap(recording: Recording) -> bool:
    """Whether new mappings or child processes keep accounting for most of what RSS gains on the heap."""
    outside = [
        _mapped_rise(recording, *shares) + _rise(recording, Signal.RSS_CHILDREN, *shares)
        for shares in _LATE_STRETCHES
    ]
    heap, rss = (_rise(recording, signal, _LATE_STRETCHES[0][0], 1) for signal in (Signal.HEAP, Signal.RSS))
    gain = rss - max(heap, 0)
    return min(outside) > 0 and gain > rss / 10 > 0 and sum(outside) >= gain / 2


def free_heap_bytes(recording: Recording) -> int:
    """The rise that can come from touching the free space within malloc's heap."""
    return (recording.values(Signal.HEAP_FREE) or [0])[-1]


def first_touch_bytes(recording: Recording) -> int:
    """The rise that can come from touching what was allocated long ago: buffers, stacks and pools."""
    if not all(map(recording.second_half, (Signal.HEAP, Signal.RSS, Signal.MAPPED))):
        return 0
    if late_rise(recording, Signal.HEAP) >= late_rise(recording, Signal.RSS) / 4:
        return 0  # new memory is being taken
    imported = recording.marks.get(Mark.IMPORTED, {})
    heap, rss = (recording.second_half(s)[0] - imported.get(s, 0) for s in (Signal.HEAP, Signal.RSS))
    return max(_STACKS_AND_POOLS_BYTES, heap if heap > rss else 0)
