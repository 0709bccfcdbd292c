"""Finds the blocks that no pointer reaches, by marking from roots, as LeakSanitizer does.

Any word that holds an address within a block counts as a pointer, so an error makes a block look reachable.
The roots are all the writable memory but malloc's own, and the blocks that are older than those in question.
The same pointers show the tables that were made in advance, as a native cache's is.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from ortdiff.system.ledger import header
from ortdiff.system.ledger.blocks import Blocks, Ledger
from ortdiff.system.ledger.memory import WORD, Mapping, ProcessMemory, Words

_PATIENCE_S = 0.1
_ROOT = -1
_NEVER_MAPPED_BYTES = 2048  # so small a block is never a mapping of its own
_TABLE_BYTES, _MOST_TABLES = 16 << 10, 8
_MOST_PARTS = 16  # blocks for each entry; a block that only starts a long list is no table
_ADDRESS_BITS, _DIGIT_BITS = (1 << 48) - 1, 30


class Scan:
    """Of the blocks born from that epoch on. The ledger must have just been read. Raises OSError."""

    def __init__(self, ledger: Ledger, first_epoch: int, is_python: bool) -> None:
        starts, blocks = ledger.listed()
        self._blocks, self._is_suspect = blocks, blocks.epochs >= first_epoch
        sources, targets = _pointers(ledger.memory, starts, blocks.sizes, self._is_suspect, is_python)
        # A thread that is not held, such as a server's timer, may free a block meanwhile, so it reached that.
        freed = ledger.freed_since()
        self._sources, self._targets = (
            np.append(sources, np.full_like(freed, _ROOT)),
            np.append(targets, freed),
        )
        self._is_lost = self._unreached(np.ones(len(self._sources), bool))
        self.lost = Blocks(blocks.entries[self._is_lost])

    def _unreached(self, is_followed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        sources, targets = self._sources[is_followed], self._targets[is_followed]
        sources = np.where(self._is_suspect[sources], sources, _ROOT)
        return self._is_suspect & ~_reached(sources, targets, len(self._is_suspect))

    def tables(self, owner_of: Callable[[int], str | None]) -> Iterator[tuple[str, Blocks]]:
        """What is reached only through large blocks that are older than their entries, by who made those.

        A table that doubles as it fills is younger than half of its entries.
        """
        blocks, sources = self._blocks, self._sources
        is_entry = (sources != _ROOT) & (blocks.sizes[sources] >= _TABLE_BYTES)
        is_entry &= blocks.epochs[sources] <= blocks.epochs[self._targets]
        tables, counts = np.unique(sources[is_entry], return_counts=True)
        tables = tables[np.argsort(-counts)[:_MOST_TABLES]]
        owners = [owner_of(caller) for caller in blocks.callers[tables].tolist()]
        for owner in dict.fromkeys(filter(None, owners)):
            is_cut = is_entry & np.isin(sources, tables[[each == owner for each in owners]])
            is_held = self._unreached(~is_cut) & ~self._is_lost
            if is_held.sum() <= _MOST_PARTS * is_cut.sum():
                yield owner, Blocks(blocks.entries[is_held])


@contextlib.contextmanager
def at_rest(pid: int, may_stop: bool) -> Iterator[None]:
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
    with contextlib.suppress(OSError):  # a thread may end meanwhile
        stats = (path.read_bytes() for path in Path(f"/proc/{pid}/task").glob("*/stat"))
        return any(stat.rpartition(b")")[2].startswith(b" R") for stat in stats)
    return True


def _pointers(
    memory: ProcessMemory, starts: Words, sizes: Words, is_suspect: NDArray[np.bool_], is_python: bool
) -> tuple[Words, Words]:
    """For each pointer into a suspect: the number of the block that holds it, and of its target."""
    ends, suspects, small = starts + sizes, np.flatnonzero(is_suspect), starts[sizes < _NEVER_MAPPED_BYTES]
    firsts, lasts = starts[suspects], ends[suspects]
    all_sources, all_targets = [suspects[:0]], [suspects[:0]]
    for mapping in filter(_may_hold_pointers, memory.mappings() if len(suspects) else ()):
        # What lies between two small blocks of one mapping is malloc's free space, full of stale pointers.
        own = small[slice(*np.searchsorted(small, [mapping.start, mapping.end]))].tolist() or [0]
        low, high = (mapping.start, mapping.end) if mapping.name == "[heap]" else (own[0], own[-1])
        for start, end in memory.used_ranges(mapping):
            words = memory.words(start, end)
            for values in (words & _ADDRESS_BITS, *([_as_python_integers(words)] if is_python else [])):
                places = np.flatnonzero((values >= firsts[0]) & (values < lasts[-1]))
                if not len(places):
                    continue
                targets = np.searchsorted(firsts, values[places], "right") - 1
                hits = values[places] < lasts[targets]
                holders, targets = start + places[hits] * WORD, suspects[targets[hits]]
                sources = np.searchsorted(starts, holders, "right") - 1
                is_inside = (sources >= 0) & (holders < ends[sources])
                counts = is_inside | (holders < low) | (holders >= high)
                all_sources.append(np.where(is_inside, sources, _ROOT)[counts])
                all_targets.append(targets[counts])
    return np.concatenate(all_sources), np.concatenate(all_targets)


def _may_hold_pointers(mapping: Mapping) -> bool:
    """Reading a device's memory could have an effect."""
    is_ours = mapping.start == header.ADDRESS
    return (
        mapping.permissions[:2] == "rw"
        and mapping.permissions[3] == "p"
        and not (is_ours or mapping.name.startswith("/dev/"))
    )


def _as_python_integers(words: Words) -> Words:
    """With ctypes, a program can hold a block by its address, in two digits of 30 bits."""
    return words & 0xFFFF_FFFF | words >> 32 << _DIGIT_BITS


def _reached(sources: Words, targets: Words, count: int) -> NDArray[np.bool_]:
    """One pointer at a time, since a linked list may be a million blocks deep."""
    is_reached = np.zeros(count, bool)
    is_reached[targets[sources == _ROOT]] = True
    is_open = (sources != _ROOT) & ~is_reached[targets]
    order = np.argsort(sources[is_open], kind="stable")
    sources, targets = sources[is_open][order], targets[is_open][order]
    firsts, edges, marks = np.searchsorted(sources, np.arange(count + 1)).data, targets.data, is_reached.data
    waiting = np.unique(sources[is_reached[sources]]).tolist()
    while waiting:
        source = waiting.pop()
        for target in edges[firsts[source] : firsts[source + 1]]:
            if not marks[target]:
                marks[target] = True
                waiting.append(target)
    return is_reached
