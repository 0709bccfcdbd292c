"""The one estimator: the rate of a series over a window, with an interval from the noise that it measures."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from statistics import fmean, linear_regression

from ortdiff.model.recording import Series

# Neighbouring samples are correlated, so the line is fitted to the means of a few equal blocks.
_BLOCKS, _FEWEST_BLOCKS = 8, 4
# Student's t for a two-sided 99% interval, by degrees of freedom; and the normal distribution's.
_T_99 = {2: 9.92, 3: 5.84, 4: 4.60, 5: 4.03, 6: 3.71}
_Z_99 = 2.58

Point = tuple[float, float]


@dataclass(frozen=True)
class Trend:
    samples: Sequence[Point]
    means: Sequence[Point]  # of the blocks
    rate: float
    margin: float  # half the width of the rate's 99% interval
    noise: float  # the height of the band around the line that holds every sample

    @property
    def start(self) -> float:
        return self.samples[0][0]

    @property
    def end(self) -> float:
        return self.samples[-1][0]

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def rise(self) -> float:
        return self.rate * self.length

    @property
    def spread(self) -> float:
        return max(y for _, y in self.samples) - min(y for _, y in self.samples)

    @property
    def late_rate(self) -> float:
        """Of the second half of the window."""
        return _slope(self.means[(len(self.means) - 1) // 2 :])

    @property
    def thirds(self) -> list[float]:
        """The rate in each third of the window."""
        cuts = [round((len(self.means) - 1) * i / 3) for i in range(4)]
        return [_slope(self.means[a : b + 1]) for a, b in pairwise(cuts)]

    @cached_property
    def new_highs(self) -> list[float]:
        """The positions at which the series went clearly above all its earlier samples."""
        positions, level = [], self.samples[0][1]
        for x, y in self.samples:
            if y > level + max(self.rise, 0) / 200:
                positions.append(x)
                level = y
        return positions

    @property
    def has_stalled(self) -> bool:
        """Whether growth has paused at the end for twice as long as it ever did before."""
        highs = self.new_highs or [self.start]
        return self.end - highs[-1] > 2 * max((b - a for a, b in pairwise(highs)), default=0)

    @property
    def band_shift(self) -> float:
        """How far the lowest and the highest sample moved, between the halves of the window."""
        values = [y for _, y in self.samples]
        first, second = values[: len(values) // 2], values[len(values) // 2 :]
        return max(abs(min(second) - min(first)), abs(max(second) - max(first)))

    @property
    def only_rises(self) -> bool:
        """Whether the scatter is all steps upwards, and so is not noise that more samples would average."""
        return sum(max(0, a[1] - b[1]) for a, b in pairwise(self.samples)) <= max(self.rise, 0) / 10


def fit(series: Series, start: float, end: float = math.inf) -> Trend | None:
    """None if the window has too few samples."""
    window = slice(bisect_left(series.at, start), bisect_right(series.at, end))
    samples: list[Point] = list(zip(series.at[window], series.values[window], strict=True))
    means = _block_means(samples) if len(samples) >= _FEWEST_BLOCKS else []
    if len(means) < _FEWEST_BLOCKS:
        return None
    rate = _slope(means)
    # Eight means can line up by luck, so the interval is never narrower than independent samples would give.
    margin = max(_T_99[len(means) - 2] * _standard_error(means, rate), _Z_99 * _standard_error(samples, rate))
    residuals = [y - rate * x for x, y in samples]
    return Trend(samples, means, rate, margin, max(residuals) - min(residuals))


def _block_means(samples: Sequence[Point]) -> list[Point]:
    start, width = samples[0][0], (samples[-1][0] - samples[0][0]) / _BLOCKS
    blocks = groupby(samples, key=lambda sample: min(_BLOCKS - 1, int((sample[0] - start) / width)))
    return [_mean(list(block)) for _, block in blocks]


def _mean(points: Sequence[Point]) -> Point:
    xs, ys = zip(*points, strict=True)
    return fmean(xs), fmean(ys)


def _slope(points: Sequence[Point]) -> float:
    xs, ys = zip(*points, strict=True)
    return linear_regression(xs, ys).slope


def _standard_error(points: Sequence[Point], rate: float) -> float:
    mean_x, mean_y = _mean(points)
    scatter = sum((y - mean_y - rate * (x - mean_x)) ** 2 for x, y in points)
    return math.sqrt(scatter / (len(points) - 2) / sum((x - mean_x) ** 2 for x, _ in points))
