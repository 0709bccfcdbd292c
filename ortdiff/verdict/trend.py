"""What one series of readings does. docs/method.md has its table."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import accumulate, pairwise
from statistics import linear_regression

_EVEN = 0.85  # the last stretch of steady growth keeps this share of the pace of the two before
_LUMPY = 3  # and no stretch is this many times as fast as another
_SLOWED = 0.5  # the second half's share of the pace of the quarter before
_PAUSE = 1 / 8  # of the run: growth has stopped after this long
_FEWEST_POINTS, FEWEST_RISES = 4, 3
# Each window is three stretches, as shares of the run.
_WIDE, _NARROW, _LATE = (1 / 4, 1 / 2, 3 / 4, 1), (1 / 2, 2 / 3, 5 / 6, 1), (3 / 4, 5 / 6, 11 / 12, 1)
_DOUBLING = (1 / 8, 1 / 4, 1 / 2, 1)  # in which a buffer that doubles rises evenly


class Shape(Enum):
    STEADY = auto()  # it grew evenly, to the end
    BEGINNING = auto()  # likewise, but only of late, or by too little so far
    RISING = auto()  # unevenly, and without slowing
    EASING = auto()  # it rose in the second half, but has slowed or stopped
    NOISY = auto()  # it rose by no more than it also fell
    FALLING = auto()
    LEVEL = auto()


@dataclass(frozen=True)
class Trend:
    shape: Shape
    rate: float  # in the window
    margin: float  # the rate may be this much higher or lower
    window: tuple[float, float]
    onset: float = 0  # of steady growth: the length by which it had stood out
    rises: int = 0  # between how many of its readings it rose

    @property
    def limit(self) -> float:
        """No leak in it is faster than this."""
        return max(self.rate, 0) + self.margin

    @property
    def is_growing(self) -> bool:
        return self.shape in (Shape.STEADY, Shape.BEGINNING, Shape.RISING)

    @property
    def rise(self) -> float:
        return self.rate * (self.window[1] - self.window[0])


def trend_of(
    at: Sequence[float],
    values: Sequence[float],
    floor: float,
    *,
    step: float = 0,
    may_double: bool = False,
    has_run_out: bool = False,
) -> Trend | None:
    """None if there are too few readings. A rise of no more than `floor` is none.

    A stretch may fall short by one `step`, where the series moves in such. If it ended the run by using
    something up, its last few readings are all that there may be of it.
    """
    series = _Series(at, values, step)
    if len(at) - series.index(1 / 4) < _FEWEST_POINTS:
        return None
    if fall := series.late_fall(floor):  # which is no sign of an end yet, and would hide earlier rises
        before = trend_of(at[:fall], values[:fall], floor, step=step, may_double=may_double)
        return before or series.without_even_growth(floor)
    windows = [series.cuts(shares) for shares in (_WIDE, _NARROW, *[_DOUBLING] * may_double)]
    windows += [list(range(len(at)))[-_FEWEST_POINTS:]] if has_run_out else []
    even = [trend for cuts in windows if (trend := series.even_growth(cuts))]
    if steady := [trend for trend in even if trend.rise > floor]:
        best = min(steady, key=lambda trend: max(trend.margin / trend.rate, 0.02))  # or else the widest
        return replace(best, onset=max(best.onset, round(at[-1] * floor / best.rise, 3)))
    late = series.even_growth(series.cuts(_LATE))
    beginning = [trend for trend in even if 2 * (trend.rise + step) > floor]
    is_new = late and late.rise > max(floor, 2 * series.noise(0))  # and not the last tooth of a saw
    if beginning := beginning or ([late] if late and is_new else []):
        return Trend(Shape.BEGINNING, beginning[0].rate, beginning[0].margin, beginning[0].window)
    return series.without_even_growth(floor)


class _Series:
    def __init__(self, at: Sequence[float], values: Sequence[float], step: float) -> None:
        self.at, self.values, self._step = at, values, step
        self.lows = list(accumulate(reversed(values), min))[::-1]  # what never came back

    def index(self, share: float) -> int:
        return max(0, bisect_right(self.at, share * self.at[-1]) - 1)

    def cuts(self, shares: Sequence[float]) -> list[int]:
        return [self.index(share) for share in shares]

    def pace(self, first: int, last: int) -> float:
        return (self.lows[last] - self.lows[first]) / (self.at[last] - self.at[first]) if last > first else 0

    def noise(self, first: int) -> float:
        """Its largest fall."""
        return max(value - low for value, low in zip(self.values[first:], self.lows[first:], strict=True))

    def rises(self, first: int) -> list[int]:
        """The readings that are clearly above the one before."""
        least = (self.lows[-1] - self.lows[first]) / 200
        return [i for i in range(first + 1, len(self.at)) if self.lows[i] - self.lows[i - 1] > least]

    def longest_pause(self, rises: Sequence[int]) -> float:
        return max((self.at[b] - self.at[a] for a, b in pairwise(rises) if b > a + 1), default=0)

    def late_fall(self, floor: float) -> int | None:
        """The reading of its first fall, if that is small and came too late to see what follows it."""
        first, values = self.index(1 / 4), self.values
        fall = next((i for i in range(first + 1, len(values)) if values[i - 1] - values[i] > floor), 0)
        is_late = fall > min(self.index(1 - _PAUSE), len(values) - 2)
        return fall if is_late and 4 * self.noise(first) < values[-1] - values[first] else None

    def has_stopped(self, first: int) -> bool:
        rises, end = self.rises(first), self.at[-1]
        return end - self.at[max(rises, default=0)] >= max(_PAUSE * end, 2 * self.longest_pause(rises))

    def even_growth(self, cuts: Sequence[int]) -> Trend | None:
        first, start, end = cuts[0], self.at[cuts[0]], self.at[-1]
        paces, noise, rises = (
            [self.pace(a, b) for a, b in pairwise(cuts)],
            self.noise(first),
            self.rises(first),
        )
        if min(paces) <= 0 or self.lows[-1] - self.lows[first] <= 2 * noise or self.has_stopped(first):
            return None
        gaps = [self.at[b] - self.at[a] for a, b in pairwise(rises) if b > a + 1]
        are_bursts = len(gaps) + 1 == len(rises) > FEWEST_RISES and max(gaps) <= 1.5 * min(gaps)
        step = max(self._step, are_bursts * (self.lows[-1] - self.lows[first]) / len(rises))
        if gaps and len(rises) >= 2 * FEWEST_RISES:  # it moves in steps, of at least its smallest
            step = max(step, min(self.lows[i] - self.lows[i - 1] for i in rises))
        slack = step / (end - self.at[cuts[2]])
        share = _EVEN ** min(1, (1 - start / end) / 0.75)  # a short window shows less of a slowdown
        keeps_pace = paces[2] + slack >= share * self.pace(first, cuts[2]) and self.at[rises[-1]] > 0.75 * end
        if not keeps_pace or _LUMPY * (min(paces) + step / (end - start)) < max(paces):
            return None
        rate = linear_regression(self.at[first:], self.lows[first:]).slope
        offsets = [low - rate * x for x, low in zip(self.at[first:], self.lows[first:], strict=True)]
        margin = (max(offsets) - min(offsets)) / (end - start) / 2 + noise / (end - start) / 2
        began = end - (self.lows[-1] - self.values[0]) / rate
        onset = max(2 * began, 4 * self.longest_pause(rises), 8 * noise / rate, 0)
        return Trend(Shape.STEADY, rate, margin, (start, end), round(min(onset, end), 3), len(rises))

    def without_even_growth(self, floor: float) -> Trend:
        quarter, half, last = self.index(1 / 4), min(self.index(1 / 2), len(self.at) - 2), len(self.at) - 1
        rise, noise, window = (
            self.lows[-1] - self.lows[half],
            self.noise(quarter),
            (self.at[half], self.at[-1]),
        )
        if noise > floor and rise <= 2 * noise:  # the lowest readings of each stretch say what lies under it
            stretches = [
                self.values[a : b + 1] for a, b in pairwise(self.cuts((4 / 8, 5 / 8, 6 / 8, 7 / 8, 1)))
            ]
            minima, maxima = ([pick(each) for each in stretches] for pick in (min, max))
            falls = all(a - b > floor for a, b in pairwise(minima)) and self.values[-1] == self.lows[half]
            # A leak would lift the highest readings too, and sparse readings may miss a stretch's lowest.
            spread = min(max(each) - min(each) for each in (minima, maxima)) / (window[1] - window[0]) * 4 / 3
            return Trend(Shape.FALLING if falls else Shape.NOISY, 0, spread, window)
        rate, before = self.pace(half, last), self.rises(quarter)
        is_counted = 4 * self._step >= floor and rise > 0 and len(before) > 1  # two of those may be a pattern
        if rise <= floor and not is_counted:
            return Trend(Shape.LEVEL, rate, 0, window, rises=len(before))
        if self.has_stopped(quarter):
            return Trend(Shape.EASING, self.pace(before[-1], last), 0, (self.at[before[-1]], self.at[-1]))
        # One burst or two make the short quarter before look faster than it is.
        has_slowed = sum(i <= half for i in before) >= FEWEST_RISES and rate < _SLOWED * self.pace(
            quarter, half
        )
        return Trend(Shape.EASING if has_slowed else Shape.RISING, rate, 0, window, rises=len(before))
