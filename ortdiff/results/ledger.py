"""What the ledger showed: the course of each place that allocates."""

from bisect import bisect_left, bisect_right
from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace


class Use(StrEnum):
    """What some blocks are known to be for."""

    NEW_SHAPE = "new_shape"  # born in a Run whose input shapes were new to its session
    REGION = "region"  # a large block of ORT's, as its arena takes
    SPARE = "spare"  # freed by the program, and waiting in numpy's cache


PLANS, ARENA, NUMPYS_CACHE = (
    "ORT's plans for each input shape",
    "ORT's arena",
    "numpy's cache of small buffers",
)
USES = {PLANS: Use.NEW_SHAPE, ARENA: Use.REGION, NUMPYS_CACHE: Use.SPARE}  # by the name of their growth


class Allocator(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A caller of malloc, with one size of block; or all the minor callers of one library."""

    library: str | None = None
    package: str | None = None
    where: str | None = None  # the caller's place in the library's file
    is_small: bool = False
    use: Use | None = None
    in_table_of: str | None = None  # a package, if most of them are only in a table that it made before them
    # Bytes, one figure for each reading:
    live: list[int] = field(default_factory=list)  # more than at the first reading
    kept: list[int] = field(default_factory=list)  # born from the first to that one, and alive at the last
    lost: list[int] = field(default_factory=list)  # the same, of blocks that the latest scan could not reach


class Ledger(Struct, frozen=True, kw_only=True):
    at: list[float] = field(default_factory=list)  # the position of each reading
    total: list[int] = field(default_factory=list)  # as `live`, with the agents' own blocks
    allocators: tuple[Allocator, ...] = ()
    scanned_at: float = 0
    lost_at_end: int | None = None  # bytes, of any age, in a program that ended too soon to be judged
    has_overflowed: bool = False

    def between(self, first: float, last: float, shift: float = 0) -> "Ledger":
        part = slice(bisect_left(self.at, first), bisect_right(self.at, last))
        return replace(
            self,
            at=[x - shift for x in self.at[part]],
            total=self.total[part],
            allocators=tuple(
                replace(each, live=each.live[part], kept=each.kept[part], lost=each.lost[part])
                for each in self.allocators
            ),
            scanned_at=self.scanned_at - shift,
        )
