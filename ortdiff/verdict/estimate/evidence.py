"""What the series of one side of a recording show together."""

from dataclasses import dataclass, replace
from statistics import median_high

from ortdiff.model.recording import Capability, Recording
from ortdiff.model.signals import Signal, Unit
from ortdiff.units import MIB
from ortdiff.verdict.estimate import rss
from ortdiff.verdict.estimate.growth import Growth, State, classify
from ortdiff.verdict.estimate.scales import scale_of
from ortdiff.verdict.estimate.sides import Side

RSS_HIDES_BYTES = 2 * MIB  # a young leak fills space that is already resident
_RSS_LEAD = 1.1  # RSS must grow this much faster than the heap, for its rate to be the one reported


@dataclass(frozen=True)
class Evidence:
    in_bytes: dict[str, Growth]  # by signal
    counts: dict[str, Growth]
    heap_is_partial: bool  # there is no heap signal, or there are child processes, which have none
    length: float
    free_heap_bytes: int

    @property
    def growths(self) -> dict[str, Growth]:
        return self.in_bytes | self.counts

    @property
    def leaks(self) -> bool:
        return any(growth.state.leaks for growth in self.growths.values())

    @property
    def leaking_bytes(self) -> str | None:
        """The largest growing signal."""
        rates = {s: growth.trend.high for s, growth in self.in_bytes.items() if growth.state.leaks}
        if Signal.RSS in rates:
            rates[Signal.RSS] = self.least_rate(Signal.RSS)
        return max(rates, key=rates.__getitem__, default=None)

    def least_rate(self, signal: str) -> float:
        """What a signal surely grows by. RSS is coarse, and counts the free space between leaked blocks."""
        trend = self.in_bytes[signal].trend
        if signal == Signal.RSS:
            return (trend.low - self.free_heap_bytes / trend.length) / _RSS_LEAD
        return trend.low

    @property
    def leaking_count(self) -> str | None:
        return next((signal for signal, growth in self.counts.items() if growth.state.leaks), None)

    @property
    def byte_limit(self) -> float | None:
        """The rate that a leak would have to stay under, when no signal grows. A whole heap outranks RSS."""
        limits = [growth.limit for signal, growth in self.in_bytes.items() if signal != Signal.RSS]
        if self.heap_is_partial and self.rss_byte_limit is not None:
            limits = [growth.limit for signal, growth in self.in_bytes.items() if signal != Signal.HEAP]
            limits.append(self.rss_byte_limit)
        return max(limits, default=None)

    @property
    def rss_byte_limit(self) -> float | None:
        if Signal.RSS not in self.in_bytes:
            return None
        return self.in_bytes[Signal.RSS].limit + self.heap_is_partial * RSS_HIDES_BYTES / self.length


def weigh(recording: Recording, side: Side, threshold_bytes: float) -> Evidence | None:
    """None if there are too few samples to say anything. The threshold is a rate along the axis."""
    if not side.series:
        return None
    exhausted, free_bytes = side.is_exhausted(recording), rss.free_heap_bytes(recording)
    in_bytes: dict[str, Growth] = {}
    counts: dict[str, Growth] = {}
    for series in side.series:
        meter, scale = series.meter, scale_of(series.meter, recording)
        is_size, is_rss = meter.unit is Unit.BYTES, meter.signal == Signal.RSS
        if is_rss and recording.can(Capability.TRIM):
            harmless = free_bytes + (0 if exhausted else rss.first_touch_bytes(recording))
            scale = replace(scale, leak_rise=scale.leak_rise + harmless)
        growth = classify(series, scale, threshold_bytes if is_size else 0, exhausted=exhausted)
        if growth is None:
            return None
        if is_rss and rss.wanders_within(growth, free_bytes):
            growth = replace(growth, state=State.QUIET)
        (in_bytes if is_size else counts)[meter.signal] = growth
    has_children = all(recording.second_half(Signal.RSS_CHILDREN) or [0])
    return Evidence(
        in_bytes, counts, has_children or Signal.HEAP not in in_bytes, recording.length, free_bytes
    )


def settled_level(recording: Recording, signal: str) -> int:
    """The median of the second half of the run; 0 if the signal was not read there."""
    return median_high(recording.second_half(signal) or [0])
