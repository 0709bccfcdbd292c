"""From outside, what malloc keeps looks like a leak. With a fixed mmap threshold it keeps no large block."""

from msgspec.structs import replace

from ortdiff.model.finding import Finding
from ortdiff.model.reasons import KeptByMalloc, Note
from ortdiff.model.recording import Capability, Recording
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict


def may_be_retention(main: Recording, found: Finding) -> bool:
    is_unexplained = found.verdict is Verdict.LEAK and found.signal == Signal.RSS
    return is_unexplained and main.can(Capability.SET_MALLOC) and not main.can(Capability.TRIM)


def rules_out(check: Finding, leak: Finding) -> bool:
    is_sharp = (check.byte_limit or 0) <= (leak.byte_rate or 0) / 2
    return check.verdict.rules_out_leak and is_sharp and check.length >= (leak.evident_by or leak.length)


def with_fixed_threshold(found: Finding, check: Finding) -> Finding:
    if check.verdict is Verdict.LEAK:
        return found.with_caveat(Note.NOT_MALLOCS_DOING)
    if not rules_out(check, found):
        return found
    return replace(
        check, verdict=Verdict.RETAINED, meter=found.meter, reason=KeptByMalloc(found.byte_rate or 0)
    )
