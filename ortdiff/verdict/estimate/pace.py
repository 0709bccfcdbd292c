"""How fast the target ran, and what that makes of a threshold."""

from itertools import pairwise

from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Recording
from ortdiff.model.signals import Signal


def running_s(recording: Recording, limits: Limits) -> float:
    """The time without the checkpoints, which on a busy machine can take most of it."""
    steps = recording.series.get(Signal.STEP_NS)
    if steps is None:
        return recording.seconds[-1]
    paced_s = 1 / limits.rate_per_s if limits.rate_per_s else 0
    counts = (b - a for a, b in pairwise([0, *steps.at]))
    return sum(count * max(ns / 1e9, paced_s) for count, ns in zip(counts, steps.values, strict=True))


def iterations_per_second(recording: Recording, limits: Limits) -> float | None:
    """None unless an agent counted a command's iterations, whose rates are then given per second too."""
    seconds = running_s(recording, limits) if recording.facts.counts_runs and recording.at else 0
    return float(f"{recording.length / seconds:.4g}") if seconds else None


def threshold_of(recording: Recording, limits: Limits) -> float:
    """Along the recording's axis. For a command without --count, the user's figure is per second."""
    return limits.threshold_bytes and limits.threshold_bytes / (iterations_per_second(recording, limits) or 1)
