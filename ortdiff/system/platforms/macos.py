"""macOS: memory is the physical footprint.

RSS loses leaked pages as soon as they are compressed, and never counts what Metal and Core ML allocate
for the process. The footprint counts both; it is the figure that Activity Monitor calls Memory.
"""

import ctypes
import os
import sys

import psutil

from ortdiff.results.signals import Sample, Signal
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.platforms.posix import KeptTree, scan_descendants, signal_name

assert sys.platform != "win32"

_RUSAGE_INFO_V0 = 0
_RUSAGE_FIGURES = (
    "user_time", "system_time", "pkg_idle_wkups", "interrupt_wkups", "pageins", "wired_size",
    "resident_size", "phys_footprint", "proc_start_abstime", "proc_exit_abstime",
)  # fmt: skip


class _Usage(ctypes.Structure):
    """rusage_info_v0, of <sys/resource.h>."""

    _fields_ = [("uuid", ctypes.c_uint8 * 16), *((name, ctypes.c_uint64) for name in _RUSAGE_FIGURES)]


class MacOS:
    library_path = "DYLD_LIBRARY_PATH"

    def __init__(self, libproc: str = "/usr/lib/libproc.dylib") -> None:
        self._libproc = ctypes.CDLL(libproc, use_errno=True)

    def start(self, launch: Launch) -> KeptTree:
        return KeptTree(launch, scan_descendants)

    def sample(self, pid: int) -> Sample:
        usage = _Usage()
        if self._libproc.proc_pid_rusage(pid, _RUSAGE_INFO_V0, ctypes.byref(usage)) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        process = psutil.Process(pid)
        return {
            Signal.RSS: usage.phys_footprint,
            Signal.THREADS: process.num_threads(),
            Signal.DESCRIPTORS: process.num_fds(),
        }

    def mixes_in_gpu(self) -> bool:
        return True

    def crash(self, status: int) -> str | None:
        return signal_name(status)
