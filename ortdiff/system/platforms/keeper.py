"""Runs a command, and sees to it that all its descendants end: first as by Ctrl-C, and then by a kill.

Standard input is a socket to ortdiff, which closes however ortdiff dies, kill -9 included. That, or any
byte, stops the command; KILL does so at once. The command's exit status goes back the same way.
This file runs as a script, with the stdlib alone: keeper.py GRACE_S STDIN LD_PRELOAD PROGRAM ARGUMENT...
"""

import contextlib
import ctypes
import math
import os
import select
import signal
import sys
import time

assert sys.platform != "win32"

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
CANNOT_EXECUTE = 127
KILL = b"k"
LINGER_S = 2.0  # for what a command leaves running at its end, before that is stopped
POLL_S = 0.02


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _become(command: list[str], stdin: str) -> None:
    try:
        os.setpgid(0, 0)
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(stdin, os.O_RDONLY), 0)
        for number in (signal.SIGPIPE, signal.SIGINT):  # a shell starts background jobs with SIGINT ignored
            signal.signal(number, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"cannot run {command[0]}: {error.strerror}\n".encode(errors="replace"))
    finally:
        os._exit(CANNOT_EXECUTE)


def _adopted_groups() -> set[int]:
    """Daemons leave the command's process group, but as a subreaper we adopt each when its parent dies."""
    found = set()
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        with contextlib.suppress(OSError, ValueError, IndexError), open(f"/proc/{int(name)}/stat", "rb") as f:
            parent, group = map(int, f.read().rpartition(b")")[2].split()[1:3])
            if parent == os.getpid():
                found.add(group)
    return found - {os.getpid()}


class Keeper:
    def __init__(self, child: int, grace_s: float) -> None:
        self._child, self._grace_s = child, grace_s
        self._has_ended = False
        self._interrupt_at = self._kill_at = math.inf
        self._interrupted: set[int] = set()  # process groups, each of which gets one Ctrl-C
        self._signals, wake = os.pipe()
        self._inputs = [0, self._signals]
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._stop_in(0))

    def _stop_in(self, seconds: float) -> None:
        self._interrupt_at = min(self._interrupt_at, time.monotonic() + seconds)
        self._kill_at = min(self._kill_at, self._interrupt_at + self._grace_s)

    def run(self) -> None:
        while self._reap():
            if (now := time.monotonic()) >= self._interrupt_at:
                self._signal(is_late=now >= self._kill_at)
            ready = select.select(self._inputs, [], [], POLL_S if self._kill_at < math.inf else None)[0]
            if self._signals in ready:
                os.read(self._signals, 4096)
            if 0 in ready:
                self._obey()

    def _obey(self) -> None:
        orders = b""
        with contextlib.suppress(OSError):
            orders = os.read(0, 64)
        self._stop_in(-self._grace_s if KILL in orders else 0)
        if not orders:
            self._inputs.remove(0)

    def _signal(self, is_late: bool) -> None:
        for group in {self._child, *_adopted_groups()} - (set() if is_late else self._interrupted):
            self._interrupted.add(group)
            with contextlib.suppress(OSError):
                os.killpg(group, signal.SIGKILL if is_late else signal.SIGINT)
        if is_late and not self._has_ended:  # it may have left its own group
            os.kill(self._child, signal.SIGKILL)

    def _reap(self) -> bool:
        """Returns whether anything is left."""
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._child:
                    self._has_ended = True
                    self._stop_in(LINGER_S)
                    with contextlib.suppress(OSError):
                        os.write(0, b"%d" % os.waitstatus_to_exitcode(ended[1]))
            return True
        try:
            os.killpg(self._child, 0)  # macOS has no subreaper
        except OSError:
            return False
        return time.monotonic() < self._kill_at + LINGER_S


def main(grace_s: str, stdin: str, preload: str, *command: str) -> None:
    del os.environ["LD_PRELOAD"]
    os.environ.update({"LD_PRELOAD": preload} if preload else {})
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    child = os.fork()
    if child == 0:
        _become(list(command), stdin)
    with contextlib.suppress(OSError):  # so that the group is there, whichever of us runs first
        os.setpgid(child, child)
    Keeper(child, float(grace_s)).run()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
