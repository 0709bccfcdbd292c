"""The decision table: what one series does at the end of a run. docs/method.md prints it."""

from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from ortdiff.model.recording import Series
from ortdiff.verdict.estimate.scales import Scale
from ortdiff.verdict.estimate.trend import Trend, fit

_STEADY_MARGIN = 0.35  # of the rate; a random walk or an arena's doubling steps seldom line up this well
_STEADY_LATE_SHARE = 0.8  # of the rate: growth that has slowed below this may be levelling off
_CLEAR_OF_NOISE = 5  # times the noise, for a small rise to count
_FADING_SHARE = 0.5  # of the rate in the quarter before
_SHARP_MARGIN = 0.1  # of the rate
_FEWEST_RISES = 3
_LAST_CHECKPOINTS = (8, 4)  # all the evidence there is of growth that began late and soon reached a limit


class State(Enum):
    GROWING = auto()
    FLAT = auto()
    QUIET = auto()  # little movement, and no lasting trend
    NOISY = auto()  # no trend, but the noise could hide one
    LEVELLING = auto()  # it rose in the second half of the run, but has since stopped or nearly so
    CREEPING = auto()  # growing steadily, but by too little so far
    UNSETTLED = auto()


@dataclass(frozen=True)
class Growth:
    state: State
    trend: Trend
    limit: float  # the rate that a leak would have to stay under, to have gone unseen
    needed_rise: float = 0  # for steady growth to be called a leak
    may_be_warm_up: bool = False  # it moved by no more than its threads could explain, and then paused


def classify(
    series: Series, scale: Scale, threshold: float = 0, *, exhausted: bool = False, is_whole: bool = False
) -> Growth | None:
    """None if there are too few samples.

    `exhausted`: the run ended because something ran out. `is_whole`: it is all of a short program's loop.
    """
    end = series.at[-1]
    wide, tail = fit(series, end / 4), fit(series, end / 2)
    tail = tail or (wide if is_whole else None)
    last = [fit(series, series.at[-count:][0]) for count in _LAST_CHECKPOINTS if exhausted]
    steady = [trend for trend in (wide, tail, *last) if trend and _is_steady(trend, scale)]
    if tail and wide and not exhausted and wide not in steady and _is_a_trickle(series, tail, scale):
        steady = []
    if growing := [t for t in steady if t.rise >= _needed_rise(t, scale) and t.rate > threshold]:
        # The widest window, unless it is blurred by what went on before the leak settled.
        best = min(growing, key=lambda trend: max(trend.margin / trend.rate, 0.02))
        return Growth(State.GROWING, best, best.rate + best.margin)
    if tail is None or wide is None:
        return Growth(State.UNSETTLED, wide, wide.rate + wide.margin) if wide else None
    limit = max(_ceiling(tail), (scale.flat_rise or scale.jitter) / tail.length, scale.flat_rate, threshold)
    for trend in steady:
        if trend.rate >= scale.least_rate and trend.rate > threshold and trend.spread > scale.jitter:
            return Growth(State.CREEPING, trend, limit, _needed_rise(trend, scale))
    state = _without_steady_growth(series, wide, tail, scale, threshold)
    return Growth(state, tail, limit, may_be_warm_up=_may_be_warm_up(tail, scale))


def _may_be_warm_up(tail: Trend, scale: Scale) -> bool:
    """A leak that has only just begun would rise at each of the last checkpoints."""
    last_rates = ((b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(tail.samples[-3:]))
    return tail.spread <= scale.warm_up_rise and min(last_rates) <= scale.least_rate


def _is_a_trickle(series: Series, tail: Trend, scale: Scale) -> bool:
    """The last keys of a cache come in few and unevenly, where a leak behind a cache is a sharp line."""
    is_faint = tail.margin > _SHARP_MARGIN * tail.rate and tail.rise < scale.noisy_rise
    return is_faint and _has_slowed(series, tail)


def _has_slowed(series: Series, tail: Trend) -> bool:
    before = fit(series, tail.end / 4, tail.end / 2)
    if before is None or before.rate <= before.margin / 2:
        return False
    # One burst or two make the short quarter before look steeper than it is.
    return tail.rate < _FADING_SHARE * before.rate and len(before.new_highs) >= _FEWEST_RISES


def _ceiling(trend: Trend) -> float:
    """Noise that is judged often will at times slope downwards, which must not lower the limit."""
    return max(trend.rate, 0) + trend.margin


def _without_steady_growth(series: Series, wide: Trend, tail: Trend, scale: Scale, threshold: float) -> State:
    # The fit gives the last samples little weight, and a leak may have only just begun.
    earlier = [y for _, y in tail.samples[: -max(1, len(tail.samples) // 4)]]
    late_rise, ceiling = tail.samples[-1][1] - max(earlier), _ceiling(tail)
    has_trend = tail.rate > max(scale.flat_rate, tail.margin / 2 if tail.only_rises else tail.margin)
    is_sharp = ceiling <= scale.least_rate
    if tail.spread <= scale.flat_rise or (ceiling <= threshold and late_rise <= threshold * tail.length / 2):
        return State.FLAT
    if is_sharp and not has_trend and late_rise <= scale.flat_rate * tail.length:
        return State.FLAT
    if tail.spread <= max(scale.jitter, scale.wander_rise) or (is_sharp and late_rise <= scale.quiet_rise):
        return State.QUIET
    if _has_stopped(series, wide, scale):
        return State.LEVELLING
    if _has_slowed(series, tail) and not _goes_on(series, 0.75 * tail.end, scale):
        return State.QUIET if tail.spread <= scale.quiet_rise else State.LEVELLING
    if has_trend or tail.only_rises or late_rise > max(earlier) - min(earlier) + scale.jitter:
        return State.UNSETTLED
    return State.QUIET if ceiling * tail.length <= scale.quiet_rise else State.NOISY


def _needed_rise(trend: Trend, scale: Scale) -> float:
    if trend.rate < scale.least_rate:
        return scale.noisy_rise
    warm_up = scale.warm_up_rise if trend.noise > scale.jitter else 0  # which is never an even line
    return min(scale.noisy_rise, max(scale.least_rise, _CLEAR_OF_NOISE * trend.noise, warm_up))


def _is_steady(trend: Trend, scale: Scale) -> bool:
    if trend.rate <= scale.flat_rate or trend.margin > _STEADY_MARGIN * trend.rate or trend.has_stalled:
        return False
    # A short window shows less of a slowdown, so less is allowed in it.
    share = _STEADY_LATE_SHARE ** (trend.length / (0.75 * trend.end))
    first, middle, last = trend.thirds
    slows_smoothly = first > middle > last and last < first * share ** (2 / 3)
    return min(first, middle, last) > 0 and trend.late_rate >= share * trend.rate and not slows_smoothly


def _has_stopped(series: Series, wide: Trend, scale: Scale) -> bool:
    last_high = (wide.new_highs or [wide.start])[-1]
    is_over = wide.only_rises and wide.has_stalled and last_high <= 7 / 8 * wide.end
    return is_over and not _goes_on(series, last_high, scale)


def _goes_on(series: Series, start: float, scale: Scale) -> bool:
    """A small leak may be left once a larger rise has ended."""
    trend = fit(series, start)
    return bool(
        trend
        and _is_steady(trend, scale)
        and trend.spread > scale.jitter
        and trend.margin <= _SHARP_MARGIN * trend.rate
    )
