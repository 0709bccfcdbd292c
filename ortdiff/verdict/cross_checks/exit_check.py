"""Tells a loss that LeakSanitizer finds once from one that grows with the iterations."""

from msgspec.structs import replace

from ortdiff.model.finding import Finding, Memory
from ortdiff.model.measurement import Checks, Loss
from ortdiff.model.reasons import ExitCheckFailed, LostEachIteration, LostOnce, Note
from ortdiff.model.recording import Axis
from ortdiff.model.signals import METERS, Signal
from ortdiff.model.verdict import Verdict

# A stale pointer on a stack can hide a block or two from one check, and not from the other.
_STRAY_BLOCKS = 2


def with_exit_check(found: Finding, checks: Checks) -> Finding:
    """The sanitizer sees only unreachable memory, so it can find a leak but never clear one."""
    if failure := checks.exit_check_failure:
        is_leak = found.verdict is Verdict.LEAK
        return found.with_caveat(ExitCheckFailed(failure.reason)) if is_leak else found.failed(failure)
    if not checks.exit_losses:
        return found
    few, many = checks.exit_losses[0], checks.exit_losses[-1]
    if many.iterations <= few.iterations:
        return found.with_caveat(Note.EXIT_CHECK_TOO_SHORT)
    if many.blocks - few.blocks > _STRAY_BLOCKS and many.bytes > few.bytes:
        return _with_growing_loss(found, few, many)
    caveat = LostOnce(few, many) if many.bytes or few.bytes else Note.NOTHING_LOST_AT_EXIT
    return replace(found, one_time_bytes=max(few.bytes, many.bytes)).with_caveat(caveat)


def _with_growing_loss(found: Finding, few: Loss, many: Loss) -> Finding:
    rate = (many.bytes - few.bytes) / (many.iterations - few.iterations)
    loss = LostEachIteration(few, many, rate)
    found = replace(found, one_time_bytes=max(0, round(few.bytes - rate * few.iterations)))
    if found.verdict is Verdict.LEAK and found.byte_rate:
        return found.with_caveat(loss)
    return replace(
        found.without_figures(Verdict.LEAK, loss),
        axis=Axis.ITERATION,
        length=many.iterations,
        meter=METERS[Signal.HEAP],
        memory=Memory.HEAP,
        byte_rate=round(rate, 1),
        interval=(round(rate, 1), round(rate, 1)),
    )
