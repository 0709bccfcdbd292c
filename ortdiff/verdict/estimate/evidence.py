"""What the series of one side of a recording show together."""

from dataclasses import dataclass
from statistics import median_high

from ortdiff.model.recording import Recording
from ortdiff.model.signals import Signal, Unit
from ortdiff.units import MIB
from ortdiff.verdict.estimate import rss
from ortdiff.verdict.estimate.growth import Growth, State, classify
from ortdiff.verdict.estimate.lost import lost_leak, lost_rate_since
from ortdiff.verdict.estimate.scales import is_whole_loop, scale_of
from ortdiff.verdict.estimate.sides import Side
from ortdiff.verdict.estimate.trend import Trend

RSS_HIDES_BYTES = 2 * MIB  # a young leak fills space that is already resident
_SMALLEST_HANDLE_BYTES = 8
# How much faster than the heap RSS must surely grow, for its rate to be the one reported. Within the heap it
# also counts the free space between leaked blocks.
_RSS_LEAD_OUTSIDE, _RSS_LEAD_WITHIN = 1.1, 2


@dataclass(frozen=True)
class Leak:
    signal: str
    trend: Trend
    is_lost: bool = False  # no pointer reaches most of it


@dataclass(frozen=True)
class Evidence:
    in_bytes: dict[str, Growth]  # by signal
    counts: dict[str, Growth]
    byte_leak: Leak | None  # the largest, never a sum
    byte_limit: float | None  # the rate that a leak would have to stay under, when no signal grows
    rss_byte_limit: float | None
    heap_is_partial: bool  # there is no heap signal, or there are child processes, which have none

    @property
    def growths(self) -> dict[str, Growth]:
        return self.in_bytes | self.counts

    @property
    def count_leak(self) -> Leak | None:
        growing = (
            Leak(name, each.trend) for name, each in self.counts.items() if each.state is State.GROWING
        )
        return min(growing, key=lambda leak: leak.signal == Signal.HANDLES, default=None)

    @property
    def leaks(self) -> bool:
        return bool(self.byte_leak or self.count_leak)

    def is_all(self, *states: State) -> bool:
        return all(growth.state in states for growth in self.growths.values())


def weigh(recording: Recording, side: Side, threshold_bytes: float) -> Evidence | None:
    """None if there are too few samples to say anything. The threshold is a rate along the axis."""
    in_bytes: dict[str, Growth] = {}
    counts: dict[str, Growth] = {}
    exhausted = side.is_exhausted(recording)
    for series in side.series:
        is_size, scale = series.meter.unit is Unit.BYTES, scale_of(series.meter, recording, exhausted)
        threshold = threshold_bytes if is_size else 0
        growth = classify(series, scale, threshold, exhausted=exhausted, is_whole=is_whole_loop(recording))
        if growth is None:
            return None
        (in_bytes if is_size else counts)[series.meter.signal] = growth
    if not side.series:
        return None
    if Signal.HANDLES in counts and not _take_memory(counts[Signal.HANDLES], in_bytes.get(Signal.HEAP)):
        del counts[Signal.HANDLES]
    heap_is_partial = Signal.HEAP not in in_bytes or all(recording.second_half(Signal.RSS_CHILDREN) or [0])
    limits = {signal: growth.limit for signal, growth in in_bytes.items()}
    if Signal.RSS in limits and heap_is_partial:
        limits[Signal.RSS] += RSS_HIDES_BYTES / recording.length
    rss_limit = limits.get(Signal.RSS)
    # The heap's sharper limit speaks for RSS, unless the heap is only a part of the memory.
    limits.pop(Signal.HEAP if heap_is_partial else Signal.RSS, None)
    leak = _largest_leak(recording, in_bytes, threshold_bytes)
    return Evidence(in_bytes, counts, leak, max(limits.values(), default=None), rss_limit, heap_is_partial)


def _take_memory(handles: Growth, heap: Growth | None) -> bool:
    """A count can rise with no leak: an OrtEnv is only counted, and ORT takes some handles over."""
    return heap is None or heap.limit >= _SMALLEST_HANDLE_BYTES * handles.trend.rate


def _largest_leak(recording: Recording, in_bytes: dict[str, Growth], threshold_bytes: float) -> Leak | None:
    leaks = {name: Leak(name, each.trend) for name, each in in_bytes.items() if each.state is State.GROWING}
    if Signal.HEAP in in_bytes and (lost := lost_leak(recording, in_bytes[Signal.HEAP], threshold_bytes)):
        leaks[Signal.HEAP] = Leak(Signal.HEAP, lost, is_lost=True)

    def size(leak: Leak) -> float:
        trend = leak.trend
        if leak.signal != Signal.RSS:
            return trend.rate + trend.margin
        if rss.grows_outside_the_heap(recording):
            return (trend.rate - trend.margin) / _RSS_LEAD_OUTSIDE
        return (trend.rate - trend.margin - rss.free_heap_bytes(recording) / trend.length) / _RSS_LEAD_WITHIN

    return max(leaks.values(), key=size, default=None)


def is_proven_lost(recording: Recording, host: Evidence) -> bool:
    """A Python container can hold blocks by their addresses, as integers, which no scan sees as pointers."""
    # What a lost handle holds may lie in the arena, which the scan sees as one block.
    handles = host.counts.get(Signal.HANDLES)
    are_handles_lost = (
        handles is not None
        and handles.state is State.GROWING
        and lost_rate_since(recording, recording.length / 4) >= _SMALLEST_HANDLE_BYTES * handles.trend.rate
    )
    is_lost = are_handles_lost or bool(host.byte_leak and host.byte_leak.is_lost)
    return is_lost and not recording.facts.containers


def settled_level(recording: Recording, signal: str) -> int:
    """The median of the second half of the run; 0 if the signal was not read there."""
    return median_high(recording.second_half(signal) or [0])
