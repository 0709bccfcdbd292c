"""From the description of one cell to the measured cell."""

import contextlib
import time
from dataclasses import dataclass, field

from msgspec.structs import asdict, replace

from ortdiff.builds.environments.packages import packages_of
from ortdiff.builds.recipe import BuildError
from ortdiff.measure.folder_state import folder_state
from ortdiff.measure.host import Host
from ortdiff.measure.measurement import take_measurement
from ortdiff.measure.missing_modules import with_missing_modules
from ortdiff.measure.program.source import ProgramSource
from ortdiff.measure.recorder import OnProgress
from ortdiff.model.build import Build
from ortdiff.model.cell import Cell
from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Checks, Library, Measurement
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.providers.model import Need
from ortdiff.providers.nvidia_versions import nvidia_versions
from ortdiff.providers.readiness import set_up
from ortdiff.verdict.judge import judge
from ortdiff.verdict.stop import Requirement


@dataclass(frozen=True)
class Measured:
    cell: Cell
    model_paths: list[str] = field(default_factory=list)  # for the machine it ran on; never saved


def measure_cell(spec: CellSpec, host: Host, required: Requirement, on_progress: OnProgress) -> Measured:
    """Whatever goes wrong with the build or the target comes back as the cell's verdict."""
    with contextlib.ExitStack() as stack:
        try:
            source = stack.enter_context(host.source_for(spec))
        except (BuildError, OSError) as error:
            fault = error if isinstance(error, BuildError) else BuildError(f"The install failed: {error}.")
            cell = failed_cell(
                spec, Failure(fault.verdict, str(fault), fault.output, conflicts=fault.conflicts)
            )
            return Measured(replace(cell, install_failed=fault.verdict is Verdict.ERROR))
        versions = _library_versions(source)
        began, habits = time.monotonic(), host.habits[spec.target.name]
        is_unknown = habits.writes_files is None and host.may_write_files(spec.target)
        before = folder_state(spec.target) if is_unknown else None
        measurement, found = take_measurement(source, required, on_progress, spec.exit_check)
        if is_unknown and (before is None or folder_state(spec.target) != before):
            habits.writes_files = True
        elif is_unknown and found.was_judged:
            habits.writes_files = False
        if found.verdict is Verdict.ERROR and spec.target.imports:
            measurement = with_missing_modules(measurement, source)
            found = judge(measurement.recordings, spec.limits, measurement.checks or Checks())
    cell, checks = _cell(spec, measurement, found), measurement.checks
    assert checks
    cell = replace(
        cell,
        build=replace(_build_in_use(cell.build, source, checks), **versions),
        variables=host.tuning_of(spec),
        placement=checks.placement,
        ineffective_settings=tuple(setting.name for setting in checks.ineffective_settings),
        exit_losses=checks.exit_losses,
        starts=host.starts.pop((spec.target.name, spec.id)),
        seconds=round(time.monotonic() - began, 2),
    )
    return Measured(cell, source.model_paths)


def failed_cell(spec: CellSpec, failure: Failure) -> Cell:
    """A cell whose target never started."""
    checks = Checks(failure=failure)
    return _cell(spec, Measurement(limits=spec.limits, checks=checks), judge((), spec.limits, checks))


def _cell(spec: CellSpec, measurement: Measurement, found: Finding) -> Cell:
    recipe = spec.recipe
    return Cell(
        id=spec.id,
        scenario=spec.target.name,
        version=recipe.version,
        label=recipe.label,
        provider=spec.provider.name,
        settings=spec.settings,
        build=Build(package=recipe.package, source=recipe.source, sha256=recipe.sha256),
        measurements=(measurement,),
        **asdict(found),
    )


def _library_versions(source: ProgramSource) -> dict[str, str]:
    environment, provider = source.environment, source.spec.provider
    if Need.NVIDIA_DRIVER not in provider.needs:
        return {}
    variables = environment.variables(set_up(provider, environment.contents.version).library_folders)
    return nvidia_versions(provider, environment.contents, variables, source.supervisor)


def _build_in_use(planned: Build, source: ProgramSource, checks: Checks) -> Build:
    environment, plugin = source.environment, source.spec.provider.plugin
    build = replace(planned, plugin=plugin and environment.installed(plugin))
    if checks.library is Library.BINDING and checks.library_name:  # the wheel's hash and commit do not apply
        return replace(build, package=checks.library_name, sha256=None)
    found = environment.contents
    packages, local_packages = packages_of(environment.python)
    return replace(
        build,
        commit=found.commit,
        sha256=environment.sha256,
        python=found.python or None,
        numpy=found.numpy or None,
        packages=packages,
        local_packages=local_packages,
    )
