"""Reads the memory of a descendant process through /proc, without touching a page that it has not used."""

import io
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PAGE, WORD = mmap.PAGESIZE, 8
_WINDOW_BYTES, _SLICE_BYTES = (
    1 << 30,
    256 << 10,
)  # of the pagemap at a time; of data, which then stays in a cache
# Bits of an entry of the pagemap. A guard page, which cannot be read, is shown as swapped too.
_PRESENT_OR_SWAPPED, _IS_GUARD = np.uint64(3 << 62), np.uint64(1 << 58)

Words = NDArray[np.int64]


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    permissions: str
    offset: int  # in its file
    name: str  # empty for anonymous memory


class ProcessMemory:
    """Any method may raise OSError."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._file = io.FileIO(f"/proc/{pid}/mem", "r+")  # of this program: an exec ends it

    def close(self) -> None:
        self._file.close()

    def words(self, start: int, end: int) -> Words:
        words = np.empty((end - start) // WORD, np.int64)
        self._file.seek(start)
        if self._file.readinto(words.data) != end - start:
            raise OSError("the memory was unmapped")
        return words

    def write(self, address: int, word: int) -> None:
        self._file.seek(address)
        self._file.write(np.int64(word).tobytes())

    def mappings(self) -> list[Mapping]:
        found = []
        for line in os.fsdecode(Path(f"/proc/{self.pid}/maps").read_bytes()).splitlines():
            addresses, permissions, offset, _, _, *name = line.split(maxsplit=5)
            start, end = (int(address, 16) for address in addresses.split("-"))
            found.append(Mapping(start, end, permissions, int(offset, 16), "".join(name)))
        return found

    def used_ranges(self, mapping: Mapping) -> Iterator[tuple[int, int]]:
        """The pages that hold data, in slices. Reading any other page would add to the process's memory."""
        with open(f"/proc/{self.pid}/pagemap", "rb", 0) as pagemap:
            for first in range(mapping.start, mapping.end, _WINDOW_BYTES):
                count = (min(mapping.end, first + _WINDOW_BYTES) - first) // PAGE
                pagemap.seek(first // PAGE * WORD)
                flags = np.frombuffer(pagemap.read(count * WORD), np.uint64)
                is_used = (flags & _PRESENT_OR_SWAPPED != 0) & (flags & _IS_GUARD == 0)
                edges = np.flatnonzero(np.diff(is_used, prepend=False, append=False)) * PAGE + first
                for start, end in edges.reshape(-1, 2).tolist():
                    yield from pairwise([*range(start, end, _SLICE_BYTES), end])
