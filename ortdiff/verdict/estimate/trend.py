"""Fits a line to a window of samples, in a way that sawtooth, bursts and noise do not mislead."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, linear_regression

# Neighbouring samples are correlated, so the fit is to one point from each of a few equal blocks.
BLOCKS = 8
MIN_SAMPLES = 4
# Student's t for a two-sided 99% interval, by degrees of freedom.
_T_99 = {1: 63.66, 2: 9.92, 3: 5.84, 4: 4.60, 5: 4.03, 6: 3.71}

Point = tuple[float, float]


@dataclass(frozen=True)
class Trend:
    samples: Sequence[Point]
    points: Sequence[Point]  # one for each block
    slope: float
    margin: float  # half the width of the slope's 99% interval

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
    def low(self) -> float:
        return self.slope - self.margin

    @property
    def high(self) -> float:
        return self.slope + self.margin

    @property
    def rise(self) -> float:
        return self.slope * self.length

    @property
    def late_slope(self) -> float:
        return _slope(self.points[(len(self.points) - 1) // 2 :])

    def thirds(self) -> list[float]:
        """The slope in each third of the window."""
        last = len(self.points) - 1
        cuts = [round(last * i / 3) for i in range(4)]
        return [_slope(self.points[a : b + 1]) for a, b in pairwise(cuts)]

    @property
    def has_stalled(self) -> bool:
        """Whether growth has paused at the end for twice as long as it ever did before."""
        step = max(self.rise, 0) / 200  # a smaller rise is jitter
        rose_at, (_, level) = [self.samples[0][0]], self.samples[0]
        for x, y in self.samples:
            if y > level + step:
                rose_at.append(x)
                level = y
        longest_pause = max((b - a for a, b in pairwise(rose_at)), default=0)
        return self.end - rose_at[-1] > 2 * longest_pause

    @property
    def ever_falls(self) -> bool:
        return any(b[1] < a[1] for a, b in pairwise(self.samples))

    @property
    def only_rises(self) -> bool:
        """Whether the scatter is all steps upwards, and so is not noise that more samples would average."""
        falls = sum(max(0, a[1] - b[1]) for a, b in pairwise(self.samples))
        return falls <= max(self.rise, 0) / 10


def fit(at: Sequence[float], values: Sequence[int], start: float) -> Trend | None:
    """The trend from `start` to the last sample; None if there are too few samples."""
    first = bisect_left(at, start)
    samples: list[Point] = list(zip(at[first:], values[first:], strict=True))
    blocks = _blocks(samples) if len(samples) >= MIN_SAMPLES else []
    if len(blocks) < MIN_SAMPLES:
        return None
    by_means = _line(samples, [_mean(block) for block in blocks])
    # Memory in passing use only adds, so a block's lowest sample is often the truer one; where memory is
    # now and then absent, its middle one. Either must be much sharper, or it was only luckier.
    ranked = [sorted(block, key=lambda p: p[1] - by_means.slope * p[0]) for block in blocks]
    by_lows = _line(samples, [block[0] for block in ranked])
    by_middles = _line(samples, [block[len(block) // 2] for block in ranked])
    weighed = (
        (by_means.margin, by_means),
        (2 * by_lows.margin, by_lows),
        (8 * by_middles.margin, by_middles),
    )
    return min(weighed, key=lambda pair: pair[0])[1]


def _blocks(samples: Sequence[Point]) -> list[list[Point]]:
    start, width = samples[0][0], (samples[-1][0] - samples[0][0]) / BLOCKS
    blocks: list[list[Point]] = [[] for _ in range(BLOCKS)]
    for sample in samples:
        # Rounded, so that a time exactly between two blocks falls in the later one, as a whole number does.
        blocks[min(BLOCKS - 1, int(round((sample[0] - start) / width, 9)))].append(sample)
    return [block for block in blocks if block]


def _mean(points: Sequence[Point]) -> Point:
    xs, ys = zip(*points, strict=True)
    return fmean(xs), fmean(ys)


def _slope(points: Sequence[Point]) -> float:
    xs, ys = zip(*points, strict=True)
    return linear_regression(xs, ys).slope


def _line(samples: Sequence[Point], points: Sequence[Point]) -> Trend:
    slope, (mean_x, mean_y) = _slope(points), _mean(points)
    scatter = sum((y - mean_y - slope * (x - mean_x)) ** 2 for x, y in points)
    spread = sum((x - mean_x) ** 2 for x, _ in points)
    freedom = len(points) - 2
    return Trend(samples, points, slope, _T_99[freedom] * math.sqrt(scatter / freedom / spread))
