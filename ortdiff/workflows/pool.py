"""Runs cells on this machine, several at a time."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import TypeVar

from ortdiff.analysis.stopping import Demand
from ortdiff.builds.environments import Environments
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.measure.cell import Measured, measure_cell
from ortdiff.plan.cells import CellSpec
from ortdiff.providers import PROVIDERS
from ortdiff.results.model import Source
from ortdiff.workflows.observer import Observer

PARALLEL_INSTALLS = 4  # they mostly wait for the network

T = TypeVar("T")
Job = tuple[CellSpec, Demand]


class LocalPool:
    def __init__(self, environments: Environments, jobs: int, observer: Observer) -> None:
        self._environments = environments
        self._jobs = jobs
        self._observer = observer
        self._resources: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def measure(self, jobs: Sequence[Job], on_done: Callable[[Measured], None]) -> None:
        """`on_done` is called on this thread, as each cell ends."""
        # Installing first keeps its load off the cells, whose step times are recorded.
        runnable = (spec.recipe for spec, _ in jobs if not PROVIDERS[spec.provider].obstacle())
        recipes = [recipe for recipe in dict.fromkeys(runnable) if recipe.source is not Source.ENVIRONMENT]
        self._each([partial(self._install, recipe) for recipe in recipes], PARALLEL_INSTALLS, lambda _: None)
        self._each([partial(self._measure, *job) for job in jobs], self._jobs, on_done)

    def _each(self, tasks: Sequence[Callable[[], T]], at_once: int, on_done: Callable[[T], None]) -> None:
        with ThreadPoolExecutor(at_once) as executor:
            try:
                for future in as_completed([executor.submit(task) for task in tasks]):
                    on_done(future.result())
            except BaseException:
                self._environments.supervisor.cancel()
                executor.shutdown(cancel_futures=True)
                raise

    def _install(self, recipe: Recipe) -> None:
        with contextlib.suppress(BuildError, OSError), self._environments.provide(recipe):
            pass  # a failure is met again by each cell that needs the build, and reported there

    def _measure(self, spec: CellSpec, demand: Demand) -> Measured:
        with self._claim(PROVIDERS[spec.provider].resource):
            return measure_cell(spec, self._environments, demand, partial(self._observer.advanced, spec.id))

    @contextlib.contextmanager
    def _claim(self, resource: str | None) -> Iterator[None]:
        with self._resources[resource] if resource else contextlib.nullcontext():
            yield
