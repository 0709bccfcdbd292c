"""Finds the blocks that no pointer reaches, as LeakSanitizer does. Import it late, since it needs numpy.

Any word that holds an address within a block counts as a pointer, so an error makes a block look reachable.
The exception is a program that hides its pointers, as in Python integers; the verdict allows for that.
"""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from ortdiff.system.heap_scan.chunks import HEADER_BYTES, Chunks, list_chunks
from ortdiff.system.heap_scan.memory import WORD, ProcessMemory, Words

_DEEPEST_STRUCTURE = 16  # levels of blocks that only lost blocks point to
_PATIENCE_S = 0.1
_ROOT = -1  # stands for any memory outside the heap


def lost_bytes(pid: int, may_stop: bool = False) -> int | None:
    """None if the process may not be read, or its heap does not parse. It must be paused."""
    try:
        with (
            _at_rest(pid, may_stop),
            open(f"/proc/{pid}/mem", "rb", 0) as file,
            open(f"/proc/{pid}/pagemap", "rb", 0) as pagemap,
        ):
            memory = ProcessMemory(pid, file, pagemap)
            chunks = list_chunks(memory)
            if chunks is None:
                return None
            sources, targets = _pointers(memory, chunks)
    except (
        OSError,
        ValueError,
        psutil.Error,
    ):  # a short read is a ValueError: a thread unmapped something meanwhile
        return None
    is_lost = np.zeros(len(chunks.sizes) + 1, bool)  # the extra one is for _ROOT
    for _ in range(_DEEPEST_STRUCTURE):
        is_pointed_to = np.zeros(len(chunks.sizes), bool)
        is_pointed_to[targets[~is_lost[sources]]] = True
        found = chunks.in_use & ~is_pointed_to
        if np.array_equal(found, is_lost[:-1]):
            break
        is_lost[:-1] = found
    return int(chunks.sizes[is_lost[:-1]].sum())


@contextlib.contextmanager
def _at_rest(pid: int, may_stop: bool) -> Iterator[None]:
    """Only the threads that call ORT are held. A stop interrupts system calls, which Python retries."""
    process = psutil.Process(pid)
    if may_stop:
        process.suspend()
    try:
        deadline = time.monotonic() + _PATIENCE_S
        while _is_running(pid) and time.monotonic() < deadline:
            time.sleep(0.001)
        yield
    finally:
        if may_stop:
            process.resume()


def _is_running(pid: int) -> bool:
    stats = (path.read_bytes() for path in Path(f"/proc/{pid}/task").glob("*/stat"))
    return any(stat.rpartition(b")")[2].startswith(b" R") for stat in stats)


def _pointers(memory: ProcessMemory, chunks: Chunks) -> tuple[Words, Words]:
    """For each pointer into a chunk: the number of the chunk that holds it, and of its target."""
    starts, ends = chunks.addresses + HEADER_BYTES, chunks.addresses + chunks.sizes

    def chunk_at(addresses: Words, overhang: int) -> Words:
        numbers = np.searchsorted(starts, addresses, "right") - 1
        return np.where((numbers >= 0) & (addresses < ends[numbers] + overhang), numbers, _ROOT)

    all_sources, all_targets = [], []
    for mapping in memory.mappings:
        for start, end in memory.used_ranges(mapping):
            words = memory.words(start, end)
            places = np.flatnonzero((words >= starts[0]) & (words < ends[-1]))
            # A block's last word lies in the next chunk's header. Only malloc's own lists point at that.
            sources, targets = chunk_at(start + places * WORD, WORD), chunk_at(words[places], 0)
            counts = (targets != _ROOT) & (targets != sources) & ((sources == _ROOT) | chunks.in_use[sources])
            all_sources.append(sources[counts])
            all_targets.append(targets[counts])
    return np.concatenate(all_sources), np.concatenate(all_targets)
