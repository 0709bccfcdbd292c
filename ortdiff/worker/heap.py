"""Reads and trims the C allocator's heap, on each platform."""

from __future__ import annotations

import ctypes
import sys

PR_SET_THP_DISABLE = 41
_MALLINFO_FIELDS = (
    "arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost",
)  # fmt: skip
# Above the per-thread cache, which counts as in use, and below the mmap threshold, which a free would raise.
_PROBE_BYTES = 64 * 1024
# The cache takes 7 or 16 blocks of each size, up to about 1 KiB. One size at a time touches few pages.
_CACHED_SIZES = [(size,) * 18 for size in range(2, 1024, 16)]


class Glibc:
    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None)
        self._mallinfo = None
        # mallinfo, before glibc 2.33, wraps at 4 GiB.
        for name, kind in (("mallinfo2", ctypes.c_size_t), ("mallinfo", ctypes.c_uint)):
            if hasattr(self.libc, name):
                fields = [(field, kind) for field in _MALLINFO_FIELDS]
                self._mallinfo = getattr(self.libc, name)
                self._mallinfo.restype = type("Mallinfo", (ctypes.Structure,), {"_fields_": fields})
                break

    def read(self) -> dict[str, int]:
        if self._mallinfo is None:
            return {}
        info = self._mallinfo()
        return {"heap": info.uordblks + info.hblkhd, "heap_free": info.fordblks}

    def trim(self) -> None:
        if hasattr(self.libc, "malloc_trim"):
            self.libc.malloc_trim(0)


class _ZoneStatistics(ctypes.Structure):
    """malloc_statistics_t, of <malloc/malloc.h>."""

    _fields_ = (
        ("blocks_in_use", ctypes.c_uint),
        ("size_in_use", ctypes.c_size_t),
        ("max_size_in_use", ctypes.c_size_t),
        ("size_allocated", ctypes.c_size_t),
    )


class MallocZones:
    """macOS. A null zone means all of them."""

    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None)

    def read(self) -> dict[str, int]:
        found = _ZoneStatistics()
        self.libc.malloc_zone_statistics(None, ctypes.byref(found))
        return {"heap": found.size_in_use, "heap_free": max(0, found.size_allocated - found.size_in_use)}

    def trim(self) -> None:
        self.libc.malloc_zone_pressure_relief(None, ctypes.c_size_t(0))


class Ucrt:
    """Windows, where private bytes stand in for the heap."""

    def __init__(self) -> None:
        self.libc = ctypes.CDLL("ucrtbase")

    def read(self) -> dict[str, int]:
        return {}

    def trim(self) -> None:
        self.libc._heapmin()


_ALLOCATORS: dict[str, type[Glibc | MallocZones | Ucrt]] = {
    "darwin": MallocZones,
    "win32": Ucrt,
}


class Heap:
    def __init__(self) -> None:
        self._allocator = _ALLOCATORS.get(sys.platform, Glibc)()
        self._is_seen = self._sees_allocations()

    def _sees_allocations(self) -> bool:
        """Under a preloaded allocator the system's figures stand still, which would read as no growth."""
        libc, read = self._allocator.libc, self._allocator.read
        libc.malloc.restype = ctypes.c_void_p
        before = read().get("heap", 0)
        block = ctypes.c_void_p(libc.malloc(_PROBE_BYTES))
        after = read().get("heap", 0)
        libc.free(block)
        return after - before >= _PROBE_BYTES // 2

    def read(self) -> dict[str, int]:
        return self._allocator.read() if self._is_seen else {}

    def live_bytes(self) -> int | None:
        return self.read().get("heap")

    def fill_thread_cache(self) -> None:
        """glibc counts the freed blocks that it caches as in use, so a cache that fills reads as growth.

        Freeing more blocks of each size than it takes keeps it full, and so constant.
        """
        for sizes in _CACHED_SIZES:
            list(map(bytes, sizes))

    def trim(self) -> None:
        self._allocator.trim()


def disable_huge_pages() -> None:
    """RSS moves in 2 MiB steps under transparent huge pages, which hides small leaks."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
