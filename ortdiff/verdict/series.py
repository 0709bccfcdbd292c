"""What grows in the plain series of a recording. Each has one floor, under which a rise is none."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import median

from msgspec import structs

from ortdiff.results.finding import Kind, Memory
from ortdiff.results.recording import Capability, Mark, Recording, Series
from ortdiff.results.signals import MANAGED_HEAPS, METERS, Meter, Signal, Unit
from ortdiff.units import KIB, MIB
from ortdiff.verdict.ledger import THREAD_BYTES
from ortdiff.verdict.rise import Rise
from ortdiff.verdict.trend import Shape, Trend, trend_of

_FLOOR_STEPS = 5  # of its own resolution, for any other meter
_FLOORS: dict[str, int] = {
    Signal.HEAP: 512,
    Signal.ARENA: KIB,
    Signal.JAVA_HEAP: 4 * KIB,
    Signal.JAVASCRIPT_HEAP: 64 * KIB,  # V8 keeps what it learns of each function
    Signal.MAPPED_OUTSIDE: 16 * KIB,
    Signal.RSS: 128 * KIB,
}
_RUNTIMES_OWN_BYTES = 8 * MIB  # which a runtime with a heap of its own maps and touches at its own pace
_FIRST_TOUCH_BYTES = 4 * MIB  # of stacks, pools and code, that have long been mapped
RSS_HIDES_BYTES = 2 * MIB  # a young leak fills space that is already resident
PAGED_IN = "the first use of a mapped file or a preallocated buffer"
_READ_SHARE = 0.9  # of the run: a signal whose readings stopped earlier cannot rule out a leak


def floor_of(meter: Meter) -> int:
    return _FLOORS.get(meter.signal, _FLOOR_STEPS * meter.resolution - (meter.unit is not Unit.BYTES))


def rise_of(series: Series, recording: Recording, more_floor: float = 0) -> Iterator[Rise]:
    meter, is_count = series.meter, series.meter.unit is not Unit.BYTES
    floor = floor_of(meter) + more_floor
    has_run_out = recording.has_used_anything_up
    if trend := trend_of(series.at, series.values, floor, step=meter.resolution, has_run_out=has_run_out):
        trend = _without_waits(trend, series, recording, floor)
        unseen = 0 if trend.shape is Shape.STEADY else floor / (trend.window[1] - trend.window[0])
        is_cut_off = series.at[-1] < _READ_SHARE * recording.length
        yield Rise(
            trend=replace(trend, margin=trend.margin + unseen),
            meter=meter,
            kind=Kind.HANDLES if is_count else Kind.REACHABLE,
            memory=Memory(meter.signal) if meter.signal in tuple(Memory) else None,
            doubt=f"{meter.title} could not be read to the end of {{length}}." if is_cut_off else None,
        )


def _without_waits(trend: Trend, series: Series, recording: Recording, floor: float) -> Trend:
    """By the clock, a leak slows down when the machine gets busy, and may even seem to level off."""
    waited = recording.series.get(Signal.WAITED_MS)
    if trend.shape is Shape.STEADY or waited is None or waited.at != series.at:
        return trend
    own = [series.at[0]]
    for (a, b), (before, after) in zip(pairwise(series.at), pairwise(waited.values), strict=True):
        own.append(own[-1] + b - a - max(0, after - before) / 1000)
    # A wait is counted only when it ends, and this clock must still go forward.
    own = [most + x / 1000 for most, x in zip(accumulate(own, max), series.at, strict=True)]
    has_run_out = recording.has_used_anything_up
    found = trend_of(own, series.values, floor, step=series.meter.resolution, has_run_out=has_run_out)
    if found is None or not found.is_growing:
        return trend
    start, end = (series.at[own.index(x)] for x in found.window)
    share = (found.window[1] - found.window[0]) / (end - start)
    return replace(
        found, rate=found.rate * share, margin=found.margin * share, window=(start, end), onset=start
    )


def plain_rises(recording: Recording, has_ledger: bool) -> Iterator[Rise]:
    for signal, series in recording.series.items():
        if signal == Signal.HEAP and not has_ledger:
            threads = min(recording.second_half(Signal.THREADS), default=1)
            yield from rise_of(
                series, recording, THREAD_BYTES * (threads - 1) + 4 * KIB * has_own_heap(recording)
            )
        elif series.meter.is_judged and signal not in (Signal.HEAP, Signal.RSS):
            yield from rise_of(series, recording)


def has_own_heap(recording: Recording) -> bool:
    return recording.facts.runtime not in (None, "python")


def resident_rises(recording: Recording, others: Sequence[Rise]) -> Iterator[Rise]:
    """What RSS shows beyond the heaps, which have `others` to speak for them."""
    if Signal.RSS not in recording.series:
        return
    recording, paged_in = _with_files_by_size(recording)
    yield from paged_in
    rss = recording.series[Signal.RSS]
    if Signal.HEAP not in recording.series or not recording.can(Capability.TRIM):
        for rise in rise_of(rss, recording):
            hidden = 0 if rise.is_steady else RSS_HIDES_BYTES / recording.length
            yield replace(
                _unless_minor(rise.at(rise.rate, error=hidden)),
                memory=_part_that_grows(recording, rise.trend),
            )
        return
    spare = max(recording.values(Signal.MANAGED_FREE), default=0)
    own = (_RUNTIMES_OWN_BYTES + spare) * has_own_heap(recording)
    resident = _rate_since(rss, recording.length / 4)
    # The stacks of new threads are mapped and hardly touched, so the heaps' growth must not pass for theirs.
    if any(rise.meter.signal == Signal.THREADS and rise.is_growing for rise in others):
        resident -= sum(rise.rate for rise in others if rise.is_growing and not rise.is_count)
    outside = list(rise_of(_outside_the_heaps(recording), recording, own))
    if own and outside and outside[0].trend.shape in (Shape.NOISY, Shape.FALLING):
        outside = []  # the runtime maps and unmaps at will, so only RSS can speak
    for rise in outside:  # address space counts only as far as it is touched
        rate = min(rise.rate, max(resident, 0)) if rise.rate > 1.1 * resident else rise.rate
        part = _unless_minor(rise).at(rate, Shape.LEVEL if resident <= 0 else None)
        yield replace(part, meter=rss.meter, memory=_part_that_grows(recording, rise.trend, Memory.MAPPINGS))
    # RSS also rises as malloc's free space, and blocks that were allocated long ago, are first touched.
    heap = recording.values(Signal.HEAP)[-1] - recording.marks.get(Mark.IMPORTED, {}).get(Signal.HEAP, 0)
    untouched = (_FIRST_TOUCH_BYTES + heap) * (Signal.MAPPED in recording.series)
    room = own + untouched + max(recording.values(Signal.HEAP_FREE), default=0)
    explained = sum(rise.rate for rise in (*others, *outside) if rise.is_growing and not rise.is_count)
    for rise in rise_of(rss, recording, _FLOORS[Signal.RSS]):
        is_more = rise.is_growing and rise.rate > 2 * explained
        rest = replace(rise.at(max(0, rise.rate - explained)), memory=Memory.RESIDENT)
        yield rest if is_more and rise.trend.rise > room else rest.at(rest.rate, Shape.LEVEL)
        if is_more and _FIRST_TOUCH_BYTES < rise.trend.rise <= room and not own:
            yield replace(rest, kind=Kind.CAPPED, what=PAGED_IN)


def _with_files_by_size(recording: Recording) -> tuple[Recording, list[Rise]]:
    """The recording with files and shared memory counted by what is mapped, and the rest of their growth.

    Their resident pages say little: a pass through a dataset adds to them until the mapping's end, and the
    kernel takes them back at will.
    """
    size = recording.series.get(Signal.MAPPED_FILES)
    if not size or size.at[-1] < _READ_SHARE * recording.length:
        return recording, []
    pages = _summed(recording, {Signal.RSS_FILE: 1, Signal.RSS_SHARED: 1}, Signal.MAPPED_OUTSIDE)
    share = _touched_share(_summed(recording, {Signal.MAPPED_FILES: 1}, Signal.RSS), pages)
    rest: dict[Signal, float] = {Signal.RSS_FILE: 1, Signal.RSS_SHARED: 1, Signal.MAPPED_FILES: -share}
    series = {name: each for name, each in recording.series.items() if name != Signal.RSS_SHARED} | {
        Signal.RSS: _summed(recording, {Signal.RSS: 1} | {k: -v for k, v in rest.items()}, Signal.RSS),
        Signal.RSS_FILE: _summed(recording, {Signal.MAPPED_FILES: share}, Signal.RSS_FILE),
    }
    return structs.replace(recording, series=series), [
        replace(rise, meter=METERS[Signal.RSS], kind=Kind.CAPPED, what=PAGED_IN, memory=None)
        for rise in rise_of(_summed(recording, rest, Signal.MAPPED_OUTSIDE), recording)
        if rise.is_growing
    ]


def _touched_share(size: Series, pages: Series) -> float:
    """Of new mappings: at once as a rule, or else by the end."""
    points = list(zip(size.since(size.at[-1] / 4), pages.since(size.at[-1] / 4), strict=True))

    def shares(pairs: Iterable[tuple[tuple[int, int], tuple[int, int]]]) -> list[float]:
        return [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairs if b[0] > a[0]] or [0]

    return min(1, max(0, median(shares(pairwise(points))), *shares([(points[0], points[-1])])))


def _unless_minor(rise: Rise) -> Rise:
    """Pages come and go with much that is no allocation, so a few that are uneven leave no doubt."""
    is_even = rise.trend.shape in (Shape.STEADY, Shape.BEGINNING)
    return (
        rise
        if is_even or rise.trend.limit * rise.trend.window[1] / 2 > _FIRST_TOUCH_BYTES
        else rise.at(rise.rate, Shape.LEVEL)
    )


def _outside_the_heaps(recording: Recording) -> Series:
    """Private mappings that are not malloc's or a runtime's, mapped files, and processes without an agent."""
    is_exact = Signal.MAPPED_OUTSIDE in recording.series
    signs = dict.fromkeys((Signal.RSS_SHARED, Signal.RSS_FILE, Signal.RSS_CHILDREN), 1)
    if is_exact or Signal.MAPPED in recording.series:
        signs |= (
            {Signal.MAPPED_OUTSIDE: 1}
            if is_exact
            else {Signal.MAPPED: 1, Signal.HEAP: -1, Signal.HEAP_FREE: -1}
        )
        signs |= dict.fromkeys((*MANAGED_HEAPS, Signal.MANAGED_FREE), -1)
    return _summed(recording, signs, Signal.MAPPED_OUTSIDE)


def _summed(recording: Recording, signs: Mapping[Signal, float], signal: Signal) -> Series:
    parts = [(recording.series[name], sign) for name, sign in signs.items() if name in recording.series]
    values = [round(sum(sign * series.point_from(x)[1] for series, sign in parts)) for x in recording.at]
    return Series(structs.replace(METERS[Signal.RSS], signal=signal), recording.at, values)


def _rate_since(series: Series, start: float) -> float:
    x, y = series.point_from(start)
    return (series.values[-1] - y) / (series.at[-1] - x) if series.at[-1] > x else 0


def _part_that_grows(recording: Recording, trend: Trend, otherwise: Memory = Memory.RESIDENT) -> Memory:
    def rate(*signals: Signal) -> float:
        return sum(
            _rate_since(recording.series[each], trend.window[0])
            for each in signals
            if each in recording.series
        )

    if 2 * rate(Signal.RSS_CHILDREN) > trend.rate:
        return Memory.CHILD_PROCESSES
    return Memory.MAPPINGS if 2 * rate(Signal.RSS_FILE, Signal.RSS_SHARED) > trend.rate else otherwise
