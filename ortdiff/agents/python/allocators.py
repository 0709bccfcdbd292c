"""How each C allocator tells its live bytes, and gives free pages back."""

from __future__ import annotations

import ctypes
from typing import Any

_MALLINFO_FIELDS = (
    "arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost",
)  # fmt: skip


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


class Jemalloc:
    _ALL_ARENAS = 4096

    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None)

    def _control(self, name: bytes, new: Any = None) -> None:
        self.libc.mallctl(name, None, None, new and ctypes.byref(new), ctypes.c_size_t(8 if new else 0))

    def _figure(self, name: bytes) -> int:
        value, size = ctypes.c_size_t(), ctypes.c_size_t(ctypes.sizeof(ctypes.c_size_t))
        self.libc.mallctl(name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
        return value.value

    def read(self) -> dict[str, int]:
        self._control(b"thread.tcache.flush")
        self._control(b"epoch", ctypes.c_uint64(1))  # refreshes the figures
        live = self._figure(b"stats.allocated")
        return {"heap": live, "heap_free": max(0, self._figure(b"stats.resident") - live)}

    def trim(self) -> None:
        self._control(b"arena.%d.purge" % self._ALL_ARENAS)


class Tcmalloc:
    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None)

    def _figure(self, name: bytes) -> int:
        value = ctypes.c_size_t()
        self.libc.MallocExtension_GetNumericProperty(name, ctypes.byref(value))
        return value.value

    def read(self) -> dict[str, int]:
        live = self._figure(b"generic.current_allocated_bytes")
        return {"heap": live, "heap_free": max(0, self._figure(b"generic.heap_size") - live)}

    def trim(self) -> None:
        self.libc.MallocExtension_ReleaseFreeMemory()


class Mimalloc:
    """Its release builds count no live bytes."""

    def __init__(self) -> None:
        self.libc = ctypes.CDLL(None)

    def read(self) -> dict[str, int]:
        return {}

    def trim(self) -> None:
        self.libc.mi_collect(True)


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
    """Windows, whose C runtime takes each block from the process's heap."""

    def __init__(self) -> None:
        from .heap_walk import HeapWalk

        self.libc = ctypes.CDLL("ucrtbase")
        self.libc._get_heap_handle.restype = ctypes.c_void_p
        self._walk = HeapWalk(self.libc._get_heap_handle())

    def read(self) -> dict[str, int]:
        totals = self._walk.totals()
        return {"heap": totals[0], "heap_free": totals[1]} if totals else {}

    def trim(self) -> None:
        self.libc._heapmin()
