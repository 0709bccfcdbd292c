"""Tells a loss that LeakSanitizer finds once from one that grows with the iterations."""

from collections.abc import Sequence

from msgspec.structs import replace

from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Cell, Loss, Memory, without_figures
from ortdiff.results.trace import Axis, Signal
from ortdiff.units import format_rate
from ortdiff.verdict.wording import add_clause

# A stale pointer on a stack can hide a block or two from one check, and not from the other.
_STRAY_BLOCKS = 2


def with_exit_losses(cell: Cell, losses: Sequence[Loss]) -> Cell:
    """The sanitizer sees only unreachable memory, so it can find a leak but never clear one."""
    few, many = losses
    cell, added = replace(cell, exit_losses=tuple(losses)), many.iterations - few.iterations
    seen = (
        f"{few.bytes:,} B after {few.iterations:,} iterations and {many.bytes:,} B after {many.iterations:,}"
    )
    if added <= 0:
        return replace(cell, reason=add_clause(cell.reason, "too few iterations ran for the exit check"))
    if many.blocks - few.blocks > _STRAY_BLOCKS and many.bytes > few.bytes:
        rate = (many.bytes - few.bytes) / added
        cell = replace(cell, one_time_bytes=max(0, round(few.bytes - rate * few.iterations)))
        grows = f"LeakSanitizer found {seen}: {format_rate(rate)} lost an iteration"
        if cell.verdict is Verdict.LEAK and (cell.bytes_per_iteration or cell.bytes_per_second):
            return replace(cell, reason=add_clause(cell.reason, grows))
        return replace(
            without_figures(cell, Verdict.LEAK, grows + "."),
            axis=Axis.ITERATION,
            signal=Signal.HEAP,
            memory=Memory.HEAP,
            bytes_per_iteration=round(rate, 1),
            interval=(round(rate, 1), round(rate, 1)),
            iterations=many.iterations,
        )
    harmless = (
        f"LeakSanitizer found {seen}: a one-time loss, harmless since it does not grow and exit frees it"
    )
    clause = harmless if many.bytes or few.bytes else "LeakSanitizer found nothing lost at exit"
    return replace(cell, one_time_bytes=max(few.bytes, many.bytes), reason=add_clause(cell.reason, clause))
