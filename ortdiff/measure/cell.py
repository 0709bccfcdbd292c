"""From the description of one cell to its traces and its verdict."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import asdict, replace

from ortdiff.analysis.reasons import add_clause
from ortdiff.analysis.stopping import Demand
from ortdiff.analysis.verdict import judge
from ortdiff.builds.environments import Environment, Environments
from ortdiff.builds.recipe import BuildError
from ortdiff.gpu.claims import claim
from ortdiff.measure.courses import take_traces
from ortdiff.measure.driver import ScenarioDriver
from ortdiff.measure.placement import FIRST_STEPS, check_placement
from ortdiff.plan.cells import CellSpec
from ortdiff.providers.model import CPU
from ortdiff.providers.readiness import Obstacle, find_obstacle, set_up
from ortdiff.results.model import Build, Cell, Device, Placement, without_figures
from ortdiff.results.trace import Failure, Role, Verdict
from ortdiff.storage import file_sha256


@dataclass(frozen=True)
class Measured:
    cell: Cell
    model_paths: list[str] = field(default_factory=list)  # for the machine it ran on; never saved


def obstacle_to(spec: CellSpec) -> Obstacle | None:
    return None if spec.force else find_obstacle(spec.provider, spec.recipe)


def measure_cell(
    spec: CellSpec, environments: Environments, demand: Demand, on_progress: Callable[[Role, int], None]
) -> Measured:
    """Whatever goes wrong with the build or the scenario comes back as the cell's verdict."""
    recipe = spec.recipe
    blank = Cell(
        id=spec.id,
        scenario=spec.target.name,
        version=recipe.version,
        label=recipe.label,
        provider=spec.provider.name,
        settings=spec.settings,
        build=Build(package=recipe.package, source=recipe.source, sha256=recipe.sha256),
        verdict=Verdict.ERROR,
    )
    if obstacle := obstacle_to(spec):
        return Measured(_failed(blank, Failure(Verdict.UNAVAILABLE, obstacle.reason)))
    with contextlib.ExitStack() as stack:
        try:
            environment = stack.enter_context(environments.provide(recipe))
        except (BuildError, OSError) as error:
            fault = error if isinstance(error, BuildError) else BuildError(f"The install failed: {error}.")
            cell = _failed(blank, Failure(fault.verdict, str(fault), fault.output))
            return Measured(replace(cell, install_failed=fault.verdict is Verdict.ERROR))
        setup = set_up(spec.provider, environment.contents.version)
        stack.enter_context(claim(setup.device, environments.supervisor.check))
        if spec.host_only and setup.device is Device.NVIDIA:
            setup = dataclasses.replace(setup, device=Device.UNMEASURED)
        began = time.monotonic()
        driver = ScenarioDriver(environments.supervisor, environment, spec, setup, on_progress)
        cell = _measure(replace(blank, build=_build(blank.build, environment, spec)), driver, demand)
    return Measured(
        replace(cell, seconds=round(time.monotonic() - began, 2)), driver.facts.get("model_paths", [])
    )


def _build(planned: Build, environment: Environment, spec: CellSpec) -> Build:
    found = environment.contents
    if spec.provider.plugin:
        planned = replace(planned, plugin=environment.installed(spec.provider.plugin))
    return replace(
        planned, commit=found.commit, sha256=environment.sha256, python=found.python, numpy=found.numpy
    )


def _measure(cell: Cell, driver: ScenarioDriver, demand: Demand) -> Cell:
    spec, provider = driver.spec, driver.spec.provider
    if not provider.plugin and provider.ort_name not in driver.environment.contents.providers:
        return _failed(cell, Failure(Verdict.UNAVAILABLE, f"This build has no {provider.ort_name}."))
    on_cpu = provider.ort_name == CPU
    if not on_cpu:
        placement, failure = check_placement(driver, FIRST_STEPS)
        cell = replace(cell, placement=placement)
        if failure:
            return _failed(cell, failure)
    traces = take_traces(driver, demand)
    cell = replace(cell, traces=tuple(traces))
    if not _is_unchanged(spec):
        return _failed(cell, Failure(Verdict.ERROR, "The scenario file changed while ortdiff was running."))
    cell = replace(cell, **asdict(judge(traces, spec.limits, driver.setup.device)))
    if traces[0].failure:
        return _failed(cell, traces[0].failure)
    return cell if on_cpu or cell.verdict is Verdict.TIMEOUT else _vouch_for_provider(cell, driver)


def _vouch_for_provider(cell: Cell, driver: ScenarioDriver) -> Cell:
    if not driver.facts.get("sessions"):
        reason = (
            f"The scenario created no session in its own process, so nothing is known to use {cell.provider}."
        )
        return _failed(cell, Failure(Verdict.UNAVAILABLE, reason))
    placement = cell.placement or Placement(checked=False)
    if driver.last_new_model_at > FIRST_STEPS:
        placement, failure = check_placement(driver, driver.last_new_model_at + FIRST_STEPS)
        cell = replace(cell, placement=placement)
        if failure:
            return _failed(cell, failure)
    if not placement.checked:
        return replace(cell, reason=add_clause(cell.reason, "where its nodes ran could not be checked"))
    if placement.nodes_elsewhere:
        clause = f"{placement.nodes_elsewhere} of its nodes did not run on {cell.provider}"
        return replace(cell, reason=add_clause(cell.reason, clause))
    return cell


def _is_unchanged(spec: CellSpec) -> bool:
    """Cells of two different scenarios would make a false transition."""
    try:
        return file_sha256(Path(spec.target.path)) == spec.target.sha256
    except OSError:
        return False


def _failed(cell: Cell, failure: Failure) -> Cell:
    cell = without_figures(cell, failure.verdict, failure.reason)
    return replace(
        cell, traceback=failure.traceback, missing_attribute=failure.missing_attribute, footprint=None
    )
