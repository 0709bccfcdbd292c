"""One recorded run of a command, which is sampled from outside as it goes."""

import re
import time
from abc import abstractmethod

from ortdiff.measure.sources.base import Checkpoint, Halted, Process
from ortdiff.measure.sources.command.output import OutputWatcher
from ortdiff.measure.sources.endings import WATCH_S, check_limits, unexpected_end
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Axis, Facts, Recording, Stop
from ortdiff.model.signals import Sample, Signal
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.system.processes.supervisor import Child
from ortdiff.system.sampler import activity_of, mappings_of, sample_tree

_POLL_S = 0.01
_START_UP_S = 0.5  # stands in for the first step, where nothing marks it
_SAMPLE_SHARE = 1 / 150  # of the time so far
_LONGEST_GAP_S = 5.0
_TEARDOWN_S = 0.2  # this close to a program's end, its memory says nothing of its loop
_LIBRARY = re.compile(r"\.(so|dll|pyd|node)(\.[\d.]+)?$")


class OutsideProcess(Process):
    """What a command and a server share. They differ in when they are sampled."""

    def __init__(self, child: Child, lines: OutputWatcher, limits: Limits, deadline: float) -> None:
        self._child, self._lines, self._limits, self._deadline = child, lines, limits, deadline
        self._began = self._sampled_at = time.monotonic()
        self._checkpoints = 0
        self._activity, self._was_idle = activity_of([]), False
        self.libraries: set[str] | None = None  # the paths of those that it loaded, if the platform can tell

    @abstractmethod
    def _wait_for_position(self) -> float:
        """Returns the position on the axis, at the next moment that is fit for a sample."""

    def set_up(self) -> Sample:
        return {Signal.RSS: 0}

    def advance(self, so_far: Recording, seconds_left: float) -> Checkpoint:
        while True:
            position, sample = self._wait_for_position(), self._sample()
            if sample[Signal.RSS] and position > so_far.length:
                break
        before, self._sampled_at = self._sampled_at, time.monotonic()
        if so_far.axis is not Axis.SECOND:
            sample[Signal.STEP_NS] = max(
                1, round(1e9 * (self._sampled_at - before) / (position - so_far.length))
            )
        self._checkpoints += 1
        if self._checkpoints.bit_count() == 1:  # at each power of two, since listing mappings is slow
            self._inspect(so_far.axis)
        return Checkpoint(position, sample)

    def _inspect(self, axis: Axis) -> None:
        if mapped := mappings_of(self.pids()):
            self.libraries = (self.libraries or set()) | set(filter(_LIBRARY.search, mapped))
        if axis is Axis.SECOND:  # on any other axis, progress is itself a sign of work
            before, self._activity = self._activity, activity_of(self.pids())
            self._was_idle = self._activity.is_idle_since(before)

    def _sample(self) -> Sample:
        sample = sample_tree(self.pids(), None)
        del sample[
            Signal.RSS_CHILDREN
        ]  # a command has no main process that the others are measured apart from
        return sample

    def pids(self) -> list[int]:
        return self._child.tree.pids(None)

    @property
    def facts(self) -> Facts:
        return Facts(announced_fallback=self._lines.fell_back, was_idle=self._was_idle)

    @property
    def output(self) -> str:
        return self._child.output


class CommandProcess(OutsideProcess):
    """With --count, each sample is taken just after a matching line, when the count is known to be true."""

    def __init__(
        self, child: Child, lines: OutputWatcher, limits: Limits, deadline: float, counts: bool
    ) -> None:
        super().__init__(child, lines, limits, deadline)
        self._counts = counts
        self._due = self._began + (0 if counts else _START_UP_S)
        self._watched_at = self._began

    def _wait_for_position(self) -> float:
        lines, seen = self._lines, self._lines.count
        while (now := time.monotonic()) < self._deadline:
            if (status := self._child.wait(_POLL_S)) is not None:
                raise Halted(Stop.ENDED) if status == 0 else unexpected_end(self._child)
            if now >= self._due and (lines.count != seen or not self._counts):
                self._due = now + min((now - self._began) * _SAMPLE_SHARE, _LONGEST_GAP_S)
                return lines.count if self._counts else round(now - self._began, 3)
            if now >= self._watched_at + WATCH_S:
                self._watched_at = now
                check_limits(self._sample(), self._limits)
            seen = lines.count
        if self._counts and lines.is_stalled(self._deadline - self._began):
            last = f"after iteration {lines.count:,}" if lines.count else "at all"
            reason = f"No line matched --count {last}; the program hangs, or does not flush its output."
            raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason, self._child.output or None))
        raise Halted(Stop.TIME)

    def after_halt(self, recording: Recording) -> Recording:
        """Drops the last samples of a program that ended, since it was then freeing its memory."""
        if recording.stopped_by is Stop.ENDED and recording.at:
            last_s = recording.seconds[-1]
            recording.remove(-1)
            while not self._counts and recording.at and recording.seconds[-1] > last_s - _TEARDOWN_S:
                recording.remove(-1)
        return recording
