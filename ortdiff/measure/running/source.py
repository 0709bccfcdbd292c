"""The source for a process that was already running."""

import contextlib
import time
from collections.abc import Iterator

from ortdiff.measure.running.tree import RunningTree
from ortdiff.measure.source import Checkpoint, Halted, Process, RunPlan, Source
from ortdiff.results.facts import Facts
from ortdiff.results.measurement import Device, Limits
from ortdiff.results.recording import Axis, Recording, Stop
from ortdiff.results.signals import Sample, Signal
from ortdiff.system.sampler import activity_of, waited_ms

_SHORTEST_GAP_S, _LONGEST_GAP_S = 0.1, 2.0
_GAP_SHARE = 1 / 150  # of the time so far
_IDLE_PERIOD_S = 2.0
_TEARDOWN_S = 1.0  # this close to a process's end, it may be freeing its memory


class RunningSource(Source):
    """Each recording lasts until a process of the tree ends or is replaced, so that none spans a restart."""

    axis = Axis.SECOND
    may_end_at_any_time = True

    def __init__(self, tree: RunningTree, limits: Limits) -> None:
        # The tree reads the GPU itself: the recorder counts only processes that started after it.
        super().__init__(limits, Device.UNMEASURED)
        self._tree = tree

    @contextlib.contextmanager
    def start(self, plan: RunPlan) -> Iterator[Process]:
        yield RunningProcess(self._tree)


class RunningProcess(Process):
    def __init__(self, tree: RunningTree) -> None:
        self._tree, self._began = tree, time.monotonic()
        self._activity = activity_of(tree.pids)
        self._busy_at_s = self._length_s = 0.0

    def set_up(self) -> Sample:
        return {Signal.RSS: 0}

    def advance(self, so_far: Recording, seconds_left: float) -> Checkpoint:
        time.sleep(max(_SHORTEST_GAP_S, min(so_far.length * _GAP_SHARE, _LONGEST_GAP_S, seconds_left)))
        if (sample := self._tree.sample()) is None:
            raise Halted(Stop.ENDED)
        self._length_s = round(time.monotonic() - self._began, 3)
        if time.monotonic() - self._activity.clock_s >= _IDLE_PERIOD_S:
            earlier, self._activity = self._activity, activity_of(self._tree.pids)
            self._busy_at_s = self._busy_at_s if self._activity.is_idle_since(earlier) else self._length_s
        return Checkpoint(self._length_s, sample | {Signal.WAITED_MS: waited_ms(self._tree.pids)})

    def after_halt(self, recording: Recording) -> Recording:
        while recording.stopped_by is Stop.ENDED and recording.length > max(0, self._length_s - _TEARDOWN_S):
            recording.remove(-1)
        return recording

    @property
    def facts(self) -> Facts:
        """Memory that stays level while nothing happens rules out no leak."""
        return Facts(was_idle=self._busy_at_s < 0.75 * self._length_s - _IDLE_PERIOD_S or not self._busy_at_s)
