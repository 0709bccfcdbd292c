"""What a machine keeps from cell to cell, and the driver for one cell on it."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ortdiff.builds.environments.cache import Environment, Environments
from ortdiff.builds.recipe import BuildError
from ortdiff.measure.command_driver import CommandDriver
from ortdiff.measure.driver import WorkerDriver
from ortdiff.measure.effects import variables_of
from ortdiff.measure.workspace import Workspaces
from ortdiff.model.verdict import Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.providers.readiness import Obstacle, find_obstacle, set_up
from ortdiff.results.model import Device, Machine
from ortdiff.results.trace import Role
from ortdiff.system.gpu.driver import describe_gpus
from ortdiff.system.gpu.reservation import reserve
from ortdiff.system.machine import describe_machine

OnProgress = Callable[[Role, int], None]


def this_machine() -> Machine:
    return replace(describe_machine(), gpu=describe_gpus())


def obstacle_to(spec: CellSpec) -> Obstacle | None:
    return None if spec.force else find_obstacle(spec.provider, spec.recipe)


class Site:
    def __init__(self, environments: Environments) -> None:
        self.environments = environments
        self.supervisor = environments.supervisor
        self._workspaces = Workspaces(self.supervisor)

    def close(self) -> None:
        self._workspaces.close()

    @contextlib.contextmanager
    def driving(
        self, spec: CellSpec, on_progress: OnProgress = lambda role, iterations: None
    ) -> Iterator[tuple[WorkerDriver | CommandDriver, Environment]]:
        """Holds the build and the device. Raises BuildError, or OSError from an install."""
        if obstacle := obstacle_to(spec):
            raise BuildError(obstacle.reason, Verdict.UNAVAILABLE)
        variables = variables_of(spec.settings)
        with self.environments.provide(spec.recipe) as environment:
            setup = set_up(spec.provider, environment.contents.version)
            claimed, supervisor = setup.device, self.supervisor
            device = Device.UNMEASURED if spec.host_only and claimed is Device.NVIDIA else claimed
            driver: WorkerDriver | CommandDriver
            if command := spec.target.command:
                place = self._workspaces.provide(spec, environment, setup)
                place = dataclasses.replace(place, variables=place.variables | variables)
                driver = CommandDriver(supervisor, place, spec, command, device, on_progress)
            else:
                variables = environment.variables(setup.library_folders) | setup.variables | variables
                driver = WorkerDriver(supervisor, environment, spec, variables, device, on_progress)
            with reserve(claimed, supervisor.check):
                yield driver, environment
