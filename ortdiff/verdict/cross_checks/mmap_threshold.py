"""From outside, what malloc keeps looks like a leak. With a fixed mmap threshold it keeps no large block."""

from msgspec.structs import replace

from ortdiff.model.finding import Finding
from ortdiff.model.measurement import Limits
from ortdiff.model.reasons import KeptByMalloc, Note
from ortdiff.model.recording import Capability, Recording
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.verdict.estimate.evidence import weigh
from ortdiff.verdict.estimate.growth import State
from ortdiff.verdict.estimate.pace import threshold_of
from ortdiff.verdict.estimate.sides import host_side
from ortdiff.verdict.host import judge_host

_MOST_LEFT = 1 / 3  # of the leak's rate


def may_be_retention(main: Recording, found: Finding) -> bool:
    is_unexplained = found.verdict is Verdict.LEAK and found.signal == Signal.RSS
    return is_unexplained and main.can(Capability.SET_MALLOC) and not main.can(Capability.TRIM)


def limit_if_gone(check: Recording, leak: Finding, limits: Limits) -> float | None:
    """None unless the check rules the leak out. It is noisier, since RSS then follows each large block."""
    evidence = None if check.failure else weigh(check, host_side(check), threshold_of(check, limits))
    if evidence is None or evidence.leaks or check.length < (leak.evident_by or leak.length / 2):
        return None
    growth = evidence.in_bytes[Signal.RSS]
    rate, margin = growth.trend.rate, growth.trend.margin
    is_gone = rate + margin <= _MOST_LEFT * (leak.byte_rate or 0) and growth.state is not State.CREEPING
    return round(evidence.byte_limit or 0, 1) if is_gone else None


def with_fixed_threshold(found: Finding, check: Recording, limits: Limits) -> Finding:
    if not (found.verdict is Verdict.LEAK and found.byte_rate):
        return found
    if judge_host(check, limits).verdict is Verdict.LEAK:
        return found.with_caveat(Note.NOT_MALLOCS_DOING)
    if (limit := limit_if_gone(check, found, limits)) is None:
        return found
    return replace(
        found.without_figures(Verdict.RETAINED, KeptByMalloc(found.byte_rate)),
        meter=found.meter,
        length=check.length,
        window=(check.length / 2, check.length),
        byte_limit=limit,
        rss_byte_limit=limit,
    )
