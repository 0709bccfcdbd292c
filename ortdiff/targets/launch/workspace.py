"""Where a target runs for one build: its placeholders, its variables, and its prepared folder."""

import contextlib
import dataclasses
import os
import re
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from ortdiff.agents.excerpts import ending
from ortdiff.builds.environments.cache import Environment
from ortdiff.builds.environments.native import linkable
from ortdiff.builds.providers.readiness import Setup
from ortdiff.builds.recipe import BuildError
from ortdiff.results.build import Binding
from ortdiff.results.verdict import Verdict
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.launch import worker_command
from ortdiff.system.processes.supervisor import Supervisor, describe_exit
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.java.build import prepare_java
from ortdiff.targets.launch.job import Job, Prepared
from ortdiff.targets.launch.native import compile_native
from ortdiff.targets.node.lay_out import install_project, lay_out
from ortdiff.targets.target import Command

T = TypeVar("T")
ENDLESS = 2_000_000_000  # iterations; it fits a C int
_PREPARE_TIMEOUT_S = 1800
_NO_SUCH_RELEASE = re.compile(r"ETARGET|No matching version found|Could not find artifact|error NU1102")


@dataclass(frozen=True)
class Workspace:
    folder: Path
    variables: dict[str, str]
    values: dict[str, str]
    own_command: list[str] | None  # that runs a scenario or a script

    def launch(self, words: Sequence[str] | None, variables: dict[str, str], **more: object) -> Launch:
        """Without `words`, of our own command."""
        return Launch(self.fill(words, **more) if words else self.own_command or [], variables, self.folder)

    def fill(self, words: Sequence[str], **more: object) -> list[str]:
        values = self.values | {name: str(value) for name, value in more.items()}
        return [re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word) for word in words]


class Workspaces:
    """Each is prepared once, and lasts until this object is closed."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._cleanup = contextlib.ExitStack()
        self._locks: dict[object, threading.Lock] = {}
        self._made: dict[object, Any] = {}  # each is a result, or the BuildError that came in its place

    def close(self) -> None:
        self._cleanup.close()

    def provide(self, spec: CellSpec, environment: Environment, setup: Setup) -> Workspace:
        """Raises BuildError."""
        if spec.target.command is None:
            return _workspace(spec, environment, setup, Prepared(spec.target.working_directory, None))
        key = spec.target.sha256, spec.target.command, spec.recipe, spec.provider.name
        prepared = self._once(key, partial(self._prepare, spec, environment, setup))
        return _workspace(spec, environment, setup, prepared)

    def _once(self, key: object, make: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._made:
                try:
                    self._made[key] = make()
                except BuildError as error:
                    self._made[key] = error
        made: T | BuildError = self._made[key]
        if isinstance(made, BuildError):
            raise made
        return made

    def _scratch(self) -> Path:
        temporary = tempfile.TemporaryDirectory(prefix="ortdiff-", ignore_cleanup_errors=True)
        return Path(self._cleanup.enter_context(temporary))

    def _prepare(self, spec: CellSpec, environment: Environment, setup: Setup) -> Prepared:
        command = spec.target.command
        assert command
        _check_needs(command, environment)
        job = Job(self._supervisor, command, environment, Path(spec.target.path), self._scratch())
        if command.binding is Binding.NODE:
            return lay_out(job, self._npm_project(job) if command.project else None)
        if command.binding is Binding.JAVA:
            return prepare_java(job)
        if command.source:
            return compile_native(job)
        return _run_steps(job, partial(_workspace, spec, environment, setup))

    def _npm_project(self, job: Job) -> Path:
        shared = partial(dataclasses.replace, job)
        return self._once((job.command, job.folder), lambda: install_project(shared(scratch=self._scratch())))


def _run_steps(job: Job, workspace_for: Callable[[Prepared], Workspace]) -> Prepared:
    """Runs the user's --prepare steps, in a copy of the working directory if there are any."""
    command, library = job.command, job.environment.native.library
    library = linkable(library, job.scratch / "lib") if library and command.mentions("ort_lib") else None
    prepared = Prepared(job.copy_of(job.folder) if command.prepare else job.folder, library)
    if command.prepare:
        job.copy_files()
    place = workspace_for(prepared)
    for step in command.prepare:
        finished = job.supervisor.run(place.fill(step), place.variables, _PREPARE_TIMEOUT_S, place.folder)
        if finished.status != 0:
            verdict = Verdict.UNAVAILABLE if _NO_SUCH_RELEASE.search(finished.output) else Verdict.ERROR
            last = ending(" ".join(finished.output.split()).rstrip("."), 300)
            reason = f"--prepare: {step[0]} {describe_exit(finished.status)}{': ' * bool(last)}{last}."
            raise BuildError(reason, verdict, finished.output)
    return prepared


def _check_needs(command: Command, environment: Environment) -> None:
    native, is_compiled = environment.native, command.source and not command.binding
    if is_compiled and not native.library:
        raise BuildError("This build has no libonnxruntime to link with.", Verdict.UNAVAILABLE)
    parts = {"ort_lib": native.library, "ort_include": native.headers, "python": environment.contents.python}
    for name, part in parts.items():
        # The load only sends requests, so any Python will do for it.
        if not part and (replace(command, load=()) if name == "python" else command).mentions(name):
            raise BuildError(f"This build has nothing to put for {{{name}}}.", Verdict.UNAVAILABLE)


def _workspace(spec: CellSpec, environment: Environment, setup: Setup, prepared: Prepared) -> Workspace:
    folder, library = prepared.folder, prepared.library
    variables = environment.variables([*([library.parent] if library else []), *setup.library_folders])
    variables |= setup.variables | {"PYTHONUNBUFFERED": "1", "PWD": str(folder)}
    del variables["PYTHONMALLOC"]  # only a run for a verdict gets ours
    variables |= _users_python(environment.inherited)
    if (folder / "node_modules").is_dir():  # for a program that lies outside the folder
        variables["NODE_PATH"] = str(folder / "node_modules")
    values = {
        "version": spec.recipe.version,
        "python": environment.python if environment.contents.python else sys.executable,
        "provider": spec.provider.ort_name,
        "ort_lib": library,
        "ort_include": environment.native.headers,
        "iterations": spec.limits.iterations or ENDLESS,
        **{name.strip("{}"): value for name, value in prepared.values.items()},
    }
    texts = {name: str(value) for name, value in values.items()}
    target = spec.target
    arguments = target.kind, str(spec.seed), target.path, *target.files, *target.arguments
    own = None if target.command else worker_command(environment.python, "programs", *arguments)
    return Workspace(folder, variables | prepared.variables, texts, own)


def _users_python(inherited: Mapping[str, str]) -> dict[str, str]:
    """Less any folder with another Python's packages, which would take the place of the build's."""
    folders = filter(None, inherited.get("PYTHONPATH", "").split(os.pathsep))
    own = (
        each for each in folders if not any(Path(each, name).exists() for name in ("onnxruntime", "numpy"))
    )
    kept = {"PYTHONPATH": os.pathsep.join(own), "PYTHONMALLOC": inherited.get("PYTHONMALLOC")}
    return {name: value for name, value in kept.items() if value}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
