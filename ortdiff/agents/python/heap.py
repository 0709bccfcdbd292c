"""Reads and trims the C allocator's heap."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from typing import Any

from .allocators import Glibc, Jemalloc, MallocZones, Mimalloc, Tcmalloc, Ucrt

PR_SET_THP_DISABLE = 41
# Above the per-thread cache, which counts as in use, and below the mmap threshold, which a free would raise.
_PROBE_BYTES = 64 * 1024


_PRELOADED: dict[str, Any] = {
    "mallctl": Jemalloc,
    "MallocExtension_GetNumericProperty": Tcmalloc,
    "mi_collect": Mimalloc,
}
_OF_THE_SYSTEM: dict[str, Any] = {"darwin": MallocZones, "win32": Ucrt}

# The type cache keeps attribute names alive and fills slowly, which reads as a leak of 10 to 100 B a step.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


class Heap:
    def __init__(self) -> None:
        self._allocator: Any = _OF_THE_SYSTEM.get(sys.platform, Glibc)()
        for symbol, kind in _PRELOADED.items():
            if sys.platform == "linux" and hasattr(self._allocator.libc, symbol):
                self._allocator = kind()
        self.allocator = type(self._allocator).__name__.lower()
        self._is_seen = self._sees_allocations()

    def _sees_allocations(self) -> bool:
        """Under an unknown allocator the system's figures stand still, which would read as no growth."""
        libc, read = self._allocator.libc, self._allocator.read
        libc.malloc.restype = ctypes.c_void_p
        before = read().get("heap", 0)
        block = ctypes.c_void_p(libc.malloc(_PROBE_BYTES))
        after = read().get("heap", 0)
        libc.free(block)
        return bool(after - before >= _PROBE_BYTES // 2)

    def read(self) -> dict[str, int]:
        return dict(self._allocator.read()) if self._is_seen else {}

    def mapped_beside(self, signals: dict[str, int]) -> dict[str, int]:
        """Call it right after `read`, before a trim or the reply moves the end of the heap."""
        if not (signals and self.allocator == "glibc" and sys.platform == "linux"):
            return {}
        try:
            descriptor = os.open("/proc/self/statm", os.O_RDONLY)
        except OSError:  # the target has used up its descriptors
            return {}
        pages = int(os.read(descriptor, 128).split()[5])
        os.close(descriptor)
        return {"mapped_outside": pages * mmap.PAGESIZE - signals["heap"] - signals["heap_free"]}

    def live_bytes(self) -> int | None:
        return self.read().get("heap")

    def trim(self) -> None:
        self._allocator.trim()


def disable_huge_pages() -> None:
    """RSS moves in 2 MiB steps under transparent huge pages, which hides small leaks."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
