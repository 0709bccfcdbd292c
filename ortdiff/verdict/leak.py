"""The figures of a leak: its rate, which memory it is in, and how long a run must be to show it."""

from itertools import takewhile
from statistics import fmean

from msgspec.structs import replace

from ortdiff.model.finding import Finding, Memory
from ortdiff.model.measurement import Limits
from ortdiff.model.reasons import Grows, Note
from ortdiff.model.recording import Mark, Recording, Series, Stop
from ortdiff.model.signals import MANAGED_HEAPS, Signal
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.estimate.evidence import Evidence, Leak, is_proven_lost
from ortdiff.verdict.estimate.scales import is_full_run
from ortdiff.verdict.estimate.sides import Side
from ortdiff.verdict.estimate.trend import Trend, fit

# However straight the line, malloc's rounding and a container's spare room move the true rate by this share.
_LEAST_MARGIN = 0.02
# While a leak fills old gaps in the heap, malloc may hand out 16 B more than a block will take later.
_ROUNDING_BYTES, _ROUNDING_SHARE = 10, 0.1
_EVIDENT_NOISE_FACTOR = 8
_BYTES_OVER_A_COUNT = MIB  # for each thread or descriptor, far more than one takes itself
# Of a heap leak. tracemalloc sees what was asked for: for the smallest objects, half of what they cost.
_PYTHON_SHARE = (0.4, 1.3)


def as_leak(base: Finding, recording: Recording, side: Side, evidence: Evidence, limits: Limits) -> Finding:
    found = replace(base, verdict=Verdict.LEAK, reason=Grows(limits.rate_per_s))
    if leak := evidence.byte_leak:
        trend, series = leak.trend, recording.series[leak.signal]
        # Steps, such as bursts or pages, make the rate less sure than their average suggests.
        margin = max(
            trend.margin,
            _LEAST_MARGIN * trend.rate,
            min(_ROUNDING_BYTES, _ROUNDING_SHARE * trend.rate),
            max(trend.noise, 4 * series.meter.resolution) / trend.length / 2,
        )
        found = replace(
            found,
            meter=series.meter,
            memory=side.memory or _which_memory(recording, leak),
            byte_rate=round(trend.rate, 1),
            interval=(round(trend.rate - margin, 1), round(trend.rate + margin, 1)),
            window=(trend.start, trend.end),
            evident_by=_evident_by(series, trend),
        )
    if (leak := evidence.count_leak) and not _bytes_are_the_harm(found.byte_rate, leak):
        trend, meter = leak.trend, recording.series[leak.signal].meter
        count_rate = float(f"{trend.rate:.4g}")
        found = replace(
            found, meter=meter, count_rate=count_rate, window=(trend.start, trend.end), evident_by=None
        )
    if is_proven_lost(recording, evidence):
        return replace(found, is_lost=True).with_caveat(Note.IS_LOST)
    return with_doubt_of_a_cache(found, recording)


def with_doubt_of_a_cache(found: Finding, recording: Recording) -> Finding:
    if is_full_run(recording):
        return found
    return found.with_caveat(
        Note.ENDED_BEFORE_A_CACHE if recording.stopped_by is Stop.EVIDENCE else Note.CUT_SHORT
    )


def _bytes_are_the_harm(byte_rate: float | None, count: Leak) -> bool:
    """Handles only say what the bytes are. So do the threads of whole sessions that are kept."""
    least = 0 if count.signal == Signal.HANDLES else _BYTES_OVER_A_COUNT * count.trend.rate
    return (byte_rate or 0) > least


def _evident_by(series: Series, trend: Trend) -> float:
    """Twice the point from which the series has followed its line, and long enough to clear its noise."""
    offsets = [(x, y - trend.rate * x) for x, y in zip(series.at, series.values, strict=True)]
    middle = fmean(offset for x, offset in offsets if x >= trend.start)
    # The line is only known to within its margin, so it is less sure the further back it is drawn.
    slack, doubt = trend.noise * 1.5 + 2 * trend.rate, max(trend.margin, _LEAST_MARGIN * trend.rate)
    on_line = [
        x >= trend.start or abs(offset - middle) <= slack + doubt * (trend.start - x) for x, offset in offsets
    ]
    onset = series.at[len(on_line) - len(list(takewhile(bool, reversed(on_line))))]
    return round(min(trend.end, max(2 * onset, _EVIDENT_NOISE_FACTOR * trend.noise / trend.rate)), 3)


def _which_memory(recording: Recording, leak: Leak) -> Memory | None:
    trend = leak.trend

    def share(part: Signal) -> float:
        fitted = fit(recording.series[part], trend.start) if part in recording.series else None
        return fitted.rate / trend.rate if fitted else 0.0

    if leak.signal in (Signal.ARENA, *MANAGED_HEAPS):
        return Memory(leak.signal)
    if leak.signal == Signal.HEAP and recording.facts.runtime not in (None, "python"):
        return Memory.NATIVE
    if leak.signal == Signal.HEAP:
        # Python objects are in the heap, so when in doubt "heap" is still true.
        low, high = _PYTHON_SHARE
        matches = [low <= rate / trend.rate <= high for rate in recording.facts.python_rates]
        heap = fit(recording.series[Signal.HEAP], trend.start)
        return Memory.PYTHON_OBJECTS if matches and all(matches) and heap and heap.only_rises else Memory.HEAP
    if leak.signal != Signal.RSS:
        return None
    if share(Signal.RSS_CHILDREN) > 0.5:
        return Memory.CHILD_PROCESSES
    if share(Signal.RSS_FILE) + share(Signal.RSS_SHARED) > 0.5:
        return Memory.MAPPINGS
    if Signal.HEAP not in recording.series:
        return Memory.RESIDENT
    if share(Signal.HEAP) > 0.5:
        return Memory.HEAP
    # Growth larger than the whole heap cannot be pages of the heap being touched for the first time.
    heap_bytes = recording.values(Signal.HEAP)[-1] - recording.marks.get(Mark.IMPORTED, {}).get(
        Signal.HEAP, 0
    )
    is_mapped = share(Signal.MAPPED) - share(Signal.HEAP) - share(Signal.HEAP_FREE) > 0.5
    return Memory.MAPPINGS if is_mapped or trend.rate * trend.end > heap_bytes else Memory.RESIDENT
