"""Runs a command, and kills all its descendants when it ends or when our standard input closes.

Standard input is a pipe from ortdiff, so it closes however ortdiff dies, kill -9 included.
This file runs as a script, with the stdlib alone: keeper.py PASSED_FDS PROGRAM ARGUMENT...
"""

import _thread
import contextlib
import ctypes
import os
import resource
import signal
import sys

assert sys.platform != "win32"

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
CANNOT_EXECUTE = 127


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _become(command: list[str]) -> None:
    try:
        os.setpgid(0, 0)
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    except OSError as error:
        os.write(2, f"cannot run {command[0]}: {error.strerror}\n".encode(errors="replace"))
    finally:
        os._exit(CANNOT_EXECUTE)


def _kill(pid: int) -> None:
    """Kill a process, or the group with that number if it is negative."""
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def _kill_when_cut_off(pid: int) -> None:
    os.read(0, 1)
    _kill(pid)


def _adopted() -> list[int]:
    found = []
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        with contextlib.suppress(OSError, ValueError, IndexError), open(f"/proc/{int(name)}/stat", "rb") as f:
            if int(f.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _kill_descendants(group: int) -> None:
    _kill(-group)
    # Daemons leave the group, but as a subreaper we adopt each one when its parent dies.
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for pid in _adopted():
                    _kill(pid)
                os.wait()


def main(passed_fds: str, command: list[str]) -> None:
    _prctl(PR_SET_CHILD_SUBREAPER, 1)
    child = os.fork()
    if child == 0:
        _become(command)
    for descriptor in passed_fds.split():
        os.close(int(descriptor))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: _kill(child))
    _thread.start_new_thread(_kill_when_cut_off, (child,))
    ended, status = os.wait()
    while ended != child:
        ended, status = os.wait()
    _kill_descendants(child)
    code = os.waitstatus_to_exitcode(status)
    if code < 0:  # end as the command did, so that ortdiff can name the signal
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
