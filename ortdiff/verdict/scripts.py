"""Joins the findings for a program's phases, and says how a Python program ended."""

from collections.abc import Sequence

from msgspec.structs import replace

from ortdiff.model.facts import Phase
from ortdiff.model.finding import Finding
from ortdiff.model.reasons import InLoop, LacksInput, OfScript
from ortdiff.model.recording import Recording, Stop
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB
from ortdiff.verdict.decide import FEWEST_STEPS_TO_END, unless_too_brief
from ortdiff.verdict.parts import parts_of

_NO_LEAK = (Verdict.RETAINED, Verdict.BOUNDED, Verdict.CLEAN)  # the most telling first


def of_all_phases(findings: Sequence[Finding], phases: Sequence[Phase], main: Recording) -> Finding:
    """The largest leak. Without one, each phase must rule a leak out, and the coarsest limit holds."""
    counted = [
        i for i, each in enumerate(findings) if each.verdict is Verdict.LEAK or not _is_warm_up(phases[i:])
    ]

    def weight(number: int) -> tuple[bool, bool, float]:
        found = findings[number]
        if found.verdict.rules_out_leak:
            return False, False, -_NO_LEAK.index(found.verdict)
        return found.verdict is Verdict.LEAK, True, found.byte_rate or 0

    number = max(reversed(counted), key=weight)
    found, shift = findings[number], phases[number].first - 1
    found = replace(found, window=found.window and (found.window[0] + shift, found.window[1] + shift))
    if not found.verdict.rules_out_leak:
        return _in_loop(found, phases[number], number, len(phases) - 1, main)
    limits = {
        name: max(values) if all(values := [getattr(findings[i], name) for i in counted]) else None
        for name in ("byte_limit", "rss_byte_limit", "lost_limit_bytes_per_iteration")
    }
    return replace(found, length=main.length, stopped_by=main.stopped_by, **limits)


def _is_warm_up(phases: Sequence[Phase]) -> bool:
    """Whether the first of them is a short one, with a long one after it."""
    first, *later = (each.last - each.first + 1 >= FEWEST_STEPS_TO_END for each in phases)
    return not first and any(later)


def _in_loop(found: Finding, phase: Phase, number: int, others: int, main: Recording) -> Finding:
    assert main.facts.script
    name = main.facts.script.name
    shared = {line for each in main.facts.script.phases if each != phase for line in each.lines}
    lines = [line for line in phase.lines if line not in shared] or phase.lines
    place = f"{name}:{lines[-1]}" if name and lines else name
    return found.with_caveat(InLoop(place or None, number + 1, others, phase.calls_per_turn))


def with_script_facts(found: Finding, main: Recording) -> Finding:
    if (script := main.facts.script) is None or not script.name:
        return found
    found = unless_too_brief(found, max(parts_of(main), key=lambda part: part.length))
    is_named = any(isinstance(each, InLoop) for each in found.caveats)
    if found.verdict is Verdict.LEAK and script.phases and not is_named:
        found = _in_loop(found, script.phases[0], 0, 0, main)
    if script.lacks_input and (not main.at or (script.has_more and found.verdict is not Verdict.LEAK)):
        return found.without_figures(Verdict.INCONCLUSIVE, LacksInput(f"{script.name}:{script.stopped_at}"))
    is_whole = found.verdict is Verdict.LEAK and main.stopped_by is Stop.ENDED and not script.repeated
    total = (found.byte_rate or 0) * found.length if is_whole else 0
    says_something = total >= MIB or script.repeated or script.stopped_at or script.session_bytes
    return found.with_caveat(OfScript(script, total if total >= MIB else None)) if says_something else found
