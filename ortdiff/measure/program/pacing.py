"""Lets a program that has agents in it run on to its next checkpoint."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from ortdiff.measure.program.endings import WATCH_S
from ortdiff.measure.program.hub import Hub
from ortdiff.measure.program.load import Rounds
from ortdiff.measure.program.watched import Program
from ortdiff.measure.source import Halted
from ortdiff.results.recording import Stop

_LEAST_STALL_S, _STALL_FACTOR = 10.0, 4  # the latter, of the longest wait for an iteration so far
_LOOK_S = 0.5  # between questions to agents that have not reached their checkpoint
_LEAST_GRACE_S, _MOST_GRACE_S = 0.02, 1.0  # for the other workers to end the iteration that they are in
_LONG_ROUND_S = 2.0  # checkpoints are then taken under load, or there would be too few
_FEWEST_ROUNDS = 20
_HANG_SHARE = 1 / 8  # of the run, without an iteration
_GRACE_S = 1.0  # for the iteration that is under way when time runs out
LATE_S = 10.0  # for an answer to a question that was asked as time ran out


class Stalled(Exception):
    """The program goes on, but has stopped calling ORT."""


class Pacer(ABC):
    """Any method may raise Halted."""

    def __init__(self, program: Program, hub: Hub) -> None:
        self._program, self._hub = program, hub
        self._progress = 0, time.monotonic()  # the iterations, and when they last rose
        self._longest_wait_s = 0.0
        self._looked_at = 0.0
        self.has_more_to_come: Callable[[], bool] = lambda: False  # though it has stopped calling ORT

    @abstractmethod
    def has_begun(self) -> bool:
        """Whether it has reached its first checkpoint, or made its first Run under load."""

    @abstractmethod
    def run(self, steps: int, seconds: float, cleans_up: bool) -> None:
        """Raises Stalled too."""

    @abstractmethod
    def counted(self) -> int:
        """The iterations that --count has marked."""

    def may_end(self, iterations: int) -> bool:
        return True

    @property
    def _deadline(self) -> float:
        return self._program.deadline + LATE_S

    def note_progress(self, is_busy: bool = False) -> None:
        now, (before, since) = time.monotonic(), self._progress
        if is_busy or self._hub.iterations > before:
            self._longest_wait_s = max(self._longest_wait_s, now - since if before else 0)
            self._progress = self._hub.iterations, now
        elif now - since > max(_LEAST_STALL_S, _STALL_FACTOR * self._longest_wait_s):
            if not self.has_more_to_come():
                raise Stalled
            self._progress = before, now

    def has_hung(self) -> bool:
        """Ask once it is overdue. A pause that began just before the time limit may be its own end."""
        began, limit = self._program.began, self._program.deadline
        return time.monotonic() < limit or limit - self._progress[1] > _HANG_SHARE * (limit - began)

    def _look(self, deadline: float) -> None:
        self._looked_at = time.monotonic()
        self.note_progress(self._hub.update(deadline))


class LoopPacer(Pacer):
    """The agents hold the program themselves, at one place in its loop."""

    def __init__(self, program: Program, hub: Hub) -> None:
        super().__init__(program, hub)
        self._before: dict[object, int] = {}  # each agent's iterations, at the checkpoint before
        self._slowest_s = 0.0  # the most that a checkpoint has come later than was asked

    def has_begun(self) -> bool:
        return any(peer.is_held for peer in self._hub.peers)

    def run(self, steps: int, seconds: float, cleans_up: bool) -> None:
        hub, began = self._hub, time.monotonic()
        busy = [peer for peer in hub.live if peer.iterations > self._before.get(peer, 0)]
        self._before = {peer: peer.iterations for peer in hub.live}
        share = math.ceil(steps / max(1, len(busy)))
        for peer in hub.live:
            peer.resume(share, math.ceil(1000 * seconds), cleans_up)
        self.wait_until_held(seconds)
        now = time.monotonic()
        self._slowest_s = max(self._slowest_s, now - began - seconds)
        until = now + min(max(now - began, _LEAST_GRACE_S), _MOST_GRACE_S)
        while (
            not all(peer.is_held or peer.is_gone for peer in busy) and (left := until - time.monotonic()) > 0
        ):
            hub.wait(left)

    def wait_until_held(self, seconds: float) -> None:
        """Which is due in that time. A program stops in time by itself, so one that does not is stuck."""
        program, self._looked_at = self._program, time.monotonic()
        deadline = program.deadline + _GRACE_S + 3 * self._slowest_s
        deadline = min(deadline, self._looked_at + seconds + (program.limits.stall_s or math.inf))
        while not self.has_begun():
            self._hub.wait(WATCH_S)
            program.watch()
            if time.monotonic() > deadline and not self.has_begun():
                raise Halted(Stop.TIME)
            if time.monotonic() > self._looked_at + _LOOK_S:
                self._look(deadline)

    def counted(self) -> int:
        return self._program.lines.count


class LoadPacer(Pacer):
    """A server is at rest between two rounds of load."""

    def __init__(self, program: Program, hub: Hub, rounds: Rounds) -> None:
        super().__init__(program, hub)
        self._rounds = rounds
        self._runs_when_ready: int | None = None
        self._is_under_load = False

    def has_begun(self) -> bool:
        rounds, hub = self._rounds, self._hub
        self._is_under_load = rounds.seconds_in_this_one > _LONG_ROUND_S
        if not rounds.is_ready or (rounds.seconds_in_this_one and not self._is_under_load):
            return False
        hub.update(self._deadline)
        runs = sum(peer.seen.runs for peer in hub.peers)
        if self._runs_when_ready is None:
            self._runs_when_ready = runs
        return runs > self._runs_when_ready

    def run(self, steps: int, seconds: float, cleans_up: bool) -> None:
        hub, rounds = self._hub, self._rounds
        due_at, due_s = hub.iterations + steps, time.monotonic() + seconds
        for peer in hub.live:
            peer.resume()
        rounds.wait_until_ready()
        while True:
            has_ended = rounds.go_on()
            if not self._program.watch():
                raise Halted(Stop.TIME)
            # A worker that is recycled may live for less than a round.
            self._is_under_load |= any(peer.is_gone and peer.iterations for peer in hub.peers)
            if has_ended or self._is_under_load:
                self._look(self._deadline)
                is_due = hub.iterations >= due_at or time.monotonic() >= due_s
                if is_due and hub.iterations > due_at - steps:
                    return

    def counted(self) -> int:
        return self._rounds.counted

    def may_end(self, iterations: int) -> bool:
        """Each round is one sample at most, however many Runs it makes."""
        return self._is_under_load or self._rounds.finished >= min(iterations, _FEWEST_ROUNDS)
