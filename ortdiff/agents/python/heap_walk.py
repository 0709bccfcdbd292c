"""Adds up a Windows heap with HeapWalk.

Python's own objects are in that heap. An allocation during the walk would move the blocks under it, and a
thread that took the GIL and then waited for the heap's lock would never let it go. So the walk is one chain
of iterators that are written in C, which runs no bytecode and allocates nothing.
"""

from __future__ import annotations

import ctypes
import mmap
from collections import deque
from functools import partial
from itertools import chain, compress, repeat, starmap

_FIRST_ROOM_BYTES = 4 << 20
_NO_MORE_ITEMS = 259
_FREE, _BUSY = 0, 4  # the flags of a block; other entries describe regions
# For `bytes.translate`, from the flags of an entry.
_IS_FREE = bytes(flags == _FREE for flags in range(256))
_IS_BUSY = bytes(bool(flags & _BUSY) for flags in range(256))


class _Size(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint32),
        ("overhead", ctypes.c_uint8),
        ("region", ctypes.c_uint8),
        ("flags", ctypes.c_uint16),
    )


class _Entry(ctypes.Structure):
    """PROCESS_HEAP_ENTRY."""

    _fields_ = (("address", ctypes.c_void_p), ("size", _Size), ("region", ctypes.c_uint64 * 3))


class HeapWalk:
    def __init__(self, heap: int) -> None:
        self._kernel32 = ctypes.PyDLL("kernel32", use_last_error=True)  # whose calls keep the GIL
        self._heap = ctypes.c_void_p.from_param(heap)  # converted now, as a call would allocate to do it
        self._room_bytes = _FIRST_ROOM_BYTES

    def totals(self) -> tuple[int, int] | None:
        """The bytes in use, with their headers, and the free bytes. None if the walk failed."""
        while True:
            with mmap.mmap(-1, self._room_bytes) as sizes:
                try:
                    return _add_up(sizes) if self._walk_into(sizes) else None
                except ValueError:  # they did not fit
                    self._room_bytes *= 4

    def _walk_into(self, sizes: mmap.mmap) -> bool:
        kernel32, heap, entry = self._kernel32, self._heap, _Entry()
        steps = iter(partial(kernel32.HeapWalk, heap, ctypes.byref(entry)), 0)
        copies = map(sizes.write, compress(repeat(memoryview(entry.size).cast("B")), steps))
        lock, unlock = (starmap(call, [(heap,)]) for call in (kernel32.HeapLock, kernel32.HeapUnlock))
        try:
            deque(chain(lock, copies, unlock), maxlen=0)
        finally:
            deque(unlock, maxlen=0)  # if the chain did not get that far
        return bool(ctypes.get_last_error() == _NO_MORE_ITEMS)  # type: ignore[attr-defined,unused-ignore]


def _add_up(sizes: mmap.mmap) -> tuple[int, int]:
    end, step = sizes.tell(), ctypes.sizeof(_Size)
    flags, overheads = (sizes[field.offset : end : step] for field in (_Size.flags, _Size.overhead))
    busy, free = flags.translate(_IS_BUSY), flags.translate(_IS_FREE)
    with memoryview(sizes).cast("I")[: end // 4 : step // 4] as data:
        return sum(compress(data, busy)) + sum(compress(overheads, busy)), sum(compress(data, free))
