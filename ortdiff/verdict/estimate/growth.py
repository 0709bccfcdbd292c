"""Says what one signal does at the end of a run: keeps growing, has stopped, or has not shown which."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ortdiff.model.recording import Series
from ortdiff.verdict.estimate.scales import Scale
from ortdiff.verdict.estimate.trend import Trend, fit

# Each is the interval's half-width, as a share of the rate.
EXACT_MARGIN = 0.07  # the rate is then within a tenth
EXACT_NOISY_MARGIN = 0.04  # stopping at the first narrow interval favours a lucky one
GROWING_MARGIN = 0.35  # a random walk or an arena's doubling steps seldom line up this well
# The late rate, as a share of the overall rate, below which growth may be levelling off.
EXACT_LATE_SHARE = 0.96
GROWING_LATE_SHARE = 0.8
FADING_SHARE = 0.6  # of the rate of the quarter before the tail
LAST_CHECKPOINTS = 8  # all the evidence there is of growth that began late and soon reached a limit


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


def classify(series: Series, scale: Scale, threshold: float = 0, *, exhausted: bool = False) -> Growth | None:
    """None if there are too few samples. `exhausted`: the run ended because something ran out."""
    at, values, end = series.at, series.values, series.at[-1]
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
    """Noise that is judged often will at times slope downwards, which must not lower the limit."""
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


def _until(at: Sequence[float], values: Sequence[int], end: float) -> tuple[Sequence[float], Sequence[int]]:
    count = sum(x <= end for x in at)
    return at[:count], values[:count]
