"""The rule: the verdict on what grows in one recording. docs/method.md has its table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ortdiff.results.finding import Kind
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Axis, Recording, Stop
from ortdiff.results.signals import METERS, Meter, Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.footprint import risen_bytes
from ortdiff.verdict.rise import SHARP_LIMIT_BYTES, Rise, is_full_run, threshold_of
from ortdiff.verdict.series import has_own_heap
from ortdiff.verdict.survey import survey
from ortdiff.verdict.trend import FEWEST_RISES, Shape

FEWEST_STEPS = 12  # in fewer, warm-up cannot be told from growth
# For a target that ends by itself, at a length that nobody chose for measuring.
FEWEST_STEPS_TO_END, _FEWEST_SECONDS = 64, 5
_STEPS_TO_CLEAR, _SECONDS_TO_CLEAR = 900, 20  # from outside
BOUNDED_BYTES = 3.8 * MIB  # "about 4 MiB": 4 MB counts
RETAINED_BYTES = 16 * MIB


class Row(Enum):
    """The rows of the table, in order. A run that is not valid never gets here."""

    TOO_SHORT = auto()
    LEAK = auto()
    IN_DOUBT = auto()
    RAN_OUT = auto()  # of something that no series showed
    RETAINED = auto()
    BOUNDED = auto()
    CLEAN = auto()

    @property
    def verdict(self) -> Verdict:
        return Verdict.__members__.get(self.name, Verdict.INCONCLUSIVE)


@dataclass(frozen=True)
class Evidence:
    recording: Recording
    limits: Limits
    rises: Sequence[Rise]
    gap: str | None = None  # why a check that could show a leak has no answer
    retained: str | None = None  # what a trim or a collection gives back
    is_gpu: bool = False

    @property
    def has_run_out(self) -> bool:
        return self.recording.stopped_by is Stop.GPU_MEMORY if self.is_gpu else self.recording.has_run_out

    @property
    def counted(self) -> list[Rise]:
        ignore = self.limits.ignore
        return [rise for rise in self.rises if rise.kind is not Kind.CAPPED and not rise.is_named_by(ignore)]

    @property
    def capped(self) -> list[Rise]:
        return [rise for rise in self.rises if rise.kind is Kind.CAPPED and rise.is_growing]

    @property
    def threshold(self) -> float:
        return threshold_of(self.recording, self.limits)

    @property
    def leaks(self) -> list[Rise]:
        """The largest first. In a few steps, what is reachable may be any warm-up, unless it is much."""
        steady = [rise for rise in self.counted if rise.is_steady]
        if self.recording.stopped_by is Stop.ENDED and self.recording.length < FEWEST_STEPS_TO_END:
            losing = {rise.where for rise in steady if rise.kind is Kind.LOST} - {None}
            steady = [
                rise
                for rise in steady
                if rise.kind is not Kind.REACHABLE
                or rise.trend.rise >= MIB
                or rise.held_by
                or rise.where in losing  # stale pointers reach the rest of its blocks
                or self.recording.axis is Axis.SECOND
            ]
        is_allowed = sum(rise.rate for rise in steady if not rise.is_count) <= self.threshold
        return sorted(
            (rise for rise in steady if rise.is_count or not is_allowed), key=lambda rise: -rise.rate
        )

    @property
    def doubts(self) -> list[Rise]:
        """What is no leak yet, and may turn out to be one."""
        return sorted(filter(self._is_in_doubt, self.counted), key=lambda rise: -rise.rate)

    def _is_in_doubt(self, rise: Rise) -> bool:
        shape, is_exact = rise.trend.shape, rise.is_count or rise.kind is Kind.LOST
        if not rise.is_count and rise.trend.limit <= self.threshold:
            return False
        if rise.doubt or shape in (Shape.STEADY, Shape.BEGINNING):
            return True
        is_coarse = rise.trend.limit > SHARP_LIMIT_BYTES
        if shape is Shape.RISING:
            return is_exact or is_coarse or rise.trend.rises >= FEWEST_RISES
        is_long = is_full_run(self.recording) or (
            self.recording.axis is Axis.SECOND and self.recording.length >= _SECONDS_TO_CLEAR
        )
        return is_coarse and (shape is Shape.FALLING or (shape is Shape.NOISY and not is_long))

    def limit(self, of_rss: bool = False) -> float | None:
        """The heaps' sharper limit speaks for RSS, unless they are only a part of the memory."""
        sizes = [rise for rise in self.counted if not rise.is_count]
        rss = max((rise.trend.limit for rise in sizes if rise.meter.signal == Signal.RSS), default=None)
        recording = self.recording
        is_partial = Signal.HEAP not in recording.series or all(
            recording.second_half(Signal.RSS_CHILDREN) or [0]
        )
        heaps = sum(rise.trend.limit for rise in sizes if rise.meter.signal != Signal.RSS)
        if not sizes and Signal.HEAP not in recording.series:
            return None
        one_block = 64 / recording.length
        return (
            math.ceil(10 * max(heaps + (rss or 0) * (of_rss or is_partial), one_block, self.threshold)) / 10
        )

    @property
    def risen(self) -> tuple[int, Meter]:
        """The most that a size has risen since the first step, and stayed. The heap speaks before RSS."""
        meters = [rise.meter for rise in self.rises if not rise.is_count]
        if has_own_heap(self.recording):  # whose RSS moves with its compiler and its garbage
            meters = [each for each in meters if each.signal != Signal.RSS]
        meters = list(dict.fromkeys(meters if self.is_gpu else [METERS[Signal.HEAP], *meters]))
        sizes = [(risen_bytes(self.recording, meter.signal), meter) for meter in meters]
        # A trim leaves the top of each thread's heap in RSS, and that of the agent's own thread is a few MiB.
        freed = min(max(0, risen_bytes(self.recording, Signal.HEAP_FREE)), RETAINED_BYTES)
        sizes = [each for each in sizes if each[1].signal != Signal.RSS or each[0] - freed >= BOUNDED_BYTES]
        return max(sizes, key=lambda pair: min(pair[0], BOUNDED_BYTES), default=(0, METERS[Signal.HEAP]))

    @property
    def is_too_short(self) -> bool:
        recording, length = self.recording, self.recording.length
        if not self.rises:
            return True
        if recording.axis is Axis.SECOND:
            return recording.stopped_by is Stop.ENDED and length < _FEWEST_SECONDS
        if recording.is_whole_loop:
            return length < FEWEST_STEPS_TO_END and not self.leaks and bool(self.doubts)
        if recording.stopped_by is Stop.ENDED:
            is_long = self.leaks or length >= _STEPS_TO_CLEAR or recording.seconds[-1] >= _SECONDS_TO_CLEAR
            return length < FEWEST_STEPS_TO_END or not is_long
        return length < FEWEST_STEPS and not ((self.has_run_out or recording.has_run_out) and self.leaks)

    @property
    def row(self) -> Row:
        # What --threshold or --ignore lets pass has not levelled off.
        is_excused = any(rise.is_steady and rise.kind is not Kind.CAPPED for rise in self.rises)
        rows = (
            (Row.TOO_SHORT, self.is_too_short),
            (Row.LEAK, self.leaks),
            (Row.IN_DOUBT, self.doubts or self.gap),
            (Row.RAN_OUT, self.has_run_out),
            (Row.RETAINED, self.retained),
            (
                Row.BOUNDED,
                (self.risen[0] >= BOUNDED_BYTES and not is_excused)
                or any(rise.held_by or (rise.room_bytes or 0) >= BOUNDED_BYTES for rise in self.capped),
            ),
        )
        return next((row for row, fits in rows if fits), Row.CLEAN)


def host_evidence(recording: Recording, limits: Limits) -> Evidence:
    return Evidence(recording, limits, survey(recording, limits))
