"""Says what one signal does at the end of a run: keeps growing, has stopped, or has not shown which."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ortdiff.units import KIB, MIB
from ortdiff.verdict.estimate.trend import Trend, fit

# A cache of 5,000 entries that gains one every other step has levelled off by now.
FULL_RUN = 12_000
# Each is the interval's half-width, as a share of the rate.
EXACT_MARGIN = 0.07  # the rate is then within a tenth
EXACT_NOISY_MARGIN = 0.04  # stopping at the first narrow interval favours a lucky one
GROWING_MARGIN = 0.35  # a random walk or an arena's doubling steps seldom line up this well
# The late rate, as a share of the overall rate, below which growth may be levelling off.
EXACT_LATE_SHARE = 0.96
GROWING_LATE_SHARE = 0.8
FADING_SHARE = 0.6  # of the rate of the quarter before the tail
LAST_CHECKPOINTS = 8  # all the evidence there is of growth that began late and soon reached a limit


@dataclass(frozen=True)
class Scale:
    """What counts as much and as little, in one signal's own unit."""

    leak_rise: float  # steady growth smaller than this only means "keep running"
    flat_rise: float  # movement smaller than this is the ordinary jitter of the signal
    tolerated_rise: float  # as much as may stay unexplained, if it is no trend and patience has run out
    negligible_rate: float
    sharp_rate: float  # a limit this low is enough, however noisy the signal
    chance_rise: float = 0  # a few of the signal's smallest steps, which make no trend however they fall


# Malloc hands out 32 B for the smallest request: sharp_rate is half of that, and chance_rise ten times.
HEAP_SCALE = Scale(256 * KIB, 16 * KIB, 64 * KIB, negligible_rate=1, sharp_rate=16, chance_rise=320)
# RSS also rises when pages that were allocated long ago are first touched. One page in 1,100 steps counts.
RSS_SCALE = Scale(256 * KIB, 256 * KIB, 4 * MIB, negligible_rate=3, sharp_rate=16, chance_rise=12 * KIB)
# With no trim and no collection, RSS also moves with a runtime's own heap, its compiler and its caches.
OUTSIDE_SCALE = Scale(4 * MIB, 1 * MIB, 16 * MIB, negligible_rate=3, sharp_rate=16, chance_rise=12 * KIB)
# The driver hands out GPU memory in steps of 2 MiB, so one step, or none, says little.
GPU_SCALE = Scale(12 * MIB, 4 * MIB, 6 * MIB, negligible_rate=1, sharp_rate=16)
COUNT_SCALE = Scale(6, 0.9, 0.9, negligible_rate=0, sharp_rate=0)


class State(Enum):
    EXACT = auto()  # growing, at a rate that is known well
    GROWING = auto()
    CREEPING = auto()  # growing steadily, but by too little so far
    UNSETTLED = auto()
    NOISY = auto()  # no trend, but the noise could hide one
    QUIET = auto()  # little movement and no lasting trend
    FLAT = auto()

    @property
    def leaks(self) -> bool:
        return self in (State.EXACT, State.GROWING)


@dataclass(frozen=True)
class Growth:
    state: State
    trend: Trend
    limit: float = math.inf  # where it does not grow steadily: the rate that a leak would have to stay under


def classify(
    at: Sequence[int], values: Sequence[int], scale: Scale, threshold: float = 0, *, exhausted: bool = False
) -> Growth | None:
    """None if there are too few samples. `exhausted`: the run ended because something ran out."""
    end = at[-1]
    wide, tail = fit(at, values, end / 4), fit(at, values, end / 2)
    windows = [wide, tail]
    if exhausted:
        windows += [fit(at, values, at[-n:][0]) for n in (LAST_CHECKPOINTS, LAST_CHECKPOINTS // 2)]
    least_rate = max(threshold, scale.negligible_rate)
    steady = [trend for trend in windows if trend and trend.slope > least_rate and _is_steady(trend)]
    if growing := [trend for trend in steady if trend.rise >= scale.leak_rise]:
        # The widest, unless it is blurred by what went on before the leak settled.
        best = min(growing, key=lambda trend: max(trend.margin / trend.slope, EXACT_NOISY_MARGIN))
        allowed = EXACT_NOISY_MARGIN if best.ever_falls else EXACT_MARGIN
        exact = best.margin <= allowed * best.slope and best.late_slope >= EXACT_LATE_SHARE * best.slope
        return Growth(State.EXACT if exact else State.GROWING, best)
    if creeping := [trend for trend in steady if not _is_jitter(trend, scale)]:
        return Growth(State.CREEPING, creeping[0])
    if tail is None or wide is None:
        return Growth(State.UNSETTLED, wide) if wide else None
    state = _standstill(tail, fit(*_until(at, values, end / 2), end / 4), scale, threshold)
    return Growth(state, tail, max(_ceiling(tail), scale.flat_rise / tail.length, least_rate))


def _is_steady(trend: Trend) -> bool:
    if trend.margin > GROWING_MARGIN * trend.slope or trend.has_stalled:
        return False
    # A short window shows less of a slowdown, so less is allowed in it.
    share = GROWING_LATE_SHARE ** (trend.length / (0.75 * trend.end))
    first, middle, last = trend.thirds()
    slows_smoothly = first > middle > last and last < first * share ** (2 / 3)
    return min(first, middle, last) > 0 and trend.late_slope >= share * trend.slope and not slows_smoothly


def _is_jitter(trend: Trend, scale: Scale) -> bool:
    """A few pages that come and go, or a few small blocks in a short run, can line up by chance."""
    levels = [y for _, y in trend.samples]
    spread = max(levels) - min(levels)
    wobbles = not trend.only_rises and spread <= scale.flat_rise / 8 and trend.slope <= scale.sharp_rate
    return wobbles or spread <= scale.chance_rise


def _ceiling(tail: Trend) -> float:
    """Over many looks noise will slope downwards at some point, which must not pass for a sharp limit."""
    return max(tail.slope, 0) + tail.margin


def _standstill(tail: Trend, before: Trend | None, scale: Scale, threshold: float) -> State:
    ceiling = _ceiling(tail)
    # The fit gives the last samples little weight, and a leak may have only just begun.
    earlier = [y for _, y in tail.samples[: -max(1, len(tail.samples) // 4)]]
    late_rise = tail.samples[-1][1] - max(earlier)
    if threshold and ceiling <= threshold and late_rise <= threshold * tail.length / 2:
        return State.FLAT
    has_trend = tail.slope > scale.negligible_rate and tail.slope > tail.margin / 2
    is_sharp = ceiling * tail.length <= scale.flat_rise or ceiling <= scale.sharp_rate
    if not has_trend and is_sharp and late_rise <= scale.flat_rise:
        return State.FLAT
    is_fading = before is not None and tail.slope < FADING_SHARE * before.slope
    is_slight = ceiling <= scale.sharp_rate and ceiling * tail.length <= scale.flat_rise / 4
    is_tolerable = max(ceiling * tail.length, late_rise) <= scale.tolerated_rise
    if is_tolerable and (not has_trend or is_fading or is_slight or _is_jitter(tail, scale)):
        return State.QUIET
    spread = max(earlier) - min(earlier)
    if not has_trend and not tail.only_rises and late_rise <= spread:
        return State.NOISY
    return State.UNSETTLED


def _until(at: Sequence[int], values: Sequence[int], end: float) -> tuple[Sequence[int], Sequence[int]]:
    count = sum(x <= end for x in at)
    return at[:count], values[:count]
