"""Runs cells on this machine, several at a time."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import partial
from typing import Protocol, TypeVar

from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.measure.cell import Measured, measure_cell
from ortdiff.measure.host import Host, obstacle_to
from ortdiff.measure.recorder import Progress
from ortdiff.results.build import Origin
from ortdiff.targets.cells import CellSpec
from ortdiff.verdict.stop import Requirement

PARALLEL_INSTALLS = 4  # they mostly wait for the network
_WAKE_S = 0.5

T = TypeVar("T")
Job = tuple[CellSpec, Requirement]


class Pool(Protocol):
    def measure(self, jobs: Sequence[Job], on_done: Callable[[list[Measured]], None]) -> None:
        """`on_done` is called on this thread, with the cells that have ended since its last call."""

    def close(self) -> None: ...


class LocalPool:
    def __init__(
        self, host: Host, jobs: int, on_progress: Callable[[str, Progress], None], takes_turns: bool
    ) -> None:
        """With `takes_turns`, a program that may write files never runs beside itself."""
        self._takes_turns = takes_turns
        self._host = host
        self._environments = host.environments
        self._jobs = jobs
        self._on_progress = on_progress

    def close(self) -> None:
        self._host.close()

    def measure(self, jobs: Sequence[Job], on_done: Callable[[list[Measured]], None]) -> None:
        blocked = [obstacle_to(spec) is not None for spec, _ in jobs]
        if any(blocked):
            on_done([self._measure(*job) for job in itertools.compress(jobs, blocked)])
        jobs = [job for job, is_blocked in zip(jobs, blocked, strict=True) if not is_blocked]
        # Installing first keeps its load off the cells, whose step times are recorded.
        runnable = (spec.recipe for spec, _ in jobs)
        recipes = [recipe for recipe in dict.fromkeys(runnable) if recipe.source is not Origin.ENVIRONMENT]
        self._environments.announce_downloads(recipes)
        self._each([partial(self._install, recipe) for recipe in recipes], PARALLEL_INSTALLS, lambda _: None)
        while job := next((job for job in jobs if self._must_run_alone(job[0])), None):
            jobs.remove(job)
            self._each([partial(self._measure, *job)], 1, on_done)
        self._each([partial(self._measure, *job) for job in jobs], self._jobs, on_done)

    def _must_run_alone(self, spec: CellSpec) -> bool:
        command = spec.target.command
        has_a_copy = command and command.runs_in_a_copy
        return self._takes_turns and not has_a_copy and self._host.may_write_files(spec.target)

    def _each(
        self, tasks: Sequence[Callable[[], T]], at_once: int, on_done: Callable[[list[T]], None]
    ) -> None:
        with ThreadPoolExecutor(at_once) as executor:
            try:
                waiting = {executor.submit(task) for task in tasks}
                while waiting:
                    # With a limit, because on Windows Ctrl-C does not end a wait that has none.
                    done, waiting = wait(waiting, _WAKE_S, FIRST_COMPLETED)
                    if done:
                        on_done([future.result() for future in done])
            except BaseException:
                self._environments.supervisor.cancel()
                try:
                    executor.shutdown(cancel_futures=True)
                finally:  # at a second Ctrl-C, they get no more time to clean up
                    self._environments.supervisor.cancel()
                raise

    def _install(self, recipe: Recipe) -> None:
        with contextlib.suppress(BuildError, OSError), self._environments.provide(recipe):
            pass  # a failure is met again by each cell that needs the build, and reported there

    def _measure(self, spec: CellSpec, required: Requirement) -> Measured:
        return measure_cell(spec, self._host, required, partial(self._on_progress, spec.id))
