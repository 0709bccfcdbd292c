"""Reads and trims the C allocator's heap, and collects Python's garbage."""

from __future__ import annotations

import ctypes
import gc
import mmap
import os
import sys
import time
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
_SLOW_S = 0.1
_MOST_SKIPPED = 7  # in a row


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


class Collector:
    def __init__(self) -> None:
        self.is_slow = False
        self._skips_left = 0

    def may_skip(self) -> bool:
        self._skips_left -= 1
        return self._skips_left >= 0

    def forget(self) -> None:
        """In a run without collections, an early one says nothing of what a late one will find."""
        self._skips_left = 0

    def collect(self) -> None:
        began = time.thread_time()
        found = gc.collect()
        self.is_slow = time.thread_time() - began > _SLOW_S
        self._skips_left = _MOST_SKIPPED if self.is_slow and not found else 0
