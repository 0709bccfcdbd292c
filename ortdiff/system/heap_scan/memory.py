"""Reads the memory of a descendant process through /proc, without touching a page that it has not used."""

import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

PAGE = mmap.PAGESIZE
WORD = 8
_SLICE_BYTES = 4 << 20
_PRESENT_OR_SWAPPED = np.uint64(3 << 62)

Words = NDArray[np.int64]


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    name: str  # empty for anonymous memory


class ProcessMemory:
    """Any method may raise OSError."""

    def __init__(self, pid: int, memory: BinaryIO, pagemap: BinaryIO) -> None:
        self._memory, self._pagemap = memory, pagemap
        self.mappings = list(_writable_mappings(pid))

    def words(self, start: int, end: int) -> Words:
        self._memory.seek(start)
        return np.frombuffer(self._memory.read(end - start), np.int64)

    def used_ranges(self, mapping: Mapping) -> Iterator[tuple[int, int]]:
        """The pages that hold data, in slices. Reading any other page would add to the process's memory."""
        for first in range(mapping.start, mapping.end, _SLICE_BYTES):
            self._pagemap.seek(first // PAGE * WORD)
            count = (min(mapping.end, first + _SLICE_BYTES) - first) // PAGE
            is_used = (np.frombuffer(self._pagemap.read(count * WORD), np.uint64) & _PRESENT_OR_SWAPPED) != 0
            edges = np.flatnonzero(np.diff(is_used, prepend=False, append=False)) * PAGE + first
            yield from zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True)


def _writable_mappings(pid: int) -> Iterator[Mapping]:
    """Private ones only, and no device's, where a read could have an effect."""
    for line in os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines():
        addresses, permissions, _, _, _, *name = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in addresses.split("-"))
        if (
            permissions.startswith("rw")
            and permissions.endswith("p")
            and not "".join(name).startswith("/dev/")
        ):
            yield Mapping(start, end, "".join(name))
