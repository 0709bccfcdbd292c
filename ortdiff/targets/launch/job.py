"""What each way of preparing a command is given, and what it returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ortdiff.agents.excerpts import beginning
from ortdiff.builds.environments.cache import Environment
from ortdiff.builds.folder_copy import place_in
from ortdiff.builds.recipe import BuildError
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.supervisor import Supervisor, describe_exit
from ortdiff.targets.launch.copies import files_to_copy
from ortdiff.targets.target import Command

_COMPILE_TIMEOUT_S = 600
_FIRST_ERROR = re.compile(r"^.*(\berror\b|undefined reference).*$", re.MULTILINE)


@dataclass(frozen=True)
class Prepared:
    folder: Path  # to run in
    library: Path | None = None  # a libonnxruntime whose folder goes first on the library path
    values: dict[str, str] = field(default_factory=dict)  # by placeholder, with its braces
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    supervisor: Supervisor
    command: Command
    environment: Environment
    folder: Path  # the user's working directory
    scratch: Path  # an empty folder, which lasts as long as the command may run

    @property
    def source(self) -> Path:
        assert self.command.source
        return Path(self.command.source)

    @property
    def tree(self) -> Path:
        return self.scratch / "tree"

    def copy_files(self) -> None:
        """Raises BuildError."""
        files_to_copy(self.command, self.folder).make(self.tree)

    def copy_of(self, path: str | Path) -> Path:
        return place_in(self.tree, Path(path).resolve())

    def compile(self, words: Sequence[str]) -> None:
        """Raises BuildError, with the compiler's first error as the reason and all of them as the output."""
        first: list[bytes] = []  # a child keeps the end of its output, and the first error is what counts

        def keep(chunk: bytes) -> None:
            first.extend([chunk] if len(first) < 64 else [])

        variables = self.environment.variables()
        with self.supervisor.launch(Launch(words, variables, self.folder), keep) as child:
            status = child.wait(_COMPILE_TIMEOUT_S)
        if status != 0:
            output = b"".join(first).decode(errors="replace")
            output = re.sub(rf"{re.escape(str(self.scratch))}[/\\]source[/\\]", "", output)
            error = _FIRST_ERROR.search(output)
            cause = error[0].strip() if error else f"{Path(words[0]).name} {describe_exit(status)}"
            lines = output[error.start() if error else 0 :].splitlines()[:40]
            raise BuildError(f"It does not compile: {beginning(cause, 400)}", output="\n".join(lines))
