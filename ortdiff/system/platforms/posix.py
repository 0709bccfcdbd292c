"""What Linux and macOS share: each command runs under a keeper."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Callable
from pathlib import Path

import psutil

from ortdiff.system.platforms.interface import GRACE_S, Launch

_KEEPER = str(Path(__file__).with_name("keeper.py"))


class KeptTree:
    def __init__(self, launch: Launch, descendants: Callable[[int], list[int]]) -> None:
        self._descendants = descendants
        self._keeper, theirs = socket.socketpair()
        self._keeper.setblocking(False)
        weakref.finalize(self, self._keeper.close)
        arguments = str(GRACE_S), launch.stdin or os.devnull, launch.variables.get("LD_PRELOAD", "")
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", _KEEPER, *arguments, *launch.command],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env={**launch.variables, "LD_PRELOAD": ""},  # which is for the command alone
                cwd=launch.folder,
                start_new_session=True,  # Ctrl-C reaches ortdiff alone, which then stops its children
            )
        self._status: int | None = None

    def pids(self, worker_pid: int | None) -> list[int]:
        return self._descendants(self.process.pid)

    def status(self) -> int | None:
        of_the_keeper = self.process.poll()
        for _ in range(2):  # a keeper that left an order unread gives an error first
            with contextlib.suppress(OSError, ValueError):
                self._status = int(self._keeper.recv(64))
        return of_the_keeper if self._status is None else self._status

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._keeper.send(b"i")

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._keeper.send(b"k")


def scan_descendants(root: int) -> list[int]:
    try:
        return [child.pid for child in psutil.Process(root).children(recursive=True)]
    except psutil.Error:
        return []


def signal_name(status: int) -> str | None:
    names = {number.value: number.name for number in signal.Signals}
    return names.get(-status, f"signal {-status}") if status < 0 else None
