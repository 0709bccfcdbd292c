"""What a platform must provide."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from ortdiff.model.signals import Sample


class ProcessTree(Protocol):
    """A command and all that it starts. Everything in it dies when the command ends, or when we do."""

    process: subprocess.Popen[bytes]  # its stdout carries the output of the whole tree

    def pids(self, worker_pid: int | None) -> list[int]:
        """Without the processes that only start or guard the others."""

    def kill(self) -> None: ...


class Platform(Protocol):
    library_path: str  # the variable that lists the folders of shared libraries

    def start(
        self, command: Sequence[str], env: Mapping[str, str], handles: Sequence[int], folder: Path | None
    ) -> ProcessTree:
        """The command inherits `handles` under the same numbers."""

    def inheritable(self, descriptor: int) -> int:
        """The handle by which a child can inherit it."""

    def sample(self, pid: int) -> Sample:
        """Raises OSError or psutil.Error if the process has ended."""

    def mixes_in_gpu(self) -> bool:
        """Whether the RSS of a sample includes what the process has on a GPU."""

    def crash(self, status: int) -> str | None:
        """The name of the signal or exception, if that is what the exit status stands for."""
