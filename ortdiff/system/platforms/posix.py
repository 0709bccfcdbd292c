"""What Linux and macOS share: each command runs under a keeper."""

import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import psutil

_KEEPER = str(Path(__file__).with_name("keeper.py"))


class KeptTree:
    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        handles: Sequence[int],
        folder: Path | None,
        descendants: Callable[[int], list[int]],
    ) -> None:
        self._descendants = descendants
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", _KEEPER, " ".join(map(str, handles)), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=env,
            cwd=folder,
            pass_fds=handles,
            start_new_session=True,  # Ctrl-C reaches ortdiff alone, which then stops its children
        )

    def pids(self, worker_pid: int | None) -> list[int]:
        return self._descendants(self.process.pid)

    def kill(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()


def scan_descendants(root: int) -> list[int]:
    try:
        return [child.pid for child in psutil.Process(root).children(recursive=True)]
    except psutil.Error:
        return []


def signal_name(status: int) -> str | None:
    names = {number.value: number.name for number in signal.Signals}
    return names.get(-status, f"signal {-status}") if status < 0 else None
