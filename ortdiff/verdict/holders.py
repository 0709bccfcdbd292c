"""Gives the heap's growth to what holds it: ORT's plans for each shape, and Python's containers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ortdiff.agents.protocol import TEST_RUNNER
from ortdiff.results.facts import Container
from ortdiff.results.finding import Kind, Memory
from ortdiff.results.ledger import PLANS, Use
from ortdiff.results.measurement import Holder, Limits
from ortdiff.results.recording import Recording, Stop
from ortdiff.results.signals import Signal
from ortdiff.units import MIB, format_size
from ortdiff.verdict.ledger import INTERPRETER, RUNTIME
from ortdiff.verdict.rise import Rise
from ortdiff.verdict.trend import Shape, Trend

_SIZE_ERROR = 0.25  # of an entry's weight, which is an average over the newest
_TABLE_BYTES = 64  # an entry, that a table which has just doubled may seem to take
_MOST_NOTE_BYTES = 512  # an iteration, for a script's own list of readings
_FEWEST_ADDED, _EVEN = 16, 0.1
_FEWEST_RETURNS, _LEAST_RETURNING = 2, 0.05  # the latter of the new ones, as some share a counter by chance
_MOST_PLAN_BYTES = 256 * MIB  # a set of shapes that needs more is as good as endless


def shapes_in_all(recording: Recording) -> float | None:
    """None if they seem endless. Those that return tell how many there are."""
    shapes, returned = (
        recording.second_half(each) or [0] for each in (Signal.SHAPES, Signal.SHAPES_RETURNED)
    )
    new, again = shapes[-1] - shapes[0], returned[-1] - returned[0]
    is_finite = not new or again >= max(_FEWEST_RETURNS, _LEAST_RETURNING * new)
    return recording.facts.shape_sets or (shapes[-1] * (1 + new / max(1, again)) if is_finite else None)


def with_plans(rises: Sequence[Rise], recording: Recording, limits: Limits) -> list[Rise]:
    """They are bounded only if the shapes are."""
    shapes = recording.second_half(Signal.SHAPES) or [0]
    new, total = shapes[-1] - shapes[0], shapes_in_all(recording) or math.inf
    cure = "enable_mem_pattern=false turns those off" if recording.facts.pattern_used else None

    def labelled(rise: Rise) -> Rise:
        each, rise = rise.rate * recording.length / 2 / max(1, new), replace(rise, what=PLANS, remark=cure)
        if not (new and rise.is_growing):
            return replace(rise, kind=Kind.CAPPED)
        if each * total > _MOST_PLAN_BYTES or not _fits(each * total, limits):
            return replace(rise, remark=", and ".join(filter(None, [f"it is {PLANS}", cure])))
        return replace(
            rise,
            kind=Kind.CAPPED,
            cap_bytes=round(each * total),
            room_bytes=round(each * max(0, total - shapes[-1])),
        )

    return [
        labelled(rise) if rise.use is Use.NEW_SHAPE and rise.kind is Kind.REACHABLE else rise
        for rise in rises
    ]


def _fits(size: float, limits: Limits) -> bool:
    return size <= (limits.most_cache_bytes or math.inf)


def with_containers(rises: Sequence[Rise], recording: Recording, limits: Limits) -> list[Rise]:
    """Small and large blocks are shared out apart, so that a cache of arrays hides no leak of objects."""
    containers = [each for each in recording.facts.containers if each.name or each.cap]
    heap = [
        rise
        for rise in rises
        if rise.meter.signal == Signal.HEAP
        and rise.kind is Kind.REACHABLE
        and rise.is_growing
        and rise.what is None
    ]
    shared = [rise for rise in rises if rise not in heap]
    for is_small in (True, False, None):
        if some := [rise for rise in heap if rise.is_small is is_small]:
            shared += _shared_out(
                some, {each: _rate_in(each, is_small) for each in containers}, recording, limits
            )
    # A container's own count has none of the heap's noise.
    for each in containers:
        if each.byte_rate and _is_even(each) and not any(rise.held_by == _name(each) for rise in shared):
            trend = Trend(Shape.STEADY, each.byte_rate, _SIZE_ERROR * each.byte_rate, each.window)
            shared += [_held(Rise(trend=trend), each, recording, limits)] if _is_noisy(rises) else []
    return shared


def _is_noisy(rises: Sequence[Rise]) -> bool:
    return any(rise.meter.signal == Signal.HEAP and rise.trend.shape is Shape.NOISY for rise in rises)


def _rate_in(container: Container, is_small: bool | None) -> float:
    small = (container.small_bytes_per_entry or 0) * container.entry_rate
    return container.byte_rate if is_small is None else small if is_small else container.byte_rate - small


def _is_even(container: Container) -> bool:
    start, end = container.window
    is_proportional = abs(container.entry_rate * end / container.entries - 1) <= _EVEN
    return start <= end / 2 and container.added >= _FEWEST_ADDED and is_proportional


def _shared_out(
    rises: list[Rise], weights: dict[Container, float], recording: Recording, limits: Limits
) -> Iterator[Rise]:
    seen, largest = sum(rise.rate for rise in rises), max(rises, key=lambda rise: rise.rate)
    # One that would explain far more has filled since, and one that gains a little unevenly proves nothing.
    shares = {
        each: rate
        for each, rate in weights.items()
        if (rate <= 2 * seen or each.name == TEST_RUNNER) and (each.cap or _is_even(each) or 4 * rate >= seen)
    }
    explained = sum(shares.values())
    error = _SIZE_ERROR * explained + _TABLE_BYTES * sum(each.entry_rate for each in shares) * (
        not largest.is_small
    )
    error += sum(rate for each, rate in shares.items() if each.name == TEST_RUNNER)  # it keeps more elsewhere
    unweighed = [
        each for each in weights if each.holds_native or each.holds_outputs or each.bytes_per_entry is None
    ]
    is_all = seen - explained <= error and explained > 0
    for each, rate in shares.items():
        held = _held(largest.at(rate * (seen / explained if is_all else 1)), each, recording, limits)
        if rate > 0:
            yield replace(held, is_weighed=True)
    if is_all:  # what is excused may hide this much
        if any(_cap_of(each, recording, limits) or limits.ignore for each in shares):
            yield replace(
                largest.at(max(0, seen - explained), Shape.LEVEL, _SIZE_ERROR * explained),
                where=None,
                library=None,
                package=None,
            )
        return
    # Their entries are the interpreter's blocks and numpy's, before any other library's.
    for rise in sorted(
        rises, key=lambda rise: not (INTERPRETER.match(rise.library or "") or rise.package == "numpy")
    ):
        taken, explained = min(explained, rise.rate), max(0, explained - rise.rate)
        if taken < rise.rate:
            yield _beside(rise.at(rise.rate - taken, error=_SIZE_ERROR * taken), unweighed)


def with_holder(rises: Sequence[Rise], holder: Holder) -> Sequence[Rise]:
    """In Java and Node. Their buffers are the runtime's own blocks, and only V8's dump weighs those."""
    managed = (Memory.JAVA_HEAP, Memory.JAVASCRIPT_HEAP)
    kept = [
        rise
        for rise in rises
        if rise.kind is Kind.REACHABLE
        and rise.is_steady
        and (rise.memory in managed or RUNTIME.match(rise.library or ""))
    ]
    weighed = [rise for rise in kept if rise.memory is Memory.JAVA_HEAP] or kept
    if 2 * holder.bytes_per_iteration < sum(rise.rate for rise in weighed):
        return rises
    return [
        replace(rise, held_by=holder.name, holder_package=holder.package) if rise in kept else rise
        for rise in rises
    ]


def on_the_gpu(rise: Rise, recording: Recording) -> Rise:
    """A tensor or a session there is a native object on the host."""
    native = [each for each in recording.facts.containers if each.holds_native and (each.name or each.cap)]
    return _beside(rise, native) if rise.is_growing else rise


def _beside(rise: Rise, unweighed: Sequence[Container]) -> Rise:
    """The native memory of a container's entries cannot be weighed, so the rest may be that."""
    if filling := next(
        (each for each in unweighed if each.entries < (each.cap or 0) and each.holds_native), None
    ):
        cache = f"{_name(filling)} was filling, to {filling.entries:,} of {filling.cap:,} entries"
        doubt = (
            f"Memory grew while {cache.replace('{', '{{').replace('}', '}}')}, "
            f"whose native memory cannot be weighed; {{cure}}."
        )
        return replace(rise.at(rise.rate, Shape.RISING), doubt=doubt)
    own = [each for each in unweighed if not each.cap]
    return replace(rise, held_by=own[0].name, holder_package=own[0].package) if len(own) == 1 else rise


