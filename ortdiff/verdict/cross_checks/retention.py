"""Our own collections and trims hide what a program would hold. An untouched run has neither."""

from msgspec.structs import replace

from ortdiff.model.finding import Finding
from ortdiff.model.reasons import Retained
from ortdiff.model.recording import Mark, Recording
from ortdiff.model.signals import METERS, Signal
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.estimate.evidence import settled_level

_RETAINED_BYTES = 16 * MIB
_HINT_BYTES = 12 * MIB  # less, since our trims and collections keep it from building up fully


def is_possible(main: Recording) -> bool:
    """RSS can exceed live memory only by what malloc holds free, and by uncollected garbage."""
    most_free = max(main.values(Signal.HEAP_FREE), default=0)
    return most_free + (main.values(Signal.GARBAGE) or [0])[-1] >= _HINT_BYTES


def is_near_peak(untouched: Recording) -> bool:
    """Garbage comes and goes, so an untouched run should be ended when much of it is there."""
    heap = untouched.values(Signal.HEAP) or untouched.values(Signal.RSS)
    is_high = heap[-1] - min(heap) >= 0.75 * (max(heap) - min(heap)) - _RETAINED_BYTES / 4
    return is_high and heap[-1] >= settled_level(untouched, Signal.HEAP)


def with_untouched(found: Finding, check: Recording) -> Finding:
    if not found.verdict.rules_out_leak or not {Mark.TRIMMED, Mark.COLLECTED} <= check.marks.keys():
        return found
    trimmed, collected = check.marks[Mark.TRIMMED], check.marks[Mark.COLLECTED]
    given_back = check.values(Signal.RSS)[-1] - collected[Signal.RSS]
    if given_back < _RETAINED_BYTES:
        return found
    collection_gave = trimmed[Signal.RSS] - collected[Signal.RSS]
    # Malloc goes on holding the pages of garbage that Python collected by itself, so look at the heap too.
    garbage = max(check.values(Signal.HEAP), default=0) - collected.get(Signal.HEAP, 0)
    by_collection = collection_gave > given_back / 2 or (
        collection_gave >= _RETAINED_BYTES / 4 and garbage > given_back / 2
    )
    reason = Retained(given_back, by_collection)
    return replace(found, verdict=Verdict.RETAINED, meter=METERS[Signal.RSS], reason=reason)
