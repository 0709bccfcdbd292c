"""Joins the findings for a script's phases, and says what ortdiff did to the script."""

from collections.abc import Sequence

from msgspec.structs import replace

from ortdiff.model.facts import Phase
from ortdiff.model.finding import Finding
from ortdiff.model.reasons import InLoop, OfScript
from ortdiff.model.recording import Recording, Stop
from ortdiff.model.verdict import Verdict
from ortdiff.units import MIB

_NO_LEAK = (Verdict.RETAINED, Verdict.BOUNDED, Verdict.CLEAN)  # the most telling first


def of_all_phases(findings: Sequence[Finding], phases: Sequence[Phase], main: Recording) -> Finding:
    """The largest leak. Without one, each phase must rule a leak out, and the coarsest limit holds."""

    def weight(number: int) -> tuple[bool, bool, float]:
        found = findings[number]
        if found.verdict.rules_out_leak:
            return False, False, -_NO_LEAK.index(found.verdict)
        return found.verdict is Verdict.LEAK, True, found.byte_rate or 0

    number = max(reversed(range(len(findings))), key=weight)
    found, shift = findings[number], phases[number].first - 1
    found = replace(found, window=found.window and (found.window[0] + shift, found.window[1] + shift))
    if not found.verdict.rules_out_leak:
        return _in_loop(found, phases[number], len(phases) - 1, main)
    limits = {
        name: max(values) if all(values := [getattr(each, name) for each in findings]) else None
        for name in ("byte_limit", "rss_byte_limit", "lost_limit_bytes_per_iteration")
    }
    return replace(found, length=main.length, stopped_by=main.stopped_by, **limits)


def _in_loop(found: Finding, phase: Phase, others: int, main: Recording) -> Finding:
    assert main.facts.script
    place = f"{main.facts.script.name}:{phase.lines[-1]}" if phase.lines else main.facts.script.name
    return found.with_caveat(InLoop(place, others, phase.calls_per_turn))


def with_script_facts(found: Finding, main: Recording) -> Finding:
    if (script := main.facts.script) is None:
        return found
    is_named = any(isinstance(each, InLoop) for each in found.caveats)
    if found.verdict is Verdict.LEAK and script.phases and not is_named:
        found = _in_loop(found, script.phases[0], 0, main)
    total = None
    if found.verdict is Verdict.LEAK and found.byte_rate and main.stopped_by is Stop.ENDED:
        passes = max((each.passes for each in script.repeated), default=1)
        total = found.byte_rate * found.length / passes if len(script.repeated) < 2 else None
    total = total if total and total >= MIB else None
    says_something = total or script.repeated or script.stopped_at or script.presses or script.session_bytes
    return found.with_caveat(OfScript(script, total)) if says_something else found
