"""Spaces the checkpoints, so that any moment at which a run ends has enough of them behind it."""

import math
from itertools import pairwise

from ortdiff.results.recording import Recording
from ortdiff.results.signals import Signal
from ortdiff.units import KIB

DENSE_SHARE = 1 / 40  # of the iterations so far: 28 checkpoints for each doubling
SMOOTH_SHARE = 1 / 16  # while the samples lie on a line
_SMOOTHNESS = {Signal.HEAP: 4 * KIB, Signal.RSS: 128 * KIB, Signal.DESCRIPTORS: 0, Signal.THREADS: 0}
SPARSE_SHARE = 1 / 2  # while the end is so far off that these samples will never be fitted
WIDEST_DENSE_SHARE = 1 / 12  # with a ledger, which has little noise, or when checkpoints are costly
SHORTEST_SEGMENT_S = 0.05
LONGEST_SEGMENT_S = 10.0
SEGMENT_SHARE = 1 / 64  # of the time so far
NOISY_DENSITY = 8  # times as many checkpoints, since only their number averages noise
NOISE_BYTES = 128 * KIB
CHECKPOINT_COST_FACTOR = 3  # spend at least this much longer on steps than on checkpoints
COSTLY_S = 0.05
MAX_SAMPLES = 1500


def next_segment(
    recording: Recording,
    earliest_end: int,
    max_memory_bytes: int,
    seconds_left: float,
    checkpoint_s: float,
    has_ledger: bool = False,
) -> tuple[int, float]:
    """The most steps, and the most seconds, to go before the next checkpoint."""
    done = recording.length
    if len(recording.at) < 2:
        return 1, 0.0
    step_s = max(recording.values(Signal.STEP_NS)[-1], 1) / 1e9
    rss = recording.values(Signal.RSS)
    growth = (rss[-1] - rss[-2]) / (done - recording.at[-2])
    steps_to_full = (max_memory_bytes - rss[-1]) / growth if growth > 0 else float("inf")
    end = min(earliest_end, done + seconds_left / step_s, done + steps_to_full)
    least_s = CHECKPOINT_COST_FACTOR * checkpoint_s
    if done * (1 + SPARSE_SHARE) < end / 4:
        steps = done * SPARSE_SHARE
    elif has_ledger:
        steps = math.ceil(done * WIDEST_DENSE_SHARE)
    else:
        share = SMOOTH_SHARE if _is_smooth(recording) else DENSE_SHARE
        steps = max(done * share, min(least_s / step_s, done * WIDEST_DENSE_SHARE))
    if done < earliest_end:
        steps = min(steps, earliest_end - done)
    time_share = SMOOTH_SHARE if has_ledger else SEGMENT_SHARE
    seconds = min(max(SHORTEST_SEGMENT_S, recording.seconds[-1] * time_share), LONGEST_SEGMENT_S)
    recent = (recording.values(Signal.HEAP) or rss)[-24:]
    if not has_ledger and sum(a - b > NOISE_BYTES for a, b in pairwise(recent)) >= 2:
        seconds /= NOISY_DENSITY
    return max(1, int(min(steps, steps_to_full / 8))), min(max(seconds, least_s), seconds_left)


def spaced_for_cost(
    part: Recording, steps: int, seconds: float, checkpoint_s: float, seconds_left: float
) -> tuple[int, float]:
    """Where checkpoints are slow, as with much queued work, a program's end would otherwise never come."""
    if checkpoint_s <= COSTLY_S or not part.at:
        return steps, seconds
    step_s = min(part.second_half(Signal.STEP_NS)) / 1e9
    most = min(round(checkpoint_s / step_s), round(SPARSE_SHARE * part.length))
    return max(steps, most), max(seconds, min(checkpoint_s, seconds_left))


def _is_smooth(recording: Recording) -> bool:
    for signal, tolerance in _SMOOTHNESS.items():
        series = recording.series.get(signal)
        values = series.since(recording.length / 3)[-32:] if series else []
        if series and len(values) > 1:
            at, rise = series.at[-len(values) :], values[-1] - values[0]
            strays = (
                y - values[0] - rise * (x - at[0]) / (at[-1] - at[0]) for x, y in zip(at, values, strict=True)
            )
            if max(map(abs, strays)) > tolerance + abs(rise) / 50:
                return False
    return True


def thin(recording: Recording) -> None:
    """Keeps a long recording at a fixed size, by dropping the checkpoint that its neighbours crowd most."""
    at = recording.at
    if len(at) > MAX_SAMPLES:
        recording.remove(
            min(range(1, len(at) - 1), key=lambda i: (at[i + 1] - at[i - 1]) / (at[i] + at[-1] / 16))
        )
