"""The machine that measures: what it keeps from cell to cell, and the source for one cell on it."""

import contextlib
import dataclasses
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from ortdiff.builds.cuda_sim import provide_simulator
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.providers.model import Need
from ortdiff.builds.providers.readiness import Obstacle, find_obstacle, set_up
from ortdiff.builds.recipe import BuildError
from ortdiff.measure.program.engines import EngineCache
from ortdiff.measure.program.source import UNMODELLED, ProgramSource
from ortdiff.measure.program.starter import Habits, Starter
from ortdiff.results.build import Machine
from ortdiff.results.measurement import Device
from ortdiff.results.verdict import Verdict
from ortdiff.settings.apply import check_against_provider, variables_of
from ortdiff.system.gpu.driver import describe_gpus
from ortdiff.system.gpu.reservation import reserve
from ortdiff.system.machine import describe_machine
from ortdiff.system.processes.launch import tuning_among
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.launch.tools import missing_toolchain
from ortdiff.targets.launch.workspace import Workspaces
from ortdiff.targets.target import Kind, Target


def this_machine() -> Machine:
    return replace(describe_machine(), gpu=describe_gpus())


def obstacle_to(spec: CellSpec) -> Obstacle | None:
    return None if spec.force else find_obstacle(spec.provider, spec.recipe) or missing_toolchain(spec)


class Host:
    def __init__(self, environments: Environments, inherited: Mapping[str, str] = os.environ) -> None:
        """`inherited` holds the environment variables that cells start from."""
        self.environments, self._inherited = environments, inherited
        self.supervisor = environments.supervisor
        self.starts: Counter[tuple[str, str]] = Counter()  # by target and cell, that no cell has counted
        self.habits: defaultdict[str, Habits] = defaultdict(Habits)
        self._workspaces = Workspaces(self.supervisor)

    def close(self) -> None:
        self._workspaces.close()

    def may_write_files(self, target: Target) -> bool:
        is_ours = target.is_builtin or target.kind is Kind.MODEL
        return not is_ours and self.habits[target.name].writes_files is not False

    def tuning_of(self, spec: CellSpec) -> dict[str, str]:
        """The user's variables that steer the cell's allocator or threads, with those of its settings."""
        return tuning_among({**self._inherited, **variables_of(spec.settings)})

    @contextlib.contextmanager
    def source_for(self, spec: CellSpec) -> Iterator[ProgramSource]:
        """Holds the build and the device for the block. Raises BuildError, or OSError from an install."""
        if obstacle := obstacle_to(spec):
            raise BuildError(obstacle.reason, Verdict.UNAVAILABLE)
        variables = variables_of(spec.settings)
        check_against_provider(spec.settings, spec.provider)
        with self.environments.provide(spec.recipe) as provided, contextlib.ExitStack() as cleanup:
            environment = dataclasses.replace(provided, inherited=self._inherited)
            setup = set_up(spec.provider, environment.contents.version)
            device = Device.UNMEASURED if spec.host_only and setup.device is not Device.HOST else setup.device
            starter = Starter(self.supervisor, spec.target, spec.limits, self.habits[spec.target.name])
            cleanup.callback(lambda: self.starts.update({(spec.target.name, spec.id): starter.count}))
            workspace = self._workspaces.provide(spec, environment, setup)
            if spec.provider.is_simulated:
                folder = str(provide_simulator(environment.contents, self.supervisor))
                listed = filter(None, [folder, workspace.variables.get("LD_LIBRARY_PATH")])
                calls = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="ortdiff-")).name
                variables |= {"LD_LIBRARY_PATH": os.pathsep.join(listed), UNMODELLED: calls}
            workspace = dataclasses.replace(workspace, variables=workspace.variables | variables)
            builds_engines = Need.TENSORRT in spec.provider.needs and not spec.target.command
            engines = cleanup.enter_context(contextlib.closing(EngineCache())) if builds_engines else None
            source = ProgramSource(starter, environment, spec, device, workspace, engines)
            with reserve(setup.device, self.supervisor.check):
                yield source
