"""Where the arena, the shape cache or our own tidying could mislead: what to run, and what that shows."""

from bisect import bisect_left

from msgspec.structs import replace

from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Finding, Memory, without_figures
from ortdiff.results.trace import Role, Signal, Stop, Trace
from ortdiff.units import MIB, format_rate, format_size
from ortdiff.verdict import wording as reasons
from ortdiff.verdict.estimate.evidence import settled_level, weigh
from ortdiff.verdict.estimate.growth import FULL_RUN, State

RETAINED_BYTES = 16 * MIB
_RETENTION_HINT_BYTES = 12 * MIB  # our trims and collections keep it from building up fully
_ARENA_ROOM_BYTES = 2.5 * MIB  # the arena's first block is 1 MiB, which a leak soon outgrows
_HIDDEN_FACTOR = 1.1  # rates closer than this are the same rate
_FEWEST_SHAPES = 8
_LARGEST_CACHE_BYTES = 256 * MIB  # a set of shapes that needs more is as good as endless
# How often shapes were new in the second half of the run, as a share of the same in the second quarter.
_SHAPES_RUN_OUT = 0.6


def wanted(main: Trace, found: Finding) -> list[Role]:
    if not (found.verdict.is_evidence or found.signal):
        return []
    roles = []
    if found.verdict.rules_out_leak and _may_retain(main):
        roles.append(Role.UNTOUCHED)
    if not found.verdict.rules_out_leak and main.pattern_used and _new_shapes(main)[1] >= _FEWEST_SHAPES:
        roles.append(Role.PATTERN_OFF)
    if main.arena_used and _arena_may_mislead(main, found):
        roles.append(Role.ARENA_OFF)
    return roles


def _may_retain(main: Trace) -> bool:
    """RSS can exceed live memory only by what malloc holds free, and by uncollected garbage."""
    most_free = max(main.signals.get(Signal.HEAP_FREE, [0]))
    return most_free + main.signals.get(Signal.GARBAGE, [0])[-1] >= _RETENTION_HINT_BYTES


def _arena_may_mislead(main: Trace, found: Finding) -> bool:
    """An arena does not shrink, so it is at most the lowest late heap, less what came before or leaked."""
    heap = main.signals.get(Signal.HEAP)
    if not heap or main.heap_at_first_session is None:
        return True
    rate = (found.bytes_per_iteration or 0) if found.signal is Signal.HEAP else 0
    late = [y - rate * x for x, y in zip(main.at, heap, strict=True) if x >= 0.75 * main.iterations]
    room = min(late) - main.heap_at_first_session
    leaked = (found.bytes_per_iteration or 0) * main.iterations
    return room >= max(_ARENA_ROOM_BYTES, (_HIDDEN_FACTOR - 1) * leaked)


def _new_shapes(trace: Trace) -> tuple[int, int]:
    """How many shapes were new in the second quarter of the run, and in the second half."""
    seen = trace.signals.get(Signal.SHAPES)
    if not seen:
        return 0, 0
    quarter, half = (seen[bisect_left(trace.at, trace.iterations * share)] for share in (0.25, 0.5))
    return half - quarter, seen[-1] - half


