"""A process's video memory on Windows, for any maker's GPU or NPU, through the calls of <d3dkmthk.h>."""

import ctypes
import functools
import sys
from ctypes import POINTER, c_int32, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass

from ortdiff.results.signals import Sample, Signal

_INCLUDE_COMPUTE_ONLY = 1  # or NPUs are left out
_LOCAL, _NON_LOCAL = 0, 1  # a card's own memory, and the system memory that it maps
_PROCESS_QUERY_INFORMATION = 0x400


class _Adapter(ctypes.Structure):
    """D3DKMT_ADAPTERINFO."""

    _fields_ = (("handle", c_uint32), ("luid", c_uint32 * 2), ("sources", c_uint32), ("precise", c_int32))


class _Adapters2(ctypes.Structure):
    """D3DKMT_ENUMADAPTERS2."""

    _fields_ = (("count", c_uint32), ("adapters", POINTER(_Adapter)))


class _Adapters3(ctypes.Structure):
    """D3DKMT_ENUMADAPTERS3, from Windows 10 2004."""

    _fields_ = (("filter", c_uint64), ("count", c_uint32), ("adapters", POINTER(_Adapter)))


class _Query(ctypes.Structure):
    """D3DKMT_QUERYVIDEOMEMORYINFO."""

    _fields_ = (
        ("process", c_void_p),
        ("adapter", c_uint32),
        ("segment_group", c_uint32),
        ("budget", c_uint64),
        ("usage", c_uint64),
        ("reservations", c_uint64 * 2),
        ("physical_adapter", c_uint32),
    )


@dataclass(frozen=True)
class VideoMemory:
    used: int = 0
    free: int | None = None  # what is left of its budget, on the adapter that it uses most


class Wddm:
    def __init__(self, gdi32: ctypes.CDLL, kernel32: ctypes.CDLL) -> None:
        self._gdi32, self._kernel32 = gdi32, kernel32
        kernel32.OpenProcess.restype = c_void_p
        self.adapters = self._open_adapters()

    def _open_adapters(self) -> list[int]:
        requests = {
            "D3DKMTEnumAdapters3": _Adapters3(filter=_INCLUDE_COMPUTE_ONLY),
            "D3DKMTEnumAdapters2": _Adapters2(),
        }
        for name, request in requests.items():
            list_adapters = getattr(self._gdi32, name, None)
            if list_adapters and list_adapters(ctypes.byref(request)) == 0:  # which only counts them
                request.adapters = adapters = (_Adapter * request.count)()
                if list_adapters(ctypes.byref(request)) == 0:
                    return [adapter.handle for adapter in adapters[: request.count]]
        return []

    def read(self, pid: int) -> VideoMemory:
        """An adapter that gives no answer for the process holds nothing of it."""
        process = self._kernel32.OpenProcess(_PROCESS_QUERY_INFORMATION, False, pid)
        if not process:  # it has ended; a null handle would mean our own process
            return VideoMemory()
        try:
            usages = [self._usage_on(adapter, process) for adapter in self.adapters]
        finally:
            self._kernel32.CloseHandle(c_void_p(process))
        used, budget = max(usages)
        return VideoMemory(sum(size for size, _ in usages), max(0, budget - used) if used else None)

    def _usage_on(self, adapter: int, process: int) -> tuple[int, int]:
        """With its budget. Both groups count, since Windows moves buffers between them."""
        queries = [_Query(process, adapter, group) for group in (_LOCAL, _NON_LOCAL)]
        ask = self._gdi32.D3DKMTQueryVideoMemoryInfo
        answers = [query for query in queries if ask(ctypes.byref(query)) == 0]
        return sum(each.usage for each in answers), sum(each.budget for each in answers)


def _load() -> Wddm | None:
    if sys.platform == "win32":
        return Wddm(ctypes.WinDLL("gdi32"), ctypes.WinDLL("kernel32"))
    return None


@functools.cache
def connect_wddm() -> Wddm | None:
    """None where no adapter can be asked."""
    wddm = _load()
    return wddm if wddm and wddm.adapters else None


def host_sample(pid: int, private_bytes: int, peak_private_bytes: int) -> Sample:
    """The host's part of private bytes. A peak that has video memory in it is of no use."""
    wddm = connect_wddm()
    video_bytes = wddm.read(pid).used if wddm else 0
    if not 0 < video_bytes < private_bytes:  # if it is more, this driver has not charged it to them
        return {Signal.RSS: private_bytes, Signal.RSS_PEAK: peak_private_bytes}
    return dict.fromkeys((Signal.RSS, Signal.RSS_PEAK), private_bytes - video_bytes)
