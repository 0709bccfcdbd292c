"""What grows in the heap, by the ledger: each place that allocates is judged by itself."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

from msgspec import structs

from ortdiff.results.finding import Kind, Memory
from ortdiff.results.ledger import ARENA, NUMPYS_CACHE, Allocator, Ledger, Use
from ortdiff.results.recording import Recording, Series
from ortdiff.results.signals import Signal
from ortdiff.units import KIB, MIB
from ortdiff.verdict.rise import Rise
from ortdiff.verdict.trend import FEWEST_RISES, Shape, Trend, trend_of

FLOOR_BYTES, _LOST_FLOOR_BYTES = KIB, 128
# A thread of ORT's pool allocates this at its first job, which on a busy machine can be hundreds of Runs in.
THREAD_BYTES = 512
LEAST_RATE = 12  # bytes an iteration: one small block in every three steps
_READ_SHARE = 0.75  # of the run: an earlier reading says nothing of its end
_MOST_HIDDEN = 1 / 4  # of a site's lost blocks, that stale pointers may reach
_MOST_ARENA_STEPS = 8  # an arena doubles, so it takes no more regions than this in most of a run
INTERPRETER = re.compile(r"(lib)?python[\d.]*(\.so.*)?$")
RUNTIME = re.compile(r"libjvm|(lib)?node(js)?(\.so.*)?$|libcoreclr|libclrjit")
# Caches of well-known libraries, which are excused up to their size. A compiler's never fills evenly.
_CACHES = (
    (re.compile(r"(lib|_)sqlite3"), "SQLite's page cache", 3 * MIB, True),
    (RUNTIME, "The runtime's compiler", 16 * MIB, False),
)
_NUMPYS_CACHE_BYTES = 4 * MIB
# Likewise, by the package that made their table. They take 10,000 words, and 16,384 short strings.
_TABLES = {
    "tokenizers": ("tokenizers' cache of words", 8 * MIB),
    "pydantic-core": ("pydantic's cache of strings", 4 * MIB),
}


def ledger_of(recording: Recording) -> Ledger | None:
    """None unless it was read to near the end of the recording."""
    ledger = (
        recording.facts.ledger
        and recording.at
        and recording.facts.ledger.between(recording.at[0], recording.length)
    )
    return (
        ledger if ledger and len(ledger.at) > 3 and ledger.at[-1] >= _READ_SHARE * recording.length else None
    )


def needs_a_scan(ledger: Ledger) -> bool:
    """Whether a site has kept enough from the later part of the run for any of that to count as lost."""
    start = sum(x <= ledger.at[-1] / 4 for x in ledger.at[1:])
    return sum(
        each.kept[-1] - each.kept[start] for each in ledger.allocators
    ) > 2 * _LOST_FLOOR_BYTES and any(
        each.kept[-2] - each.kept[start] > _LOST_FLOOR_BYTES for each in ledger.allocators
    )


def heap_rises(ledger: Ledger, recording: Recording) -> list[Rise]:
    threads = min(recording.second_half(Signal.THREADS), default=1)

    def of(site: Allocator) -> list[Rise]:
        floor = FLOOR_BYTES + THREAD_BYTES * (threads - 1) * ("onnxruntime" in (site.library or ""))
        return [
            _known(rise, site, recording) for rise in _of_site(site, ledger.at, floor, recording.has_run_out)
        ]

    return [*_apart_or_together(ledger.allocators, of), *_unlisted(ledger, recording.series[Signal.HEAP])]


def _apart_or_together(sites: Sequence[Allocator], of: Callable[[Allocator], list[Rise]]) -> Iterator[Rise]:
    """Blocks of many sizes may be uneven at each site, and even in their library."""
    others: dict[object, list[Allocator]] = {}
    alone: dict[object, list[Rise]] = {}
    for site in sites:
        rises = of(site) if site.where else []
        if any(rise.is_steady for rise in rises):
            yield from rises
        else:
            # A buffer that grows is always young, so among noisy sites nothing would show it.
            is_noisy = not (site.is_small or site.use) and any(
                a - b > FLOOR_BYTES for a, b in pairwise(site.live)
            )
            key: object = site.library, site.use, site.is_small and not site.use, is_noisy, site.in_table_of
            others.setdefault(key, []).append(site)
            alone.setdefault(key, []).extend(rises)
    for key, group in others.items():
        sums = {
            name: list(map(sum, zip_longest(*(getattr(each, name) for each in group), fillvalue=0)))
            for name in ("live", "kept", "lost")
        }
        together = of(structs.replace(max(group, key=lambda each: each.live[-1]), **sums))
        yield from together
        if not any(rise.is_growing for rise in together):  # the noise of the others may cover a small start
            yield from (rise for rise in alone[key] if rise.trend.shape is Shape.BEGINNING)
            # And what they free would lower the limit below the pace of a site that is still under its floor.
            level = (rise.trend for rise in alone[key] if rise.trend.shape is Shape.LEVEL)
            pace = max((each.rate for each in level if each.rises >= FEWEST_RISES), default=0)
            if (hidden := pace - sum(rise.trend.limit for rise in together)) > 0:
                yield from (rise.at(0, Shape.LEVEL, hidden) for rise in together[:1])


def _of_site(site: Allocator, at: Sequence[float], floor: int, has_run_out: bool) -> Iterator[Rise]:
    may_double = not (site.is_small or "onnxruntime" in (site.library or ""))  # as an arena and its tables do
    count = len(site.lost)
    is_mostly_lost = count and site.lost[-1] >= (1 - _MOST_HIDDEN) * site.live[count - 1] > 0
    floor = _LOST_FLOOR_BYTES if is_mostly_lost else floor
    live = trend_of(at, site.live, floor, may_double=may_double, has_run_out=has_run_out)
    if live is None:
        return
    # The youngest blocks may be in flight. What older ones have kept has none of that noise.
    kept = trend_of(at[:-1], site.kept[:-1], floor) if live.shape in (Shape.NOISY, Shape.FALLING) else None
    if kept and kept.shape is Shape.STEADY and kept.margin < kept.rate / 10:
        live = replace(kept, window=(kept.window[0], at[-1]))
    elif kept:
        first, last = (sum(x <= share * at[-1] for x in at[1:]) for share in (1 / 4, 1 / 2))
        left = (site.kept[last] - site.kept[first]) / ((at[last] - at[first]) or 1)
        live = Trend(Shape.LEVEL, 0, min(left, live.margin), live.window)
    rise = Rise(
        trend=live,
        memory=Memory.PYTHON_OBJECTS if INTERPRETER.match(site.library or "") else Memory.HEAP,
        library=site.library,
        package=site.package,
        where=site.where and f"{site.library}{site.where}",
        is_small=site.is_small,
        use=site.use,
    )
    lost = trend_of(at[:count], site.lost, _LOST_FLOOR_BYTES, step=math.inf) if count else None
    if (
        lost and at[count - 1] < _READ_SHARE * at[-1]
    ):  # an old scan tells only the kind of what has gone on since
        lost = replace(lost, window=live.window) if lost.shape is live.shape is Shape.STEADY else None
    # A ring whose pointers are disguised looks lost too, but its site stays level.
    if (
        lost is None
        or lost.shape is Shape.LEVEL
        or (live.shape is Shape.LEVEL and not kept and live.rate < lost.rate / 2)
    ):
        yield rise
    elif is_mostly_lost and live.shape is Shape.STEADY and lost.shape is Shape.RISING:
        yield replace(rise, kind=Kind.LOST, use=None)  # stale pointers reach the youngest
    elif not is_mostly_lost and live.shape is Shape.STEADY and lost.shape is not Shape.STEADY:
        # Chance pointers reach many large blocks. An uneven part must not be taken off the even whole.
        yield from (rise, replace(rise, kind=Kind.LOST, use=None, trend=lost))
    elif lost.rate >= (1 - _MOST_HIDDEN) * live.rate:
        is_sharper = live.shape is lost.shape is Shape.STEADY and live.margin <= lost.margin + live.rate / 50
        yield replace(rise, kind=Kind.LOST, use=None, trend=live if is_sharper else lost)
    else:
        yield replace(rise, kind=Kind.LOST, use=None, trend=lost)
        yield rise.at(live.rate - lost.rate)


def _known(rise: Rise, site: Allocator, recording: Recording) -> Rise:
    """Tells the caches that are known by their library, and doubts what may be another."""
    if rise.use is Use.REGION and recording.facts.arena_used:
        is_an_arena = not rise.is_steady or rise.trend.rises < _MOST_ARENA_STEPS
        return replace(rise, kind=Kind.CAPPED, what=ARENA) if is_an_arena else rise
    caches = [
        (what, size)
        for name, what, size, is_even in _CACHES
        if name.match(site.library or "") and (is_even or not rise.is_steady)
    ]
    caches += [(NUMPYS_CACHE, _NUMPYS_CACHE_BYTES)] if site.use is Use.SPARE else []
    caches += [_TABLES[site.in_table_of]] if site.in_table_of in _TABLES else []
    for what, size in caches if rise.kind is not Kind.LOST else ():
        if site.live[-1] <= size:
            return replace(rise, kind=Kind.CAPPED, what=what, cap_bytes=size)
    if site.in_table_of and rise.kind is Kind.REACHABLE and rise.is_steady and rise.rate >= LEAST_RATE:
        what = f"a table that {site.in_table_of} made in advance"
        doubt = f"Memory grew while {what} was filling, as that of a cache does; {{cure}}."
        return replace(
            rise.at(rise.rate, Shape.RISING), what=what, doubt=doubt, holder_package=site.in_table_of
        )
    return rise


def _unlisted(ledger: Ledger, heap: Series) -> Iterator[Rise]:
    """A library can call glibc's malloc past the ledger. The two totals also differ a little by rounding."""
    rest = [heap.point_from(x)[1] - listed for x, listed in zip(ledger.at, ledger.total, strict=True)]
    trend, listed = trend_of(ledger.at, rest, FLOOR_BYTES), trend_of(ledger.at, ledger.total, 0)
    if trend and listed and trend.shape is Shape.STEADY and trend.rate > listed.limit / 2:
        yield Rise(trend=trend)
