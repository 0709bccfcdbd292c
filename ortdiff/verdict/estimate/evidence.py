"""What all the judged signals of one trace show together."""

from dataclasses import dataclass, replace
from functools import partial

from ortdiff.results.trace import Axis, Signal, Stop, Trace
from ortdiff.units import MIB
from ortdiff.verdict.estimate.growth import (
    COUNT_SCALE,
    FULL_RUN,
    GPU_SCALE,
    HEAP_SCALE,
    OUTSIDE_SCALE,
    RSS_SCALE,
    Growth,
    State,
    classify,
)

_IN_BYTES = (Signal.HEAP, Signal.RSS)
_COUNTS = (Signal.THREADS, Signal.DESCRIPTORS)
EXHAUSTED = (Stop.MEMORY, Stop.DESCRIPTORS, Stop.THREADS)
RSS_HIDES_BYTES = 2 * MIB  # a young leak fills space that is already resident
_RSS_LEAD = 1.1  # how much faster than the heap RSS must grow, to speak for the leak


@dataclass(frozen=True)
class Evidence:
    in_bytes: dict[Signal, Growth]
    counts: dict[Signal, Growth]
    heap_is_partial: bool  # there is no heap signal, or there are child processes, which have none
    iterations: int
    slack_bytes: int

    @property
    def signals(self) -> dict[Signal, Growth]:
        return self.in_bytes | self.counts

    @property
    def leaking_bytes(self) -> Signal | None:
        """The largest growing signal."""
        rates = {s: growth.trend.high for s, growth in self.in_bytes.items() if growth.state.leaks}
        if Signal.RSS in rates:
            rates[Signal.RSS] = self.least_rate(Signal.RSS)
        return max(rates, key=rates.__getitem__, default=None)

    def least_rate(self, signal: Signal) -> float:
        """What a signal surely grows by. RSS is coarse, and counts the free space between leaked blocks."""
        trend = self.in_bytes[signal].trend
        return (
            (trend.low - self.slack_bytes / trend.length) / _RSS_LEAD if signal is Signal.RSS else trend.low
        )

    @property
    def leaking_count(self) -> Signal | None:
        return next((signal for signal, growth in self.counts.items() if growth.state.leaks), None)

    @property
    def limit_bytes(self) -> float:
        """The rate that a leak would have to stay under, when no signal grows."""
        return self.rss_limit_bytes if self.heap_is_partial else self.in_bytes[Signal.HEAP].limit

    @property
    def rss_limit_bytes(self) -> float:
        return self.in_bytes[Signal.RSS].limit + self.heap_is_partial * RSS_HIDES_BYTES / self.iterations


def weigh(trace: Trace, threshold_bytes: float) -> Evidence | None:
    """None if the trace has too few samples to say anything."""
    if not trace.at:
        return None
    exhausted, threshold_bytes = trace.stopped_by in EXHAUSTED, _along_axis(trace, threshold_bytes)
    slack_bytes = _slack(trace)
    rss_floor = RSS_SCALE.leak_rise + slack_bytes + (0 if exhausted else _untouched_room(trace))
    scales = {
        Signal.HEAP: HEAP_SCALE,
        Signal.RSS: OUTSIDE_SCALE if trace.outside else replace(RSS_SCALE, leak_rise=rss_floor),
    }
    growths: dict[Signal, Growth] = {}
    for signal in (*_IN_BYTES, *_COUNTS):
        if values := trace.signals.get(signal):
            scale = scales.get(signal, COUNT_SCALE)
            threshold = threshold_bytes if signal in _IN_BYTES else 0
            growth = classify(trace.at, values, scale, threshold, exhausted=exhausted)
            if growth is None:
                return None
            growths[signal] = growth
    if _is_within_slack(growths[Signal.RSS], slack_bytes):
        growths[Signal.RSS] = replace(growths[Signal.RSS], state=State.QUIET)
    has_children = all(tail_of(trace, Signal.RSS_CHILDREN) or [0])
    return Evidence(
        in_bytes={signal: growth for signal, growth in growths.items() if signal in _IN_BYTES},
        counts={signal: growth for signal, growth in growths.items() if signal in _COUNTS},
        heap_is_partial=has_children or Signal.HEAP not in growths,
        iterations=trace.iterations,
        slack_bytes=slack_bytes,
    )


