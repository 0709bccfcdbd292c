"""Lists the chunks of a 64-bit glibc heap.

The second word of each holds its size and its flags. A region that does not parse is left out,
so that it counts as memory in use and never as lost.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ortdiff.system.heap_scan.memory import PAGE, WORD, Mapping, ProcessMemory, Words

HEADER_BYTES = 2 * WORD
_PREVIOUS_IN_USE, _IS_MAPPED, _FLAGS = 1, 2, 7
_THREAD_HEAP_BYTES = 64 << 20  # the heaps of threads' arenas are aligned to their largest size
# A thread's heap starts with a header, whose size changed in glibc 2.35.
# The first heap of an arena has the arena's state after that.
_THREAD_HEAP_OFFSETS = (0x30 + 0x8A0, 0x20 + 0x8A0, 0x30, 0x20)
_WINDOW_BYTES = 256 << 10
_MOST_CHUNKS = 3_000_000  # more would take over a second, and hundreds of MB


@dataclass(frozen=True)
class Chunks:
    """In the order of their addresses."""

    addresses: Words
    sizes: Words
    in_use: NDArray[np.bool_]


def list_chunks(memory: ProcessMemory) -> Chunks | None:
    """None if the main heap does not parse, as when another thread is changing it."""
    main = [mapping for mapping in memory.mappings if mapping.name == "[heap]"]
    found = _walk(memory, main[0].start, main[-1].end) if main else None
    if found is None:
        return None
    parts = [found]
    for mapping in memory.mappings:
        if not mapping.name:
            parts += [*_thread_heaps(memory, mapping), *_mapped_chunks(memory, mapping)]
    addresses, sizes, in_use = (np.concatenate(column) for column in zip(*map(_columns, parts), strict=True))
    order = np.argsort(addresses, kind="stable")
    return Chunks(addresses[order], sizes[order], in_use[order])


def _columns(chunks: Chunks) -> tuple[Words, Words, NDArray[np.bool_]]:
    return chunks.addresses, chunks.sizes, chunks.in_use


def _walk(memory: ProcessMemory, start: int, end: int) -> Chunks | None:
    """Follows the sizes from one chunk to the next. They must lead exactly to the end."""
    headers, address = array("q"), start
    while address < end and len(headers) < _MOST_CHUNKS:
        window = memory.words(address, min(end, address + _WINDOW_BYTES)).data
        index, count = 1, len(window)
        while index < count:
            header = window[index]
            headers.append(header)
            if header < HEADER_BYTES:  # a full heap ends with a header of no size
                return _chunks(start, headers) if address + (index + 1) * WORD >= end - HEADER_BYTES else None
            index += header >> 3
        address += (index - 1) * WORD
        if count < 2:
            return None
    return _chunks(start, headers) if address == end else None


def _chunks(start: int, headers: "array[int]") -> Chunks:
    """A chunk is in use if the next one says so. The last is the free space at the top."""
    words = np.frombuffer(headers, np.int64)
    sizes = words & ~_FLAGS
    return Chunks(
        start + np.cumsum(sizes) - sizes, sizes, np.append(words[1:] & _PREVIOUS_IN_USE != 0, False)
    )


def _thread_heaps(memory: ProcessMemory, mapping: Mapping) -> Iterator[Chunks]:
    for base in range(mapping.start + -mapping.start % _THREAD_HEAP_BYTES, mapping.end, _THREAD_HEAP_BYTES):
        arena, _, size = memory.words(base, base + 3 * WORD).tolist()
        if arena % _THREAD_HEAP_BYTES < PAGE <= size <= mapping.end - base and arena and size % PAGE == 0:
            walks = (_walk(memory, base + offset, base + size) for offset in _THREAD_HEAP_OFFSETS)
            if found := next(filter(None, walks), None):
                yield found


def _mapped_chunks(memory: ProcessMemory, mapping: Mapping) -> Iterator[Chunks]:
    """A large block is a mapping of its own, which the kernel may have merged with its neighbours."""
    free_from = mapping.start
    for start, end in memory.used_ranges(mapping):
        pages = memory.words(start, end).reshape(-1, PAGE // WORD)
        starts_a_chunk = (pages[:, 0] == 0) & (pages[:, 1] % PAGE == _IS_MAPPED) & (pages[:, 1] > PAGE)
        for page in np.flatnonzero(starts_a_chunk).tolist():
            address, size = start + page * PAGE, int(pages[page, 1]) - _IS_MAPPED
            if free_from <= address <= mapping.end - size:
                free_from = address + size
                yield Chunks(np.array([address]), np.array([size]), np.array([True]))
