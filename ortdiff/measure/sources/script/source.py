"""The source for scripts."""

from collections.abc import Callable
from functools import cached_property

from ortdiff.measure.sources.base import RunPlan
from ortdiff.measure.sources.script.outline import Outline
from ortdiff.measure.sources.script.phases import FEWEST_ITERATIONS
from ortdiff.measure.sources.script.process import ScriptProcess
from ortdiff.measure.sources.worker.source import WorkerSource
from ortdiff.measure.sources.worker.worker import Worker
from ortdiff.model.recording import Recording, Role
from ortdiff.system.processes.launch import NO_FAST_BINS


class ScriptSource(WorkerSource):
    may_end_at_any_time = True
    has_workers = False  # then it is to be measured as a command
    _tunables = NO_FAST_BINS
    _main: Recording | None = None
    _latest: ScriptProcess

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self.spec.target.path)

    def _process(self, worker: Worker, plan: RunPlan) -> ScriptProcess:
        process = ScriptProcess(worker, plan, self._outline, self._main)
        if plan.role is Role.MAIN:
            self._latest = process
        return process

    def record_main(self, record: Callable[[bool], Recording]) -> Recording:
        self._main = main = record(False)
        state = self._latest.state
        left_to_others = bool(state and state.used_processes and (main.facts.runs or 0) < FEWEST_ITERATIONS)
        self.has_workers = self._latest.has_workers or (left_to_others and not main.failure)
        return main

    def measure_like(self, main: Recording) -> None:
        self._main = main
