"""The source for scenarios and models."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ortdiff.agents.protocol import Agent
from ortdiff.builds.environments.cache import Environment
from ortdiff.measure.sources.base import Process, RunPlan
from ortdiff.measure.sources.cell_source import CellSource
from ortdiff.measure.sources.sanitizer import lost_in, sanitizer_log
from ortdiff.measure.sources.worker.allocations import trace_growth
from ortdiff.measure.sources.worker.connection import connect
from ortdiff.measure.sources.worker.engines import BUILD_S, EngineCache
from ortdiff.measure.sources.worker.placement import FIRST_STEPS, with_placement
from ortdiff.measure.sources.worker.process import WorkerProcess
from ortdiff.measure.sources.worker.worker import Worker
from ortdiff.measure.starter import Starter
from ortdiff.model.advice import Explanation
from ortdiff.model.cell import Cell
from ortdiff.model.finding import Finding, Memory
from ortdiff.model.measurement import Checks, Device, Loss
from ortdiff.model.recording import Capability, Role
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.target import Kind
from ortdiff.providers.table import CUDA
from ortdiff.settings.effect import Observed
from ortdiff.storage import file_sha256
from ortdiff.system.processes.launch import NO_THREAD_CACHE


class WorkerSource(CellSource):
    _tunables = NO_THREAD_CACHE

    def __init__(
        self,
        starter: Starter,
        environment: Environment,
        spec: CellSpec,
        device: Device,
        variables: dict[str, str],
        engines: EngineCache | None = None,
    ) -> None:
        super().__init__(starter, environment, spec, device)
        has_gpu_arena = CUDA in (spec.provider.ort_name, *spec.provider.then)
        self.capabilities = frozenset(Capability) - (set() if has_gpu_arena else {Capability.SET_GPU_ARENA})
        self._variables, self._engines = variables, engines
        self._last_new_model_at = 0

    @contextlib.contextmanager
    def _worker(self, role: Role = Role.MAIN, variables: Mapping[str, str] | None = None) -> Iterator[Worker]:
        with contextlib.ExitStack() as stack:
            cache = stack.enter_context(self._engines.copied()) if self._engines else {}
            yield stack.enter_context(self._start_worker(self.spec, role, {**cache, **(variables or {})}))

    @contextlib.contextmanager
    def _start_worker(self, spec: CellSpec, role: Role, variables: dict[str, str]) -> Iterator[Worker]:
        env, environment = self._variables | variables, self.environment
        with connect(self.starter, environment.python, env, spec.target, spec.limits) as connection:
            yield Worker(connection, spec, environment.contents.version, role)

    @contextlib.contextmanager
    def start(self, plan: RunPlan) -> Iterator[Process]:
        with self._worker(plan.role, self._variables_for(plan)) as worker:
            yield (process := self._process(worker, plan))
        if plan.role is Role.MAIN:
            seen = worker.connection.seen
            self.observed = Observed(seen.allocator, seen.sessions, tuple(seen.overridden), seen.lacked_arena)
            self.model_paths, self._last_new_model_at = seen.model_paths, process.last_new_model_at

    def _process(self, worker: Worker, plan: RunPlan) -> WorkerProcess:
        return WorkerProcess(worker, plan)

    def _variables_for(self, plan: RunPlan) -> dict[str, str]:
        if plan.as_in_production:
            return _users_allocator()
        if plan.role is Role.UNTOUCHED:
            return {}
        return {
            name: ":".join(filter(None, [self._variables.get(name), v])) for name, v in self._tunables.items()
        }

    def check_before(self) -> Checks:
        checks, provider = super().check_before(), self.spec.provider
        if not provider.plugin and provider.ort_name not in self.environment.contents.providers:
            return replace(
                checks, failure=Failure(Verdict.UNAVAILABLE, f"This build has no {provider.ort_name}.")
            )
        if self._engines:
            return self._build_engines(checks, self._engines)
        # Only after its main run is it known whether a script ends, and so should be left to.
        is_due = checks.provider and self.spec.target.kind is not Kind.SCRIPT
        return with_placement(checks, self._worker(), FIRST_STEPS) if is_due else checks

    def _build_engines(self, checks: Checks, engines: EngineCache) -> Checks:
        """The process that checks the placement builds them, and is given the time that it takes."""
        limits = replace(self.limits, timeout_s=self.limits.timeout_s + BUILD_S, stall_s=None)
        worker = self._start_worker(replace(self.spec, limits=limits), Role.MAIN, engines.to_fill())
        checks = with_placement(checks, worker, FIRST_STEPS)
        if not (checks.placement and checks.placement.nodes_on_provider):
            engines.clear()
        return checks

    def check_after(self, checks: Checks, so_far: Finding) -> Checks:
        if not self._target_is_unchanged():  # cells of two different scenarios would make a false transition
            reason = "The scenario file changed while ortdiff was running."
            return replace(checks, failure=Failure(Verdict.ERROR, reason))
        is_due = checks.placement is None or self._last_new_model_at > FIRST_STEPS
        if checks.provider and so_far.was_judged and is_due:
            return with_placement(checks, self._worker(), self._last_new_model_at + FIRST_STEPS)
        return checks

    def _target_is_unchanged(self) -> bool:
        try:
            return file_sha256(Path(self.spec.target.path)) == self.spec.target.sha256
        except OSError:
            return False

    def lost_at_exit(self, iterations: int) -> Loss:
        """Net of what Python and the imports have lost before the target starts."""
        deadline = time.monotonic() + self.limits.timeout_s
        with sanitizer_log() as log, self._worker(variables=log.variables) as worker:
            worker.load(deadline)
            worker.connection.call(deadline, Agent.check_for_losses)
            bytes_before, blocks_before = lost_in(log.take())
            worker.set_up(deadline)
            done = worker.advance(deadline, iterations, self.limits.timeout_s / 2).iterations
            worker.connection.call(deadline, Agent.tear_down)
            worker.connection.call(deadline, Agent.check_for_losses)
            size, blocks = lost_in(log.take())
        return Loss(done, max(0, size - bytes_before), max(0, blocks - blocks_before))

    def explain(self, cell: Cell) -> Explanation:
        self.measure_like(cell.recordings[0])
        return trace_growth(self._worker(Role.ARENA_OFF if cell.memory is Memory.ARENA else Role.MAIN), cell)

    def sample_outputs(self) -> list[Any]:
        import numpy

        deadline = time.monotonic() + self.limits.timeout_s
        with (
            tempfile.TemporaryDirectory(prefix="ortdiff-") as folder,
            self._worker(variables=_users_allocator()) as worker,
        ):
            path = os.path.join(folder, "outputs.npz")
            worker.load(deadline)
            worker.set_up(deadline)
            worker.connection.call(deadline, Agent.save_outputs, path)
            with numpy.load(path) as saved:
                return list(saved.values())


def _users_allocator() -> dict[str, str]:
    return {"PYTHONMALLOC": os.environ.get("PYTHONMALLOC", "default")}
