"""One recorded run of a command or a server, which is sampled from outside as it goes."""

import time
from abc import abstractmethod

from ortdiff.measure.program.endings import own_output
from ortdiff.measure.program.load import Rounds
from ortdiff.measure.program.watched import Program
from ortdiff.measure.source import Checkpoint, Halted, Process
from ortdiff.results.facts import Facts, Unprobed
from ortdiff.results.recording import Axis, Recording, Stop
from ortdiff.results.signals import Sample, Signal
from ortdiff.system.sampler import activity_of, mapped_files, sample_tree, waited_ms

_POLL_S = 0.01
_START_UP_S = 0.5  # stands in for the first step, where nothing marks it
_SAMPLE_SHARE = 1 / 150  # of the time so far
_LONGEST_GAP_S = 5.0
_TEARDOWN_S = 0.2  # this close to a program's end, its memory says nothing of its loop


class OutsideProcess(Process):
    """What a command and a server share. They differ in when they are sampled."""

    def __init__(self, program: Program, why: Unprobed) -> None:
        self._program, self._why = program, why
        self._sampled_at = time.monotonic()
        self._activity, self._was_idle = activity_of([]), False

    @abstractmethod
    def _wait_for_position(self) -> float:
        """Returns the position on the axis, at the next moment that is fit for a sample."""

    def set_up(self) -> Sample:
        return {Signal.RSS: 0}

    def advance(self, so_far: Recording, seconds_left: float) -> Checkpoint:
        while True:
            position, sample = self._wait_for_position(), sample_tree(self.pids())
            if sample[Signal.RSS] and position > so_far.length:
                break
        del sample[Signal.RSS_CHILDREN]  # no process is measured apart from the others
        before, self._sampled_at = self._sampled_at, time.monotonic()
        if so_far.axis is not Axis.SECOND:
            step_s = (self._sampled_at - before) / (position - so_far.length)
            sample[Signal.STEP_NS] = max(1, round(1e9 * step_s))
        else:
            sample[Signal.WAITED_MS] = waited_ms(self.pids())
        # On any other axis, progress is itself a sign of work.
        if self._program.note_libraries() and so_far.axis is Axis.SECOND:
            earlier, self._activity = self._activity, activity_of(self.pids())
            self._was_idle = self._activity.is_idle_since(earlier)
        return Checkpoint(position, sample | mapped_files(self.pids()))

    def pids(self) -> list[int]:
        return self._program.pids()

    @property
    def facts(self) -> Facts:
        return Facts(
            announced_fallback=self._program.lines.fell_back, was_idle=self._was_idle, unprobed=self._why
        )

    @property
    def output(self) -> str:
        return own_output(self._program.child)


class CommandProcess(OutsideProcess):
    """With --count, each sample is taken just after a matching line, when the count is known to be true."""

    def __init__(self, program: Program, why: Unprobed, most_s: float | None) -> None:
        """`most_s` ends a run whose fixed number of iterations nothing counts."""
        super().__init__(program, why)
        self._due = program.began + (0 if program.counts_lines else _START_UP_S)
        self._most_s = most_s

    def _wait_for_position(self) -> float:
        program = self._program
        lines, counts, seen = program.lines, program.counts_lines, program.lines.count
        while True:
            program.child.wait(_POLL_S)
            if not program.watch():
                break
            run_s = (now := time.monotonic()) - program.began
            if self._most_s and run_s > self._most_s:
                break
            if now >= self._due and (lines.count != seen or not counts):
                self._due = now + min(run_s * _SAMPLE_SHARE, _LONGEST_GAP_S)
                return lines.count if counts else round(run_s, 3)
            seen = lines.count
        failure = program.failure_to_count()
        raise Halted(Stop.FAILURE if failure else Stop.TIME, failure)

    def advance(self, so_far: Recording, seconds_left: float) -> Checkpoint:
        """After the line of its last iteration, a fall is its teardown, and so its end is awaited."""
        checkpoint, program = super().advance(so_far, seconds_left), self._program
        command, last = program.target.command, program.limits.iterations
        is_last = last and program.counts_lines and checkpoint.position >= last
        has_fallen = so_far.at and checkpoint.sample[Signal.RSS] < so_far.values(Signal.RSS)[-1]
        if is_last and has_fallen and command and command.mentions("iterations"):
            return super().advance(so_far, seconds_left)
        return checkpoint

    def after_halt(self, recording: Recording) -> Recording:
        """Drops the last samples of a program that ended, since it was then freeing its memory."""
        if recording.stopped_by is Stop.ENDED and recording.at:
            last_s, by_time = recording.seconds[-1], recording.axis is Axis.SECOND
            recording.remove(-1)
            while by_time and recording.at and recording.seconds[-1] > last_s - _TEARDOWN_S:
                recording.remove(-1)
        return recording


class ServerProcess(OutsideProcess):
    """It is sampled after each round of load."""

    def __init__(self, program: Program, why: Unprobed, rounds: Rounds) -> None:
        super().__init__(program, why)
        self._rounds = rounds

    def _wait_for_position(self) -> float:
        rounds, has_ended = self._rounds, False
        rounds.wait_until_ready()
        while (is_in_time := self._program.watch()) and not has_ended:
            has_ended = rounds.go_on()
        if not (has_ended or is_in_time):
            raise Halted(Stop.TIME)
        return rounds.counted if self._program.counts_lines else rounds.finished
