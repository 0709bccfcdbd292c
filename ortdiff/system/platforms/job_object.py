"""A Windows job object whose processes die when its handle is closed, as it is however ortdiff ends."""

import ctypes
import sys
import threading
from ctypes import wintypes

assert sys.platform == "win32"

_BASIC_PROCESS_ID_LIST = 3
_EXTENDED_LIMIT_INFORMATION = 9
_DIE_ON_UNHANDLED_EXCEPTION = 0x400  # or a crash would wait behind a dialog
_KILL_ON_JOB_CLOSE = 0x2000
_TERMINATE_SET_QUOTA_AND_RESUME = 0x1 | 0x100 | 0x800
_MOST_PROCESSES = 4096

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE
_kernel32.OpenProcess.restype = wintypes.HANDLE


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_limits", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class _Pids(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST."""

    _fields_ = (
        ("assigned", wintypes.DWORD),
        ("listed", wintypes.DWORD),
        ("pids", ctypes.c_size_t * _MOST_PROCESSES),
    )


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


class Job:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._handle = wintypes.HANDLE(_checked(_kernel32.CreateJobObjectW(None, None)))
        limits = _Limits(flags=_KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        _checked(
            _kernel32.SetInformationJobObject(
                self._handle, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
            )
        )

    def adopt_and_resume(self, pid: int) -> None:
        process = wintypes.HANDLE(
            _checked(_kernel32.OpenProcess(_TERMINATE_SET_QUOTA_AND_RESUME, False, pid))
        )
        try:
            _checked(_kernel32.AssignProcessToJobObject(self._handle, process))
            if status := ctypes.windll.ntdll.NtResumeProcess(process):
                raise OSError(f"cannot resume process {pid}: status {status & 0xFFFFFFFF:#x}")
        finally:
            _kernel32.CloseHandle(process)

    def pids(self) -> list[int]:
        found = _Pids()
        with self._lock:
            if self._handle:
                _kernel32.QueryInformationJobObject(
                    self._handle, _BASIC_PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found), None
                )
        return list(found.pids[: found.listed])

    def close(self) -> None:
        with self._lock:
            if self._handle:
                _kernel32.CloseHandle(self._handle)
                self._handle = wintypes.HANDLE()
