"""Where a process has its ledger, as agents/native/ledger.c lays it out. It needs no numpy."""

import struct
from typing import NamedTuple

ADDRESS, MAGIC = 0x2000_0000_0000, 0x6F72_746C_6564_6731
PAGE_BYTES, PAGES, CALLERS, EPOCHS = 4096, 1 << 17, 1 << 14, 1 << 12
EPOCH_AT, CALLERS_AT = ADDRESS + 8, ADDRESS + 32
SPANS_AT = CALLERS_AT + 8 * CALLERS
CHANGES_AT = SPANS_AT + 8 * PAGES
ENTRIES_AT = -(-(CHANGES_AT + 2 * PAGES + (4 << 20)) // PAGE_BYTES) * PAGE_BYTES


class Header(NamedTuple):
    epoch: int
    pages: int  # of entries, that are in use
    has_overflowed: int


def header_of(pid: int) -> Header | None:
    """None if the process has no ledger, or may not be read."""
    try:
        with open(f"/proc/{pid}/mem", "rb", 0) as memory:
            memory.seek(ADDRESS)
            magic, *fields = struct.unpack("4Q", memory.read(32))
    except (OSError, struct.error):
        return None
    return Header(*fields) if magic == MAGIC else None
