"""A leak can hide in the free space of ORT's arena. A run with the arena off shows it."""

import math
from itertools import pairwise
from statistics import median, median_low

from msgspec.structs import replace

from ortdiff.model.finding import Finding, Memory
from ortdiff.model.measurement import Limits
from ortdiff.model.reasons import ArenaMayHide, Note
from ortdiff.model.recording import Recording, Series
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.units import KIB, MIB
from ortdiff.verdict.estimate import rss
from ortdiff.verdict.estimate.lost import lost_rate_since
from ortdiff.verdict.estimate.scales import FULL_RUN, is_full_run
from ortdiff.verdict.estimate.trend import fit
from ortdiff.verdict.host import judge_host

_ROOM_BYTES = 2.5 * MIB  # the arena's first block is 1 MiB, which a fast leak soon outgrows
_LEAST_HIDDEN_BYTES = 64 * KIB
# An output's array and its owner take this much of the heap, when its data is in the arena.
_OUTPUT_HEAP_BYTES = (400, KIB)
_HIDDEN_FACTOR = 1.1  # rates closer than this are the same rate
_HIDDEN_RATE = 64  # and so are rates closer than this: a quarter of the smallest block of the arena


def may_hide_growth(main: Recording, found: Finding) -> bool:
    heap, at_first_session = main.series.get(Signal.HEAP), main.facts.heap_at_first_session
    if not main.facts.arena_used:
        return False
    # ORT's own count of what is in use there hides nothing. If that grows, the check gives the total.
    if main.is_complete(Signal.ARENA) and len(set(main.second_half(Signal.ARENA))) == 1:
        return False
    if found.signal == Signal.ARENA or not heap or at_first_session is None:
        return True
    # Even a small arena has room for a short run's leak. RSS then outruns the heap, or kept outputs pile up.
    heap_rise, rss_rise = (rss.late_rise(main, signal) for signal in (Signal.HEAP, Signal.RSS))
    outruns = rss_rise > 2 * max(heap_rise, 0) + _LEAST_HIDDEN_BYTES and not rss.grows_outside_the_heap(main)
    if (may_keep_outputs(main) or (outruns and not found.verdict.rules_out_leak)) and not is_full_run(main):
        return True
    # An arena does not shrink, so it is at most the lowest late heap, less what came before or has piled up.
    rate = (found.byte_rate or 0) if found.signal == Signal.HEAP else 0
    rate = rate or sum(each.byte_rate for each in main.facts.containers if each.cap)
    late = [y - rate * x for x, y in zip(heap.at, heap.values, strict=True) if x >= 0.75 * heap.at[-1]]
    leaked = (found.byte_rate or 0) * main.length
    return min(late) - at_first_session >= max(_ROOM_BYTES * main.worker_count, (_HIDDEN_FACTOR - 1) * leaked)


def may_keep_outputs(main: Recording) -> bool:
    """Whether a container gains entries that take as much heap as an output in the arena does."""
    heap = main.series.get(Signal.HEAP)
    if not (heap and main.facts.arena_used):
        return False
    sizes = (
        each.bytes_per_entry
        or _usual_rate(heap, *each.window) * (each.window[1] - each.window[0]) / each.added
        for each in main.facts.containers
    )
    return any(_OUTPUT_HEAP_BYTES[0] < size <= _OUTPUT_HEAP_BYTES[1] for size in sizes)


def _usual_rate(heap: Series, start: float, end: float) -> float:
    """The median of the three thirds, which leaves out a step of the arena itself."""
    cuts = [heap.point_from(start + (end - start) * i / 3) for i in range(4)]
    return max(
        median_low([(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(cuts) if b[0] > a[0]] or [0]), 0
    )


def grows_no_faster(check: Recording, main: Recording) -> bool:
    """Whether the heap grew no faster with the arena off than over the same steps of the main run.

    That passes the check even while a cache is filling in it, which the longer main run saw level off.
    """
    if Signal.HEAP not in check.series or Signal.HEAP not in main.series:
        return False
    off = fit(check.series[Signal.HEAP], check.length / 2)
    if off is None or off.end > 1.1 * main.length:
        return False
    own_rate = _usual_rate(main.series[Signal.HEAP], off.start, off.end)
    is_sharp = off.margin <= own_rate / 2 + _HIDDEN_RATE
    return is_sharp and median(off.thirds) <= _HIDDEN_FACTOR * own_rate + off.margin + _HIDDEN_RATE


def with_arena_off(found: Finding, main: Recording, recording: Recording, limits: Limits) -> Finding:
    check, own_rate = judge_host(recording, limits), found.byte_rate or 0
    if check.projected_bytes and not found.count_rate and Note.IS_LOST not in found.caveats:
        # The outputs in a capped container were what filled the arena, if they account for the growth.
        is_more = check.projected_bytes > _HIDDEN_FACTOR * _capped_bytes(found, main)
        is_all = (check.rss_byte_limit or 0) >= own_rate / 2
        return check.with_caveat(Note.MEASURED_WITH_ARENA_OFF) if is_more and is_all else found
    rate = check.byte_rate or 0
    if check.verdict is not Verdict.LEAK or grows_no_faster(recording, main):
        return found
    if rate <= _HIDDEN_FACTOR * own_rate + _HIDDEN_RATE * bool(own_rate) or min(check.interval or [0]) <= max(
        found.interval or [0]
    ):
        # An arena grows in steps, so RSS shows a leak inside it first; without the arena the heap does.
        is_inside = found.signal == Signal.RSS and check.signal == Signal.HEAP and rate >= own_rate / 2
        return _with_figures_of(check, found) if is_inside else found
    if found.verdict is Verdict.LEAK:
        return _with_figures_of(check, found).with_caveat(Note.MEASURED_WITH_ARENA_OFF)
    if (
        found.verdict.rules_out_leak
        and check.length < min(main.length, FULL_RUN)
        and Note.IS_LOST not in check.caveats
    ):
        return found.without_figures(Verdict.INCONCLUSIVE, ArenaMayHide(rate))
    return replace(check, memory=Memory.ARENA).with_caveat(Note.MEASURED_WITH_ARENA_OFF)


def _capped_bytes(found: Finding, main: Recording) -> float:
    """What the main run's capped containers will take of the heap. Endless if they cannot be its leak."""
    capped = [each for each in main.facts.containers if each.cap]
    if lost_rate_since(main, main.length / 2) or (found.verdict is Verdict.LEAK and not capped):
        return math.inf
    return sum(each.bytes_when_full for each in capped)


def _with_figures_of(check: Finding, leak: Finding) -> Finding:
    """The length stays that of the main run, which is what says whether a cache could look the same."""
    if check.held_by and not leak.held_by:
        leak = replace(leak, held_by=check.held_by).with_caveat(Note.IS_HELD)
    return replace(leak, memory=Memory.ARENA, byte_rate=check.byte_rate, interval=check.interval)