def _name(container: Container) -> str:
    return container.name or "a container"


def _cap_of(container: Container, recording: Recording, limits: Limits) -> int | None:
    """A short list of readings ends where its script does, as pytest's records do with the tests."""
    script = recording.facts.script
    is_finite = script and (script.is_finite or recording.stopped_by is Stop.ENDED)
    is_notes = is_finite and container.holds_numbers and container.byte_rate <= _MOST_NOTE_BYTES
    if is_notes or container.name == TEST_RUNNER:
        return container.entries
    return container.cap if _fits(container.bytes_when_full, limits) else None


def _held(rise: Rise, container: Container, recording: Recording, limits: Limits) -> Rise:
    rise = replace(rise, held_by=_name(container), holder_package=container.package)
    each = container.bytes_per_entry or 0
    cap = _cap_of(container, recording, limits)
    full = f"capped at {container.cap or 0:,} entries, or about {format_size(container.bytes_when_full)}"
    if cap is None:
        return replace(
            rise, remark=f"it is {full}, which is more than there is room for" if container.cap else None
        )
    notes = (
        "pytest's record of each test"
        if container.name == TEST_RUNNER
        else f"the script's own list of readings, {rise.held_by}"
    )
    what = f"{rise.held_by}, which is {full}" if container.cap else notes
    return replace(
        rise,
        kind=Kind.CAPPED,
        what=what,
        cap_bytes=round(cap * each),
        room_bytes=round((cap - container.entries) * each),
    )
