"""Tells a loss that LeakSanitizer finds once from one that grows. It can find a leak, but never clear one."""

from collections.abc import Iterator

from ortdiff.results.finding import Kind
from ortdiff.results.measurement import Checks, Limits
from ortdiff.results.recording import Recording, Stop
from ortdiff.units import format_rate
from ortdiff.verdict.rise import Rise
from ortdiff.verdict.rule import Evidence
from ortdiff.verdict.trend import Shape, Trend

# A stale pointer on a stack can hide a block or two from one check, and not from the other.
_STRAY_BLOCKS = 2


def _rate(checks: Checks) -> float:
    few, many = checks.exit_losses[0], checks.exit_losses[-1]
    grows = (
        many.iterations > few.iterations
        and many.blocks - few.blocks > _STRAY_BLOCKS
        and many.bytes > few.bytes
    )
    return (many.bytes - few.bytes) / (many.iterations - few.iterations) if grows else 0


def evidence_of(checks: Checks, limits: Limits) -> Evidence | None:
    """Of a loss that grows. Its count is exact, and was fitted to no window."""
    if not (rate := checks.exit_losses and _rate(checks)):
        return None
    run = Recording(at=[checks.exit_losses[-1].iterations], seconds=[0], stopped_by=Stop.ITERATIONS)
    evidence = Evidence(run, limits, [Rise(trend=Trend(Shape.STEADY, rate, 0, (0, 0)), kind=Kind.LOST)])
    return evidence if evidence.leaks else None


def one_time_bytes(checks: Checks) -> int | None:
    if (
        not checks.exit_losses
        or (few := checks.exit_losses[0]).iterations >= (many := checks.exit_losses[-1]).iterations
    ):
        return None
    return (
        max(0, round(few.bytes - rate * few.iterations))
        if (rate := _rate(checks))
        else max(few.bytes, many.bytes)
    )


def caveats_of(checks: Checks) -> Iterator[str]:
    if failure := checks.exit_check_failure:
        yield f"the exit check failed: {failure.reason.removesuffix('.')}"
    if not checks.exit_losses:
        return
    few, many = checks.exit_losses[0], checks.exit_losses[-1]
    found = (
        f"LeakSanitizer found {few.bytes:,} B after {few.iterations:,} "
        f"iterations and {many.bytes:,} B after {many.iterations:,}"
    )
    if (once := one_time_bytes(checks)) is None:
        yield "too few iterations ran for the exit check"
    elif rate := _rate(checks):
        yield f"{found}: {format_rate(rate)} lost an iteration"
    else:
        yield (
            f"{found}: a one-time loss, harmless since it does not grow and exit frees it"
            if once
            else "LeakSanitizer found nothing lost at exit"
        )
