"""What all the judged signals of one trace show together."""

from dataclasses import dataclass

from ortdiff.analysis.growth import COUNT_SCALE, HEAP_SCALE, RSS_SCALE, Growth, classify
from ortdiff.results.trace import Signal, Stop, Trace
from ortdiff.units import MIB

_BYTE_SCALES = {Signal.HEAP: HEAP_SCALE, Signal.RSS: RSS_SCALE}
_COUNTS = (Signal.THREADS, Signal.DESCRIPTORS)
EXHAUSTED = (Stop.MEMORY, Stop.DESCRIPTORS, Stop.THREADS)
RSS_HIDES_BYTES = 2 * MIB  # a young leak fills space that is already resident
# RSS is coarser than the heap, so it speaks for the leak only where it clearly grows faster.
_RSS_LEAD = 1.05


@dataclass(frozen=True)
class Evidence:
    in_bytes: dict[Signal, Growth]
    counts: dict[Signal, Growth]
    heap_is_partial: bool  # there is no heap signal, or there are child processes, which have none
    iterations: int

    @property
    def signals(self) -> dict[Signal, Growth]:
        return self.in_bytes | self.counts

    @property
    def leaking_bytes(self) -> Signal | None:
        """The largest growing signal."""
        rates = {
            signal: growth.trend.low / _RSS_LEAD if signal is Signal.RSS else growth.trend.high
            for signal, growth in self.in_bytes.items()
            if growth.state.leaks
        }
        return max(rates, key=rates.__getitem__, default=None)

    @property
    def leaking_count(self) -> Signal | None:
        return next((signal for signal, growth in self.counts.items() if growth.state.leaks), None)

    @property
    def limit_bytes(self) -> float:
        """The rate that a leak would have to stay under, when no signal grows."""
        if self.heap_is_partial:
            return self.in_bytes[Signal.RSS].limit + RSS_HIDES_BYTES / self.iterations
        return self.in_bytes[Signal.HEAP].limit


def weigh(trace: Trace, threshold_bytes: float) -> Evidence | None:
    """None if the trace has too few samples to say anything."""
    if not trace.at:
        return None
    exhausted = trace.stopped_by in EXHAUSTED
    growths: dict[Signal, Growth] = {}
    for signal in (*_BYTE_SCALES, *_COUNTS):
        if values := trace.signals.get(signal):
            scale = _BYTE_SCALES.get(signal, COUNT_SCALE)
            threshold = threshold_bytes if signal in _BYTE_SCALES else 0
            growth = classify(trace.at, values, scale, threshold, exhausted=exhausted)
            if growth is None:
                return None
            growths[signal] = growth
    has_children = all(tail_of(trace, Signal.RSS_CHILDREN) or [0])
    return Evidence(
        in_bytes={signal: growth for signal, growth in growths.items() if signal in _BYTE_SCALES},
        counts={signal: growth for signal, growth in growths.items() if signal in _COUNTS},
        heap_is_partial=has_children or Signal.HEAP not in growths,
        iterations=trace.iterations,
    )


def tail_of(trace: Trace, signal: Signal) -> list[int]:
    """The samples of the second half of the run."""
    pairs = zip(trace.at, trace.signals.get(signal, ()), strict=False)
    return [value for x, value in pairs if x >= trace.iterations / 2]


def settled_level(trace: Trace, signal: Signal) -> int | None:
    values = sorted(tail_of(trace, signal))
    return values[len(values) // 2] if values else None
