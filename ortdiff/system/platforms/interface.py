"""What a platform must provide."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ortdiff.results.signals import Sample

GRACE_S = 10.0  # from Ctrl-C to the kill


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    variables: Mapping[str, str]
    folder: Path | None = None
    stdin: str | None = None  # the path of a file; without one, standard input is empty


class ProcessTree(Protocol):
    """A command and all that it starts. Everything in it is stopped when the command ends, or when we do."""

    process: subprocess.Popen[bytes]  # its stdout carries the output of the whole tree

    def pids(self, worker_pid: int | None) -> list[int]:
        """Without the processes that only start or guard the others."""

    def status(self) -> int | None:
        """The command's exit status. What it has started may outlast it by a few seconds."""

    def interrupt(self) -> None:
        """As Ctrl-C does. What is left after GRACE_S is killed."""

    def kill(self) -> None: ...


class Platform(Protocol):
    library_path: str  # the variable that lists the folders of shared libraries

    def start(self, launch: Launch) -> ProcessTree: ...

    def sample(self, pid: int) -> Sample:
        """Raises OSError or psutil.Error if the process has ended."""

    def mixes_in_gpu(self) -> bool:
        """Whether the RSS of a sample includes what the process has on a GPU."""

    def crash(self, status: int) -> str | None:
        """The name of the signal or exception, if that is what the exit status stands for."""
