"""A leak can hide in the free space of ORT's arena. A run with the arena off shows it."""

from msgspec.structs import replace

from ortdiff.model.finding import Finding, Memory
from ortdiff.model.reasons import ArenaMayHide, Note
from ortdiff.model.recording import Recording
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.estimate.evidence import weigh
from ortdiff.verdict.estimate.growth import State
from ortdiff.verdict.estimate.scales import FULL_RUN
from ortdiff.verdict.estimate.sides import host_side

_ROOM_BYTES = 2.5 * MIB  # the arena's first block is 1 MiB, which a leak soon outgrows
_HIDDEN_FACTOR = 1.1  # rates closer than this are the same rate


def may_hide_growth(main: Recording, found: Finding) -> bool:
    """An arena does not shrink, so it is at most the lowest late heap, less what came before or leaked."""
    heap, at_first_session = main.series.get(Signal.HEAP), main.facts.heap_at_first_session
    if not main.facts.arena_used:
        return False
    if not heap or at_first_session is None:
        return True
    rate = (found.byte_rate or 0) if found.signal == Signal.HEAP else 0
    late = [y - rate * x for x, y in zip(heap.at, heap.values, strict=True) if x >= 0.75 * heap.at[-1]]
    leaked = (found.byte_rate or 0) * main.length
    return min(late) - at_first_session >= max(_ROOM_BYTES, (_HIDDEN_FACTOR - 1) * leaked)


def with_arena_off(found: Finding, main: Recording, check: Finding) -> Finding:
    rate, own_rate = check.byte_rate or 0, found.byte_rate or 0
    if check.verdict is not Verdict.LEAK:
        return found
    if rate <= _HIDDEN_FACTOR * own_rate:
        # An arena grows in steps, so RSS shows a leak inside it first; without the arena the heap does.
        is_inside = found.signal == Signal.RSS and check.signal == Signal.HEAP and rate >= own_rate / 2
        return replace(found, memory=Memory.ARENA) if is_inside else found
    # A shorter run may only have caught the filling of what the main run saw level off.
    seen = _heap_rate(main, *check.window) if check.window else 0
    late = _heap_rate(main, main.length // 2, main.length)
    if check.length < main.length / 2 and seen >= rate / 2 and late < rate / 10:
        return found
    evidence = weigh(main, host_side(main), 0)
    still_grew = evidence and any(growth.state is State.CREEPING for growth in evidence.in_bytes.values())
    levelled = found.verdict.rules_out_leak or not (found.verdict is Verdict.LEAK or still_grew)
    if levelled and check.length < min(main.length, FULL_RUN):
        if rate <= 2 * seen or not found.verdict.rules_out_leak:
            return found
        return found.without_figures(Verdict.INCONCLUSIVE, ArenaMayHide(rate))
    revealed = found if found.count_rate else check
    revealed = replace(revealed, memory=Memory.ARENA, byte_rate=rate, interval=check.interval)
    return revealed.with_caveat(Note.MEASURED_WITH_ARENA_OFF)


def _heap_rate(recording: Recording, start: float, end: float) -> float:
    series = recording.series.get(Signal.HEAP) or recording.series[Signal.RSS]
    (first_at, first), (last_at, last) = series.point_from(start), series.point_from(end)
    return (last - first) / max(1, last_at - first_at)