def _along_axis(trace: Trace, threshold_bytes: float) -> float:
    """Without iterations, the user gives it for a second."""
    return threshold_bytes / 1000 if trace.axis is Axis.MILLISECOND else threshold_bytes


def gpu_signal(trace: Trace) -> Signal | None:
    """The tree's own figure if NVML gives one: a context takes memory, so zero is no figure."""
    if all(tail_of(trace, Signal.GPU) or [0]):
        return Signal.GPU
    return Signal.GPU_DEVICE if Signal.GPU_DEVICE in trace.signals else None


def weigh_gpu(trace: Trace, signal: Signal, threshold_bytes: float) -> Growth | None:
    exhausted = trace.stopped_by in (Stop.MEMORY, Stop.GPU_MEMORY)
    return classify(
        trace.at, trace.signals[signal], GPU_SCALE, _along_axis(trace, threshold_bytes), exhausted=exhausted
    )


def _late_rise(trace: Trace, signal: Signal) -> int:
    values = tail_of(trace, signal) or [0]
    return values[-1] - values[0]


def _untouched_room(trace: Trace) -> int:
    """How far RSS can rise in a short run by touching what was allocated long ago: buffers, stacks, pools."""
    if trace.iterations >= FULL_RUN or not {Signal.HEAP, Signal.MAPPED} <= trace.signals.keys():
        return 0
    parts = (Signal.HEAP, Signal.MAPPED, Signal.RSS_CHILDREN, Signal.RSS_FILE, Signal.RSS_SHARED)
    if max(_late_rise(trace, part) for part in parts) >= _late_rise(trace, Signal.RSS) / 4:
        return 0  # new memory is being taken
    imported = trace.marks.get("imported", {})
    heap, rss = (trace.signals[s][-1] - imported.get(s, 0) for s in (Signal.HEAP, Signal.RSS))
    return int(max(RSS_SCALE.tolerated_rise, heap if heap > rss else 0))


def _slack(trace: Trace) -> int:
    """How far RSS can rise with nothing more alive: by touching the free space within malloc's heap."""
    rise = partial(_late_rise, trace)
    mapped_outside = rise(Signal.MAPPED) - rise(Signal.HEAP) - rise(Signal.HEAP_FREE)
    outside = max(mapped_outside, 0) + sum(
        map(rise, (Signal.RSS_CHILDREN, Signal.RSS_FILE, Signal.RSS_SHARED))
    )
    if outside > 0 and outside >= (rise(Signal.RSS) - rise(Signal.HEAP)) / 2:
        return 0  # the growth is not in that heap
    return trace.signals.get(Signal.HEAP_FREE, [0])[-1]


def _is_within_slack(rss: Growth, slack_bytes: int) -> bool:
    """Whether RSS only wanders, as far as free space allows. Steady growth is never explained away."""
    wanders = rss.state in (State.UNSETTLED, State.NOISY)
    return (
        wanders and slack_bytes > 0 and rss.limit * rss.trend.length <= slack_bytes + RSS_SCALE.tolerated_rise
    )


def tail_of(trace: Trace, signal: Signal) -> list[int]:
    """The samples of the second half of the run."""
    pairs = zip(trace.at, trace.signals.get(signal, ()), strict=False)
    return [value for x, value in pairs if x >= trace.iterations / 2]


def settled_level(trace: Trace, signal: Signal) -> int | None:
    values = sorted(tail_of(trace, signal))
    return values[len(values) // 2] if values else None
