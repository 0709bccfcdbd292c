"""ORT stores a memory plan for each input shape. A run with the memory pattern off stores none."""

from bisect import bisect_left

from msgspec.structs import replace

from ortdiff.model.finding import Finding
from ortdiff.model.reasons import MaybeShapeCache, Note, Plain, ShapeCacheEnds
from ortdiff.model.recording import Recording, Stop
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.estimate.scales import is_full_run

_FEWEST_SHAPES = 8
_LARGEST_CACHE_BYTES = 256 * MIB  # a set of shapes that needs more is as good as endless
# How often shapes were new in the second half of the run, as a share of the same in the second quarter.
_SHAPES_RUN_OUT = 0.6
_ALL_NEW_SHARE = 0.99  # of the steps, since the shapes are only estimated


def is_filling(main: Recording) -> bool:
    return main.facts.pattern_used and _new_shapes(main)[1] >= _FEWEST_SHAPES


def _new_shapes(recording: Recording) -> tuple[int, int]:
    """How many shapes were new in the second quarter of the run, and in the second half."""
    seen = recording.series.get(Signal.SHAPES)
    if not seen:
        return 0, 0
    quarter, half = (seen.point_from(recording.length * share)[1] for share in (0.25, 0.5))
    return half - quarter, seen.values[-1] - half


def with_pattern_off(found: Finding, main: Recording, check: Finding) -> Finding:
    """The shape cache is bounded only if the shapes are, so this explains growth and never erases it."""
    if check.verdict is Verdict.INCONCLUSIVE and check.window and _until_shapes_end(found, main, check):
        return found.without_figures(Verdict.INCONCLUSIVE, MaybeShapeCache(check))
    if not check.verdict.rules_out_leak:
        return found
    if bounded := _until_shapes_end(found, main, check):
        return bounded
    earlier, later = _new_shapes(main)
    steps = main.length - main.at[bisect_left(main.at, main.length / 2)]
    # In a short run, shapes that come again are the only sign that there may be an end to them.
    some_repeat = not is_full_run(main) and later < _ALL_NEW_SHARE * steps
    if (some_repeat or later / 2 < _SHAPES_RUN_OUT * earlier) and found.stopped_by is not Stop.EVIDENCE:
        return found.without_figures(Verdict.INCONCLUSIVE, Plain.SHAPES_GOT_RARER)
    return found.with_caveat(Note.IS_SHAPE_CACHE)


def _until_shapes_end(found: Finding, main: Recording, check: Finding) -> Finding | None:
    """Where ortdiff makes the inputs it knows how many shapes there are, and so where their cache ends."""
    heap, seen, shapes = main.series.get(Signal.HEAP), main.series.get(Signal.SHAPES), main.facts.shape_sets
    if not (shapes and heap and seen) or found.signal not in (Signal.HEAP, Signal.RSS):
        return None
    grown, new = (series.values[-1] - series.point_from(main.length / 4)[1] for series in (heap, seen))
    each = max(0, grown) / max(1, new)
    if each * shapes > _LARGEST_CACHE_BYTES or (check.byte_limit or 0) > (found.byte_rate or each) / 2:
        return None
    return replace(check, verdict=Verdict.BOUNDED, meter=heap.meter, reason=ShapeCacheEnds(each, shapes))
