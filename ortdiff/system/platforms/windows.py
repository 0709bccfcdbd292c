"""Windows: memory is private bytes, since the system trims working sets, and a job object is the tree.

Private bytes include the backing store that WDDM commits for video memory, so that is taken off.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading

import psutil

from ortdiff.results.signals import Sample, Signal
from ortdiff.system.gpu.wddm import connect_wddm, host_sample
from ortdiff.system.platforms import job_object
from ortdiff.system.platforms.interface import GRACE_S, Launch

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
_EXCEPTIONS = {
    0x80000003: "a breakpoint",
    0xC0000005: "an access violation",
    0xC000001D: "an illegal instruction",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000374: "heap corruption",
    0xC0000409: "an abort",
    0xE06D7363: "an uncaught C++ exception",
}
_ERROR_STATUSES = range(0xC0000000, 0xD0000000)


class JobTree:
    def __init__(self, launch: Launch) -> None:
        self._job, (first, *rest) = job_object.Job(), launch.command
        # Windows would search our own PATH and folder, and not the child's.
        named = os.path.join(launch.folder or "", first) if os.path.dirname(first) else first
        program = shutil.which(named, path=launch.variables.get("PATH"))
        # Suspended, so that it is in the job before it can start anything. Its own group ignores Ctrl-C.
        with open(launch.stdin or os.devnull, "rb") as stdin:
            self.process = subprocess.Popen(
                [program or first, *rest],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=launch.variables,
                cwd=launch.folder,
                creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
            )
        try:
            self._job.adopt_and_resume(self.process.pid)
        except OSError:
            self.process.kill()
            raise
        threading.Thread(target=self._kill_the_rest_at_its_end, daemon=True).start()

    def _kill_the_rest_at_its_end(self) -> None:
        self.process.wait()
        self.kill()

    def pids(self, worker_pid: int | None) -> list[int]:
        # A venv's python.exe only launches the interpreter.
        launcher = None if worker_pid in (None, self.process.pid) else self.process.pid
        others = (pid for pid in self._job.pids() if pid != launcher)
        return [pid for pid in others if pid == worker_pid or not _is_console(pid)]

    def status(self) -> int | None:
        return self.process.poll()

    def interrupt(self) -> None:
        """Ctrl-Break is all that can be sent to one process group."""
        with contextlib.suppress(OSError):
            self.process.send_signal(signal.CTRL_BREAK_EVENT)
        timer = threading.Timer(GRACE_S, self.kill)
        timer.daemon = True
        timer.start()

    def kill(self) -> None:
        self._job.close()


def _is_console(pid: int) -> bool:
    with contextlib.suppress(OSError, psutil.Error):
        return psutil.Process(pid).name().lower() == "conhost.exe"
    return False


class Windows:
    library_path = "PATH"

    def start(self, launch: Launch) -> JobTree:
        return JobTree(launch)

    def sample(self, pid: int) -> Sample:
        process = psutil.Process(pid)
        memory = process.memory_info()
        # The commit charge is the same figure as private bytes.
        sample = host_sample(pid, memory.pagefile, memory.peak_pagefile)
        sample[Signal.THREADS] = process.num_threads()
        if handles := process.num_handles():  # every process has some, so Wine's zero is no reading
            sample[Signal.DESCRIPTORS] = handles
        return sample

    def mixes_in_gpu(self) -> bool:
        return connect_wddm() is None

    def crash(self, status: int) -> str | None:
        if status in _EXCEPTIONS:
            return _EXCEPTIONS[status]
        return f"exception {status:#010x}" if status in _ERROR_STATUSES else None
