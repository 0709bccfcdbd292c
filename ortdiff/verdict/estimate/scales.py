"""What counts as long, as much and as little: for each axis, and for each signal."""

from dataclasses import dataclass, replace

from ortdiff.model.recording import Axis, Capability, Recording
from ortdiff.model.signals import Meter, Signal, Unit
from ortdiff.units import KIB, MIB

# The rule states its lengths and rates in steps. A step is an iteration or a round, and on the time axis
# it is a millisecond.
_STEPS_IN_A_SECOND = 1000
# By this many steps, a cache of 5,000 entries that gains one every other step has levelled off.
FULL_RUN = 12_000


def steps_per_unit(axis: Axis) -> int:
    return _STEPS_IN_A_SECOND if axis is Axis.SECOND else 1


def steps_in(length: float, axis: Axis) -> int:
    return round(length * steps_per_unit(axis))


def rounded_rate(rate: float, axis: Axis) -> float:
    """To a tenth of a byte a step."""
    return float(round(rate, -2 if axis is Axis.SECOND else 1))


@dataclass(frozen=True)
class Scale:
    """Rises are in the signal's own unit. In the table below, rates are per step."""

    leak_rise: float  # steady growth smaller than this only means "keep running"
    flat_rise: float  # movement smaller than this is the ordinary jitter of the signal
    tolerated_rise: float  # as much as may stay unexplained, if it is no trend and patience has run out
    chance_rise: float = 0  # a few of the signal's smallest steps, which make no trend however they fall
    negligible_rate: float = 1
    sharp_rate: float = 16  # a limit this low is enough: malloc hands out 32 B for the smallest request


HEAP_SCALE = Scale(256 * KIB, 16 * KIB, 64 * KIB, chance_rise=320)
# RSS also rises when pages that were allocated long ago are first touched. One page in 1,100 steps counts.
RSS_SCALE = Scale(256 * KIB, 256 * KIB, 4 * MIB, chance_rise=12 * KIB, negligible_rate=3)
# With no trim and no collection, RSS also moves with a runtime's own heap, its compiler and its caches.
UNTRIMMED_RSS_SCALE = Scale(4 * MIB, 1 * MIB, 16 * MIB, chance_rise=12 * KIB, negligible_rate=3)
COUNT_SCALE = Scale(6, 0.9, 0.9, negligible_rate=0, sharp_rate=0)


def scale_of(meter: Meter, recording: Recording) -> Scale:
    """With rates along the recording's axis."""
    if meter.signal == Signal.HEAP:
        scale = HEAP_SCALE
    elif meter.signal == Signal.RSS:
        scale = RSS_SCALE if recording.can(Capability.TRIM) else UNTRIMMED_RSS_SCALE
    elif meter.unit is Unit.BYTES:
        scale = _by_resolution(meter.resolution)
    else:
        scale = COUNT_SCALE
    steps = steps_per_unit(recording.axis)
    return replace(scale, negligible_rate=scale.negligible_rate * steps, sharp_rate=scale.sharp_rate * steps)


def _by_resolution(step_bytes: int) -> Scale:
    """Where memory comes in coarse steps, as on a GPU, one step or none says little."""
    return Scale(
        leak_rise=max(6 * step_bytes, HEAP_SCALE.leak_rise),
        flat_rise=max(2 * step_bytes, HEAP_SCALE.flat_rise),
        tolerated_rise=max(3 * step_bytes, HEAP_SCALE.tolerated_rise),
    )
