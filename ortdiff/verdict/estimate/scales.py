"""What counts as much and as little for each signal. It is all that differs between signals."""

from dataclasses import dataclass, replace

from ortdiff.model.recording import Axis, Capability, Recording, Stop
from ortdiff.model.signals import Meter, Signal, Unit
from ortdiff.units import KIB, MIB
from ortdiff.verdict.estimate import rss

# By this many iterations, a cache of 5,000 entries that gains one every other step has levelled off.
FULL_RUN = 12_000


def is_full_run(recording: Recording) -> bool:
    """No length of time is known to outlast a cache, so a run on the time axis never is."""
    # Each worker has a cache of its own, which must at least have had one entry for each of its steps.
    needed = FULL_RUN * max(1, recording.worker_count / 2)
    return recording.axis is not Axis.SECOND and recording.length >= needed


def is_whole_loop(recording: Recording) -> bool:
    """Whether the target ended by itself, and was read exactly at each checkpoint until then."""
    return recording.stopped_by is Stop.ENDED and recording.can(Capability.COLLECT)


@dataclass(frozen=True)
class Scale:
    """Rises are in the signal's own unit, and rates are for an iteration or a round."""

    flat_rise: float  # a smaller movement is as good as none
    jitter: float  # a few of the signal's smallest steps, which make no trend however they fall
    quiet_rise: float  # a smaller movement may stay unexplained, if it is no lasting trend
    least_rise: float  # steady growth is a leak from here, if it stands well clear of the noise
    noisy_rise: float  # and from here, whatever the noise
    flat_rate: float = 1  # slower growth is never a leak
    least_rate: float = 12  # slower growth must reach `noisy_rise`; one block in two steps is 16 B a step
    wander_rise: float = 0  # a smaller movement has a harmless cause, unless it is steady
    warm_up_rise: float = 0  # how much the threads may allocate, once each and at any time


_HEAP = Scale(0, 320, 64 * KIB, 320, 256 * KIB)
# A dozen steps of the smallest leak add up to less than the jitter, and must not pass for flat.
_SHORT_LOOPS_HEAP, _SHORT_LOOP = replace(_HEAP, jitter=64, least_rise=96, wander_rise=_HEAP.jitter), 16
# RSS, where new memory is being mapped or is in child processes. One page in 1,100 steps counts.
_NEW_PAGES = Scale(0, 8 * KIB, 4 * MIB, 16 * KIB, 256 * KIB, flat_rate=3, least_rate=3)
_MAPPED_RISE = 48 * KIB  # is enough under any noise, where exact readings show that it is new mappings
# With no trim and no collection, RSS also moves with a runtime's own heap, its compiler and its caches.
_UNTRIMMED = Scale(1 * MIB, 12 * KIB, 16 * MIB, 64 * KIB, 4 * MIB, flat_rate=3)
# The heaps of a runtime that compiles as it runs, which both gain a little with each function.
_BESIDE_A_COMPILER = Scale(0, 4 * KIB, 512 * KIB, 4 * KIB, 1 * MIB)
# V8 also keeps what it learns of each function, which comes to tens of KB over the first iterations.
_V8_HEAP = replace(_BESIDE_A_COMPILER, least_rise=64 * KIB, wander_rise=64 * KIB)
_V8_WARM_UP = 100
_RUNTIMES_OWN_BYTES = 8 * MIB
# A thread of ORT's pool allocates this at its first job, which on a busy machine can be hundreds of Runs in.
_THREAD_WARM_UP_BYTES = 512  # 464 in 1.15.0, and 48 in 1.32.0
_COUNT = Scale(0, 0, 3, 5, 6, flat_rate=0, least_rate=0)


def scale_of(meter: Meter, recording: Recording, exhausted: bool) -> Scale:
    if meter.unit is not Unit.BYTES:
        return _COUNT
    has_own_heap = recording.facts.runtime not in (None, "python")
    if meter.signal == Signal.JAVASCRIPT_HEAP:
        is_warm = recording.length > _V8_WARM_UP
        scale = _V8_HEAP if is_warm else replace(_V8_HEAP, jitter=_V8_HEAP.wander_rise)
    elif meter.signal == Signal.JAVA_HEAP or (meter.signal == Signal.HEAP and has_own_heap):
        scale = _BESIDE_A_COMPILER
    elif meter.signal in (Signal.HEAP, Signal.LOST, Signal.ARENA):
        scale = _SHORT_LOOPS_HEAP if is_whole_loop(recording) and recording.length < _SHORT_LOOP else _HEAP
    elif meter.signal != Signal.RSS:  # in coarse steps, as on a GPU, one step or none says little
        step, least = meter.resolution, 6 * meter.resolution
        scale = Scale(
            step,
            step,
            max(3 * step, _HEAP.quiet_rise),
            max(least, _HEAP.least_rise),
            max(least, _HEAP.noisy_rise),
        )
    elif not recording.can(Capability.TRIM):
        scale = _UNTRIMMED
    elif has_own_heap:  # whose pages are touched, and whose compiled code grows, at the runtime's own pace
        room = max(recording.values(Signal.MANAGED_FREE), default=0) + rss.free_heap_bytes(recording)
        rise = _RUNTIMES_OWN_BYTES + room
        scale = Scale(rise, rise, rise, rise, rise, flat_rate=3, wander_rise=rise)
    elif rss.grows_outside_the_heap(recording):
        is_exact = Signal.MAPPED_OUTSIDE in recording.series and rss.keeps_mapping(recording)
        scale = replace(_NEW_PAGES, noisy_rise=_MAPPED_RISE) if is_exact else _NEW_PAGES
    else:  # RSS also rises as free space in the heap, and pages that were allocated long ago, are touched
        first_touches = 0 if exhausted or is_full_run(recording) else rss.first_touch_bytes(recording)
        free, usual = rss.free_heap_bytes(recording), _NEW_PAGES.noisy_rise
        leak_rise = usual + free + first_touches
        scale = Scale(
            usual,
            usual + free,
            _NEW_PAGES.quiet_rise + free,
            leak_rise,
            leak_rise,
            flat_rate=3,
            wander_rise=leak_rise,
        )
    if meter.signal == Signal.HEAP:
        other_threads = min(recording.second_half(Signal.THREADS), default=1) - 1
        scale = replace(scale, warm_up_rise=scale.jitter + other_threads * _THREAD_WARM_UP_BYTES)
    # A second may hold any number of iterations, so on that axis no rate is too small to count.
    return replace(scale, flat_rate=0, least_rate=0) if recording.axis is Axis.SECOND else scale
