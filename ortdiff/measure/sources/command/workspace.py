"""Where a command runs for one build: its placeholders, its variables, and its prepared folder."""

import contextlib
import re
import socket
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ortdiff.builds.environments.cache import Environment
from ortdiff.builds.environments.native import linkable
from ortdiff.builds.recipe import BuildError
from ortdiff.measure.sources.command.folder_copy import changed_through_a_link, copy_folder
from ortdiff.model.verdict import Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.target import Command
from ortdiff.providers.readiness import Setup
from ortdiff.system.processes.supervisor import Supervisor, describe_exit

ENDLESS = 2_000_000_000  # iterations; it fits a C int
_PREPARE_TIMEOUT_S = 1800
_NO_SUCH_RELEASE = re.compile(r"ETARGET|No matching version found|Could not find artifact|error NU1102")


@dataclass(frozen=True)
class Workspace:
    folder: Path
    variables: dict[str, str]
    values: dict[str, str]

    def fill(self, words: Sequence[str], **more: object) -> list[str]:
        values = self.values | {name: str(value) for name, value in more.items()}
        return [re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word) for word in words]


class Workspaces:
    """Each is prepared once, and lasts until this object is closed."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._cleanup = contextlib.ExitStack()
        self._locks: dict[object, threading.Lock] = {}
        self._made: dict[object, tuple[Path, Path | None] | BuildError] = {}

    def close(self) -> None:
        self._cleanup.close()

    def provide(self, spec: CellSpec, environment: Environment, setup: Setup) -> Workspace:
        """Raises BuildError."""
        key = spec.target.sha256, spec.recipe, spec.provider.name
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                try:
                    self._made[key] = self._prepare(spec, environment, setup)
                except BuildError as error:
                    self._made[key] = error
        if isinstance(made := self._made[key], BuildError):
            raise made
        return _workspace(spec, environment, setup, *made)

    def _prepare(self, spec: CellSpec, environment: Environment, setup: Setup) -> tuple[Path, Path | None]:
        command, folder, library = spec.target.command, Path(spec.target.path), environment.native.library
        assert command
        _check_needs(command, environment)
        temporary = tempfile.TemporaryDirectory(prefix="ortdiff-", ignore_cleanup_errors=True)
        scratch = Path(self._cleanup.enter_context(temporary))
        if library and command.mentions("ort_lib"):
            library = linkable(library, scratch / "lib")
        links: dict[Path, int] = {}
        if command.prepare:
            copy_folder(folder, scratch / "work", links)
            folder = scratch / "work"
        place = _workspace(spec, environment, setup, folder, library)
        for step in command.prepare:
            finished = self._supervisor.run(place.fill(step), place.variables, _PREPARE_TIMEOUT_S, folder)
            if finished.status != 0:
                verdict = Verdict.UNAVAILABLE if _NO_SUCH_RELEASE.search(finished.output) else Verdict.ERROR
                last = " ".join(finished.output.split())[-300:].rstrip(".")
                reason = f"--prepare: {step[0]} {describe_exit(finished.status)}{': ' * bool(last)}{last}."
                raise BuildError(reason, verdict, finished.output)
        if shared := changed_through_a_link(links):
            cause = f"{shared.name} changed, and is too large for each build to have a copy"
            raise BuildError(f"--prepare: {cause}; write to a name that does not exist yet.")
        return folder, library


def _check_needs(command: Command, environment: Environment) -> None:
    parts = {
        "ort_lib": environment.native.library,
        "ort_include": environment.native.headers,
        "python": environment.contents.python,
    }
    for name, part in parts.items():
        if command.mentions(name) and not part:
            raise BuildError(f"This build has nothing to put for {{{name}}}.", Verdict.UNAVAILABLE)


def _workspace(
    spec: CellSpec, environment: Environment, setup: Setup, folder: Path, library: Path | None
) -> Workspace:
    links = library and spec.target.command and spec.target.command.mentions("ort_lib")
    variables = environment.variables(
        [*([library.parent] if links and library else []), *setup.library_folders]
    )
    variables |= setup.variables | {"PYTHONUNBUFFERED": "1"}
    del variables["PYTHONMALLOC"]  # it only serves the heap signal, which a command does not have
    if (folder / "node_modules").is_dir():  # for a program that lies outside the folder
        variables["NODE_PATH"] = str(folder / "node_modules")
    values = {
        "version": spec.recipe.version,
        "python": environment.python,
        "provider": spec.provider.ort_name,
        "ort_lib": library,
        "ort_include": environment.native.headers,
        "iterations": spec.limits.iterations or ENDLESS,
    }
    return Workspace(folder, variables, {name: str(value) for name, value in values.items()})


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
