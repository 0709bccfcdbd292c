"""From the description of one cell to the measured cell."""

import contextlib
import itertools
import os
import re
import shlex
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import asdict, replace

from ortdiff.builds.environments.import_check import TIMEOUT_S, packages_of
from ortdiff.builds.providers.model import Need
from ortdiff.builds.providers.nvidia_versions import nvidia_versions
from ortdiff.builds.providers.readiness import set_up
from ortdiff.builds.recipe import BuildError
from ortdiff.measure.host import Host
from ortdiff.measure.program.source import ProgramSource
from ortdiff.measure.recorder import OnProgress
from ortdiff.measure.runs import take_measurement
from ortdiff.results.build import Build, Origin
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Finding
from ortdiff.results.measurement import Attempt, Checks, Library
from ortdiff.results.recording import Recording
from ortdiff.results.trace import Trace
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.target import Target
from ortdiff.verdict.judge import judge
from ortdiff.verdict.stop import Requirement

_MOST_FILES = 100_000
_SKIPPED = {"__pycache__", ".git"}
_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
_LIST_MISSING = (
    "import importlib.util, sys\n"
    "print('missing:', *(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))"
)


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
        recordings, checks, found = take_measurement(source, required, on_progress, spec.exit_check)
        if is_unknown and (before is None or folder_state(spec.target) != before):
            habits.writes_files = True
        elif is_unknown and found.was_judged:
            habits.writes_files = False
        if found.verdict is Verdict.ERROR and spec.target.imports:
            recordings, checks = with_missing_modules(recordings, checks, source)
            found = judge(recordings, spec.limits, checks)
        if calls := source.unmodelled_calls():
            reason = f"It called {', '.join(calls)}, which the simulated device does not model."
            checks = replace(checks, failure=Failure(Verdict.UNSUPPORTED, reason))
            found = judge(recordings, spec.limits, checks)
    cell = _cell(spec, recordings, checks, found)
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
    checks = Checks(failure=failure, is_simulated=spec.provider.is_simulated)
    return _cell(spec, (), checks, judge((), spec.limits, checks))


def _cell(spec: CellSpec, recordings: tuple[Recording, ...], checks: Checks, found: Finding) -> Cell:
    recipe = spec.recipe
    return Cell(
        id=spec.id,
        scenario=spec.target.name,
        version=recipe.row.version,
        label=recipe.row.label,
        provider=spec.provider.name,
        simulated=spec.provider.is_simulated,
        settings=spec.settings,
        build=Build(
            package=recipe.row.package,
            source=recipe.row.source,
            sha256=recipe.sha256,
            ort=f"{recipe.package} {recipe.label or recipe.version}" if recipe.varied else None,
        ),
        traces=tuple(Trace.of(each, found.verdict is Verdict.LEAK) for each in recordings),
        attempts=(Attempt(limits=spec.limits, checks=checks),),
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
    if (
        checks.library is Library.BINDING and checks.library_name and not build.ort
    ):  # the wheel's hash and commit do not apply
        return replace(build, package=checks.library_name, sha256=None)
    found = environment.contents
    packages, local_packages = packages_of(environment.python)
    return replace(
        build,
        commit=found.commit,
        headers=headers if (headers := environment.native.headers_version) != found.version else None,
        sha256=environment.sha256,
        python=found.python or None,
        numpy=found.numpy or None,
        packages=packages,
        local_packages=local_packages,
    )


def folder_state(target: Target) -> set[tuple[str, int, int]] | None:
    """Of where it runs, and where its file is. None if they have too many files to tell."""
    folders = {target.working_directory, Path(target.path) if target.command else Path(target.path).parent}
    files = list(itertools.islice((each for folder in folders for each in _files(folder)), _MOST_FILES))
    return set(files) if len(files) < _MOST_FILES else None


def _files(folder: Path) -> Iterator[tuple[str, int, int]]:
    ours = set()  # ortdiff's own output may be sent to a file
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            ours.add(os.fstat(descriptor).st_ino)
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - _SKIPPED
        for path in (os.path.join(parent, name) for name in (*folders, *names)):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                is_file = not stat.S_ISDIR(status.st_mode)
                if status.st_ino not in ours:
                    yield path, is_file * status.st_size, is_file * status.st_mtime_ns


def with_missing_modules(
    recordings: tuple[Recording, ...], checks: Checks, source: ProgramSource
) -> tuple[tuple[Recording, ...], Checks]:
    """Only the environment can tell, since any package may bring any module."""

    def reworded(failure: Failure | None) -> Failure | None:
        first = _NO_MODULE.search(failure.reason) if failure and failure.verdict is Verdict.ERROR else None
        return replace(failure, reason=_reason(first[1], source)) if failure and first else failure

    recordings = tuple(replace(each, failure=reworded(each.failure)) for each in recordings)
    return recordings, replace(checks, failure=reworded(checks.failure))


def _reason(first: str, source: ProgramSource) -> str:
    environment, imports = source.environment, source.spec.target.imports
    names = [each.module.partition(".")[0] for each in imports]
    command = [str(environment.python), "-I", "-c", _LIST_MISSING, *names]
    output = source.supervisor.run(command, environment.variables(), TIMEOUT_S).output
    listed = re.search(r"^missing:(.*)", output, re.MULTILINE)
    missing = list(dict.fromkeys([first, *(listed[1].split() if listed else ())]))
    packages = {each.module: each.package for each in imports}
    lacks = f"The script imports {', '.join(missing)}, which the environment lacks"
    if source.spec.recipe.source is Origin.ENVIRONMENT:
        return f"{lacks}; ortdiff never changes an existing one, so install there."
    flags = shlex.join(word for name in missing for word in ("--with", packages.get(name) or name))
    return f"{lacks}. Check that the packages have these names, and add: {flags}"