def with_arena_off(found: Finding, main: Trace, check: Finding, rate_per_s: float | None) -> Finding:
    rate, own_rate = check.bytes_per_iteration or 0, found.bytes_per_iteration or 0
    if check.verdict is not Verdict.LEAK:
        return found
    if rate <= _HIDDEN_FACTOR * own_rate:
        # An arena grows in steps, so RSS shows a leak inside it first; without the arena the heap does.
        if found.signal is Signal.RSS and check.signal is Signal.HEAP and rate >= own_rate / 2:
            found = replace(found, memory=Memory.ARENA)
            return replace(found, reason=reasons.leak(found, rate_per_s))
        return found
    # A shorter run may only have caught the filling of what the main run saw level off.
    seen = _heap_rate(main, *check.window) if check.window else 0
    late = _heap_rate(main, main.iterations // 2, main.iterations)
    if check.iterations < main.iterations / 2 and seen >= rate / 2 and late < rate / 10:
        return found
    evidence = weigh(main, 0)
    still_grew = evidence and any(g.state is State.CREEPING for g in evidence.in_bytes.values())
    levelled = found.verdict.rules_out_leak or not (found.verdict is Verdict.LEAK or still_grew)
    if levelled and check.iterations < min(main.iterations, FULL_RUN):
        if rate <= 2 * seen or not found.verdict.rules_out_leak:
            return found
        reason = f"With the arena off, memory grew by {format_rate(rate)} an iteration in a shorter run"
        reason += ", which the arena may be hiding; raise --timeout."
        return without_figures(found, Verdict.INCONCLUSIVE, reason)
    revealed = replace(
        found if found.count_per_iteration else check,
        memory=Memory.ARENA,
        bytes_per_iteration=rate,
        interval=check.interval,
    )
    clause = "measured with the arena off, since its free space hides this growth"
    return replace(revealed, reason=reasons.add_clause(reasons.leak(revealed, rate_per_s), clause))


def _heap_rate(trace: Trace, start: int, end: int) -> float:
    values = trace.signals.get(Signal.HEAP) or trace.signals[Signal.RSS]
    first, last = (min(bisect_left(trace.at, x), len(values) - 1) for x in (start, end))
    return (values[last] - values[first]) / max(1, trace.at[last] - trace.at[first])


def with_pattern_off(found: Finding, main: Trace, check: Finding) -> Finding:
    """The shape cache is bounded only if the shapes are, so this explains growth and never erases it."""
    if check.verdict is Verdict.INCONCLUSIVE and check.window and _until_shapes_end(found, main, check):
        reason = "Most of the growth may be the memory plans of a finite set of shapes."
        reason += f" With enable_mem_pattern=false: {check.reason}"
        return without_figures(found, Verdict.INCONCLUSIVE, reason)
    if not check.verdict.rules_out_leak:
        return found
    earlier, later = _new_shapes(main)
    cause = "it stops with enable_mem_pattern=false, so it is the memory plan that ORT stores for each shape"
    if (found.verdict is Verdict.LEAK or found.signal) and (bounded := _until_shapes_end(found, main, check)):
        return bounded
    if later / 2 < _SHAPES_RUN_OUT * earlier and found.stopped_by is not Stop.EVIDENCE:
        reason = (
            f"Memory was still growing after {found.iterations:,} iterations, as new input shapes got rarer"
        )
        reason += f"; {cause}; raise --timeout to see whether they run out."
        return without_figures(found, Verdict.INCONCLUSIVE, reason)
    return replace(found, reason=reasons.add_clause(found.reason, cause))


def _until_shapes_end(found: Finding, main: Trace, check: Finding) -> Finding | None:
    """Where ortdiff makes the inputs it knows how many shapes there are, and so where their cache ends."""
    heap, seen = main.signals.get(Signal.HEAP), main.signals.get(Signal.SHAPES)
    if not (main.shape_sets and heap and seen) or found.signal not in (Signal.HEAP, Signal.RSS):
        return None
    first = bisect_left(main.at, main.iterations / 4)
    each = max(0, heap[-1] - heap[first]) / max(1, seen[-1] - seen[first])
    limit = check.limit_bytes_per_iteration or 0
    if each * main.shape_sets > _LARGEST_CACHE_BYTES or limit > (found.bytes_per_iteration or each) / 2:
        return None
    reason = (
        f"The heap grew by {format_rate(each)} for each new input shape, which ORT stores a memory plan for"
    )
    total = format_size(each * main.shape_sets)
    reason += f": that would end with the {main.shape_sets:,} shapes, at about {total}"
    reason += f"; with enable_mem_pattern=false, growth was {reasons.under_limit(check)}."
    return replace(check, verdict=Verdict.BOUNDED, signal=Signal.HEAP, reason=reason)


def with_untouched(found: Finding, check: Trace) -> Finding:
    if not found.verdict.rules_out_leak or not {"trimmed", "collected"} <= check.marks.keys():
        return found
    before, trimmed = check.signals[Signal.RSS][-1], check.marks["trimmed"][Signal.RSS]
    collected = check.marks["collected"][Signal.RSS]
    if before - collected < RETAINED_BYTES:
        return found
    # Malloc goes on holding the pages of garbage that Python collected by itself, so look at the heap too.
    heap = check.signals.get(Signal.HEAP, [0])
    garbage = max(trimmed - collected, max(heap) - check.marks["collected"].get(Signal.HEAP, 0))
    by_collection = trimmed - collected > (before - collected) / 2 or (
        trimmed - collected >= RETAINED_BYTES / 4 and garbage > (before - collected) / 2
    )
    held = replace(found, verdict=Verdict.RETAINED, signal=Signal.RSS)
    return replace(held, reason=reasons.retained(held, before - collected, by_collection))


def is_near_peak(untouched: Trace) -> bool:
    """Garbage comes and goes, so an untouched run should be ended when much of it is there."""
    heap = untouched.signals.get(Signal.HEAP) or untouched.signals[Signal.RSS]
    level = settled_level(untouched, Signal.HEAP) or 0
    return heap[-1] >= level and heap[-1] - min(heap) >= 0.75 * (max(heap) - min(heap)) - RETAINED_BYTES / 4
