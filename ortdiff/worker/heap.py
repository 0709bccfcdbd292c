"""Reads and trims the C allocator's heap."""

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


class Heap:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._mallinfo = None
        # mallinfo, before glibc 2.33, wraps at 4 GiB.
        for name, kind in (("mallinfo2", ctypes.c_size_t), ("mallinfo", ctypes.c_uint)):
            if hasattr(self._libc, name):
                fields = [(field, kind) for field in _MALLINFO_FIELDS]
                self._mallinfo = getattr(self._libc, name)
                self._mallinfo.restype = type("Mallinfo", (ctypes.Structure,), {"_fields_": fields})
                break
        if not self._sees_allocations():
            self._mallinfo = None

    def _sees_allocations(self) -> bool:
        """Under a preloaded allocator glibc's figures stand still, which would read as no growth."""
        self._libc.malloc.restype = ctypes.c_void_p
        before = self.live_bytes()
        block = ctypes.c_void_p(self._libc.malloc(_PROBE_BYTES))
        after = self.live_bytes()
        self._libc.free(block)
        return before is not None and after is not None and after - before >= _PROBE_BYTES // 2

    def read(self) -> dict[str, int]:
        if self._mallinfo is None:
            return {}
        info = self._mallinfo()
        return {"heap": info.uordblks + info.hblkhd, "heap_free": info.fordblks}

    def live_bytes(self) -> int | None:
        return self.read().get("heap")

    def fill_thread_cache(self) -> None:
        """glibc counts the freed blocks that it caches as in use, so a cache that fills reads as growth.

        Freeing more blocks of each size than it takes keeps it full, and so constant.
        """
        for sizes in _CACHED_SIZES:
            list(map(bytes, sizes))

    def trim(self) -> None:
        if hasattr(self._libc, "malloc_trim"):
            self._libc.malloc_trim(0)


def disable_huge_pages() -> None:
    """RSS moves in 2 MiB steps under transparent huge pages, which hides small leaks."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
