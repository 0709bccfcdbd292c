"""One thing that may grow in a recording, and the horizon against which it is judged."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from ortdiff.results.finding import Kind, Memory
from ortdiff.results.ledger import Use
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Axis, Recording
from ortdiff.results.signals import METERS, Meter, Signal, Unit
from ortdiff.verdict.trend import Shape, Trend

# By this many iterations, a cache of 5,000 entries that gains one every other step has levelled off.
FULL_RUN = 12_000
# Of the time limit, for slower steps. By default it outlasts a leak that starts at 10 s and comes every 5 s.
HORIZON_SHARE = 1 / 4
SHARP_LIMIT_BYTES = 128  # an iteration: what a gate asks for, and what uneven growth may leave unexplained


@dataclass(frozen=True, kw_only=True)
class Rise:
    trend: Trend
    meter: Meter = METERS[Signal.HEAP]
    kind: Kind = Kind.REACHABLE
    what: str | None = None  # in place of the meter's title
    memory: Memory | None = Memory.HEAP
    library: str | None = None
    package: str | None = None
    where: str | None = None
    held_by: str | None = None
    holder_package: str | None = None
    is_weighed: bool = False  # its holder's entries are known to take that much
    is_small: bool | None = None  # its blocks, if the ledger has them
    use: Use | None = None
    cap_bytes: int | None = None
    room_bytes: int | None = None
    remark: str | None = None  # a clause for the reason
    doubt: str | None = None  # a sentence, if it cannot be judged, and its shape does not say why

    @property
    def rate(self) -> float:
        return self.trend.rate

    @property
    def is_count(self) -> bool:
        return self.meter.unit is not Unit.BYTES

    @property
    def is_steady(self) -> bool:
        return self.trend.shape is Shape.STEADY

    @property
    def is_growing(self) -> bool:
        return self.trend.is_growing

    def is_named_by(self, texts: tuple[str, ...]) -> bool:
        names = (
            name.lower() for name in (self.package, self.library, self.held_by, self.holder_package) if name
        )
        return any(text.lower() in name for name in names for text in texts)

    def at(self, rate: float, shape: Shape | None = None, error: float = 0) -> Self:
        """A part of it."""
        margin = error + self.trend.margin * (rate / self.rate if 0 <= rate < self.rate else 1)
        return replace(
            self, trend=replace(self.trend, rate=rate, margin=margin, shape=shape or self.trend.shape)
        )


def is_full_run(recording: Recording) -> bool:
    """No length of time is known to outlast a cache, so a run on the time axis never is."""
    # Each worker has a cache of its own, which must at least have had one entry for each of its steps.
    needed = FULL_RUN * max(1, recording.worker_count / 2)
    return recording.axis is not Axis.SECOND and recording.length >= needed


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
