"""Whether a measured cell really used its provider and its build."""

import os
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.environments.cache import Environment
from ortdiff.measure.command_driver import CommandDriver
from ortdiff.measure.driver import WorkerDriver
from ortdiff.measure.placement import FIRST_STEPS, check_placement
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.providers.model import CPU
from ortdiff.results.model import Cell, Placement, failed
from ortdiff.results.trace import Axis
from ortdiff.verdict.wording import add_clause


def vouch_for_provider(cell: Cell, driver: WorkerDriver) -> Cell:
    if not driver.facts.get("sessions"):
        reason = (
            f"The scenario created no session in its own process, so nothing is known to use {cell.provider}."
        )
        return failed(cell, Failure(Verdict.UNAVAILABLE, reason))
    placement = cell.placement or Placement(checked=False)
    if driver.last_new_model_at > FIRST_STEPS:
        placement, failure = check_placement(driver, driver.last_new_model_at + FIRST_STEPS)
        cell = replace(cell, placement=placement)
        if failure:
            return failed(cell, failure)
    if not placement.checked:
        return _noted(cell, "where all its nodes ran could not be checked")
    if placement.nodes_elsewhere:
        return _noted(cell, f"{placement.nodes_elsewhere} of its nodes did not run on {cell.provider}")
    return cell


def vouch_for_command(cell: Cell, driver: CommandDriver, environment: Environment) -> Cell:
    """There is no hook in a command. What it loaded and what it printed are all that can be seen."""
    if not (cell.verdict.is_evidence or cell.verdict is Verdict.INCONCLUSIVE):
        return cell
    if cell.verdict.rules_out_leak and driver.was_idle and cell.axis is Axis.MILLISECOND:
        reason = "The command did next to nothing; give a server --load, or mark its iterations with --count."
        return failed(cell, Failure(Verdict.INCONCLUSIVE, reason))
    provider, command = driver.spec.provider, driver.command
    loaded = [Path(path) for path in sorted(driver.mapped or ()) if "onnxruntime" in os.path.basename(path)]
    if provider.ort_name != CPU:
        lacks_library = (
            loaded and provider.library and not any(provider.library in path.name for path in loaded)
        )
        if driver.fell_back or lacks_library:
            sign = "ORT said that it fell back" if driver.fell_back else f"it never loaded {provider.library}"
            return failed(
                cell, Failure(Verdict.UNAVAILABLE, f"The command did not use {provider.name}: {sign}.")
            )
        cell = _noted(cell, f"whether its nodes ran on {provider.name} cannot be seen from outside")
    home = Path(environment.contents.library).resolve().parent
    if driver.mapped is None:
        return _noted(cell, "which ORT it loaded could not be checked")
    if any(path.is_relative_to(home) for path in loaded):
        return cell
    if not loaded:
        return _noted(cell, "no ONNX Runtime library was seen in it")
    users, prepared = (
        Path(folder).resolve() for folder in (driver.spec.target.path, driver.workspace.folder)
    )
    is_users = any(path.is_relative_to(users) and not path.is_relative_to(prepared) for path in loaded)
    if command.prepare and is_users and cell.version not in str(loaded[0]):
        reason = f"The command loaded the {loaded[0].name} of your own folder, and not what --prepare made."
        return failed(cell, Failure(Verdict.UNAVAILABLE, reason))
    if not command.mentions("version"):  # every row would measure the same library
        reason = (
            f"The command loaded a {loaded[0].name} that is not this build's; use {{ort_lib}} or {{python}}."
        )
        return failed(cell, Failure(Verdict.UNAVAILABLE, reason))
    own = replace(cell.build, package=loaded[0].name, commit=None, sha256=None, python=None, numpy=None)
    return replace(cell, build=own)


def _noted(cell: Cell, clause: str) -> Cell:
    return replace(cell, reason=add_clause(cell.reason, clause))
