"""The live blocks of one process, from its ledger."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ortdiff.system.ledger import header
from ortdiff.system.ledger.memory import WORD, ProcessMemory, Words

AGENTS_CALLER = 1
_SPAN_BITS, _GRAIN_BITS, _ENTRIES = 14, 5, header.PAGE_BYTES // WORD
_NONE = np.zeros(0, np.int64)


class Overflow(Exception):
    """The ledger had no room for a block."""


@dataclass(frozen=True)
class Blocks:
    """Some entries of the ledger, and what they say."""

    entries: Words

    @cached_property
    def sizes(self) -> Words:
        return self.entries >> 28 & (1 << 36) - 1

    @property
    def taken(self) -> Words:
        """The bytes that malloc takes for each, with its header."""
        return np.maximum(32, (self.sizes + 23) // 16 * 16)

    @property
    def callers(self) -> Words:
        return self.entries >> 14 & header.CALLERS - 1

    @property
    def epochs(self) -> Words:
        return self.entries >> 2 & header.EPOCHS - 1

    @property
    def have_new_shape(self) -> Words:
        return self.entries >> 1 & 1


class Ledger:
    """It keeps a copy, so that each reading need only deal with what has changed. Raises OSError."""

    def __init__(self, memory: ProcessMemory) -> None:
        self.memory = memory
        self._entries = np.zeros((0, _ENTRIES), np.int64)
        self._spans = self._order = np.zeros(0, np.int64)  # of each page, and the pages by their spans
        self._epochs = [0, 0]

    def read(self, next_epoch: int) -> tuple[Blocks, Blocks]:
        """The blocks that were born since the reading before, and those that have died. Raises Overflow."""
        memory = self.memory
        memory.write(header.EPOCH_AT, min(next_epoch, header.EPOCHS - 1))
        _, _, last_page, has_overflowed = memory.words(header.ADDRESS, header.CALLERS_AT).tolist()
        if has_overflowed or next_epoch >= header.EPOCHS:
            raise Overflow
        count, known = last_page + 1, len(self._spans)
        self._spans = memory.words(header.SPANS_AT, header.SPANS_AT + count * WORD)
        self._order = np.argsort(self._spans, kind="stable")
        if count > len(self._entries):
            self._entries = np.concatenate(
                [self._entries, np.zeros((count * 5 // 4 - len(self._entries), _ENTRIES), np.int64)]
            )
        # A thread may have noted the epoch just before a reading, and changed its entry just after it.
        changed_in = memory.words(header.CHANGES_AT, header.CHANGES_AT + (count // 4 + 1) * WORD).view(
            np.uint16
        )
        is_changed = (changed_in[:count] >= self._epochs[-2]) | (np.arange(count) >= known)
        self._epochs = [self._epochs[-1], next_epoch]
        runs = (
            np.flatnonzero(np.diff(is_changed, prepend=False, append=False)) * header.PAGE_BYTES
            + header.ENTRIES_AT
        )
        parts = [memory.words(start, end) for start, end in runs.reshape(-1, 2).tolist()]
        pages = np.flatnonzero(is_changed)
        old, new = self._entries[pages].ravel(), np.concatenate([_NONE, *parts])
        self._entries[pages] = new.reshape(-1, _ENTRIES)
        changes = np.flatnonzero(old != new)
        born, died = new[changes], old[changes]
        return Blocks(born[born != 0]), Blocks(died[died != 0])

    def callers(self) -> Words:
        """The address of each, by its number."""
        return self.memory.words(header.CALLERS_AT, header.SPANS_AT)

    def listed(self) -> tuple[Words, Blocks]:
        """All of the latest reading, after their addresses, in order."""
        pages = self._order
        entries = self._entries[pages].ravel()
        places = np.flatnonzero(entries)
        grains = (self._spans[pages[places // _ENTRIES]] << _SPAN_BITS) + (places % _ENTRIES << _GRAIN_BITS)
        return grains + (entries[places] & 1) * 16, Blocks(entries[places])

    def freed_since(self) -> Words:
        """The numbers, among those listed, of the blocks that have died since the latest reading."""
        end = header.ENTRIES_AT + len(self._spans) * header.PAGE_BYTES
        now = self.memory.words(header.ENTRIES_AT, end).reshape(-1, _ENTRIES)[self._order]
        then = self._entries[self._order]
        return np.flatnonzero((now != then)[then != 0])

    def starting_at(self, addresses: Words) -> Blocks:
        addresses = addresses[(addresses > 0) & (addresses & 15 == 0)]
        pages = self._order[np.searchsorted(self._spans[self._order], addresses >> _SPAN_BITS, "right") - 1]
        places = pages * _ENTRIES + (addresses >> _GRAIN_BITS) % _ENTRIES
        entries = self._entries.ravel()[np.unique(places[self._spans[pages] == addresses >> _SPAN_BITS])]
        return Blocks(entries[entries != 0])
