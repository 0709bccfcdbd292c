"""From the description of one cell to its traces and its verdict."""

import contextlib
import time
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import asdict, replace

from ortdiff.builds.environments.cache import Environment
from ortdiff.builds.recipe import BuildError
from ortdiff.errors import OrtdiffError
from ortdiff.measure.command_driver import CommandDriver
from ortdiff.measure.courses import take_traces
from ortdiff.measure.driver import WorkerDriver
from ortdiff.measure.effects import ineffective_settings
from ortdiff.measure.exit_check import losses_at_exit
from ortdiff.measure.link import Halted, raised
from ortdiff.measure.placement import FIRST_STEPS, check_placement
from ortdiff.measure.site import OnProgress, Site
from ortdiff.measure.vouching import vouch_for_command, vouch_for_provider
from ortdiff.model.build import Build
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.providers.model import CPU
from ortdiff.results.model import Cell, failed, format_settings
from ortdiff.storage import file_sha256
from ortdiff.verdict.cross_checks.exit_check import with_exit_losses
from ortdiff.verdict.judge import judge
from ortdiff.verdict.stop import Demand
from ortdiff.verdict.wording import add_clause


@dataclass(frozen=True)
class Measured:
    cell: Cell
    model_paths: list[str] = field(default_factory=list)  # for the machine it ran on; never saved


def blank_cell(spec: CellSpec) -> Cell:
    recipe = spec.recipe
    return Cell(
        id=spec.id,
        scenario=spec.target.name,
        version=recipe.version,
        label=recipe.label,
        provider=spec.provider.name,
        settings=spec.settings,
        build=Build(package=recipe.package, source=recipe.source, sha256=recipe.sha256),
        verdict=Verdict.ERROR,
    )


def measure_cell(spec: CellSpec, site: Site, demand: Demand, on_progress: OnProgress) -> Measured:
    """Whatever goes wrong with the build or the target comes back as the cell's verdict."""
    cell = blank_cell(spec)
    with contextlib.ExitStack() as stack:
        try:
            driver, environment = stack.enter_context(site.driving(spec, on_progress))
        except (BuildError, OSError) as error:
            fault = error if isinstance(error, BuildError) else BuildError(f"The install failed: {error}.")
            cell = failed(cell, Failure(fault.verdict, str(fault), fault.output))
            return Measured(replace(cell, install_failed=fault.verdict is Verdict.ERROR))
        began = time.monotonic()
        cell = replace(cell, build=_build(cell.build, environment, spec))
        if isinstance(driver, CommandDriver):
            cell = vouch_for_command(_judged(cell, driver, demand), driver, environment)
        else:
            cell = _in_worker(cell, driver, demand)
        if cell.verdict.is_evidence or cell.verdict is Verdict.INCONCLUSIVE:
            cell = _with_effects(cell, driver, environment)
            cell = _with_exit_check(cell, driver) if spec.exit_check else cell
    return Measured(
        replace(cell, seconds=round(time.monotonic() - began, 2)), driver.facts.get("model_paths", [])
    )


def _build(planned: Build, environment: Environment, spec: CellSpec) -> Build:
    found, plugin = environment.contents, spec.provider.plugin
    return replace(
        planned,
        commit=found.commit,
        sha256=environment.sha256,
        python=found.python or None,
        numpy=found.numpy or None,
        plugin=plugin and environment.installed(plugin),
    )


def _in_worker(cell: Cell, driver: WorkerDriver, demand: Demand) -> Cell:
    provider = driver.spec.provider
    if not provider.plugin and provider.ort_name not in driver.environment.contents.providers:
        return failed(cell, Failure(Verdict.UNAVAILABLE, f"This build has no {provider.ort_name}."))
    on_cpu = provider.ort_name == CPU
    if not on_cpu:
        placement, failure = check_placement(driver, FIRST_STEPS)
        cell = replace(cell, placement=placement)
        if failure:
            return failed(cell, failure)
    cell = _judged(cell, driver, demand)
    if not _is_unchanged(driver.spec):
        return failed(cell, Failure(Verdict.ERROR, "The scenario file changed while ortdiff was running."))
    if (
        driver.lasting_error
        and cell.verdict.rules_out_leak
        and (failure := raised(driver.lasting_error).failure)
    ):
        return failed(
            cell, replace(failure, reason=f"The script did no work, and caught its errors. {failure.reason}")
        )
    is_judged = cell.verdict.is_evidence or (cell.verdict is Verdict.INCONCLUSIVE and cell.iterations)
    return vouch_for_provider(cell, driver) if is_judged and not on_cpu else cell


def _judged(cell: Cell, driver: WorkerDriver | CommandDriver, demand: Demand) -> Cell:
    traces = take_traces(driver, demand)
    cell = replace(cell, traces=tuple(traces), **asdict(judge(traces, driver.spec.limits, driver.device)))
    return failed(cell, traces[0].failure) if traces[0].failure else cell


def _with_effects(cell: Cell, driver: WorkerDriver | CommandDriver, environment: Environment) -> Cell:
    causes = ineffective_settings(driver.spec, Path(environment.contents.library), driver.facts)
    for name, cause in causes.items():
        clause = f"{format_settings({name: cell.settings[name]})} did not take effect, as {cause}"
        cell = replace(cell, reason=add_clause(cell.reason, clause))
    return replace(cell, ineffective_settings=tuple(causes))


def _with_exit_check(cell: Cell, driver: WorkerDriver | CommandDriver) -> Cell:
    try:
        return with_exit_losses(cell, losses_at_exit(driver))
    except OrtdiffError as error:  # on a worker of a cluster, where nothing has looked for the sanitizer yet
        failure = Failure(Verdict.UNAVAILABLE, f"{error}.")
    except Halted as halted:
        failure = halted.failure or Failure(
            Verdict.TIMEOUT, "The exit check met a limit; lower --iterations."
        )
    if cell.verdict is Verdict.LEAK:
        return replace(cell, reason=add_clause(cell.reason, f"the exit check failed: {failure.reason[:-1]}"))
    return failed(cell, failure)


def _is_unchanged(spec: CellSpec) -> bool:
    """Cells of two different scenarios would make a false transition."""
    try:
        return file_sha256(Path(spec.target.path)) == spec.target.sha256
    except OSError:
        return False
