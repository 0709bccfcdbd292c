"""Joins the findings for a program's phases, and says how a Python program ended."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from ortdiff.results.facts import Phase, ScriptFacts
from ortdiff.results.finding import Finding
from ortdiff.results.recording import Recording, Stop
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import MIB, format_rate, format_size
from ortdiff.verdict.rule import BOUNDED_BYTES, FEWEST_STEPS_TO_END

_NO_LEAK = (Verdict.RETAINED, Verdict.BOUNDED, Verdict.CLEAN)  # the most telling first
_FEWEST_RELOADS = 3


def of_all_phases(findings: Sequence[Finding], phases: Sequence[Phase], main: Recording) -> Finding:
    """The largest leak. Without one, each phase must rule a leak out, and the coarsest limit holds."""
    counted = [
        i for i, each in enumerate(findings) if each.verdict is Verdict.LEAK or not _is_warm_up(phases[i:])
    ]

    def weight(number: int) -> tuple[bool, bool, float, float]:
        found = findings[number]
        if found.verdict.rules_out_leak:
            return False, False, -_NO_LEAK.index(found.verdict), found.byte_limit or 0
        return found.verdict is Verdict.LEAK, True, found.byte_rate or 0, 0

    number = max(reversed(counted), key=weight)
    found, shift = findings[number], phases[number].first - 1
    found = replace(found, window=found.window and (found.window[0] + shift, found.window[1] + shift))
    if not found.verdict.rules_out_leak:
        return found.with_caveats(in_loop(found, phases[number], number, len(phases) - 1, main))
    limits = {
        name: max(values) if all(values := [getattr(findings[i], name) for i in counted]) else None
        for name in (
            "limit_bytes_per_iteration",
            "rss_limit_bytes_per_iteration",
            "lost_limit_bytes_per_iteration",
        )
    }
    found = replace(found, iterations=round(main.length), stopped_by=main.stopped_by, **limits)
    return found.overruled(Verdict.INCONCLUSIVE, kept) if (kept := _kept_by_reloads(phases, main)) else found


def _is_warm_up(phases: Sequence[Phase]) -> bool:
    """Whether the first of them is a short one, with a long one after it."""
    first, *later = (each.last - each.first + 1 >= FEWEST_STEPS_TO_END for each in phases)
    return not first and any(later)


def _kept_by_reloads(phases: Sequence[Phase], main: Recording) -> str | None:
    """One loop, on one session after another, may be level on each and a step higher than on the last."""
    heap = main.series.get(Signal.HEAP) or main.series[Signal.RSS]
    reloads = [each for each in phases if each.lines == phases[-1].lines]
    levels = [heap.point_from((each.first + each.last) / 2)[1] for each in reloads]
    steps = [b - a for a, b in pairwise(levels)]
    if len(reloads) < _FEWEST_RELOADS or min(steps) < max(BOUNDED_BYTES, max(steps) / 2):
        return None
    holder = f", in `{main.facts.kept_across_phases}`" if main.facts.kept_across_phases else ""
    kept = f"each of {len(reloads)} reloads kept {format_rate(sum(steps) / len(steps))}{holder}"
    return (
        f"No loop leaked, but {kept}; that is too few to tell "
        "a leak from a pool, so make it reload more often."
    )


def in_loop(found: Finding, phase: Phase, number: int, others: int, main: Recording) -> str:
    assert main.facts.script
    name = main.facts.script.name
    shared = {line for each in main.facts.script.phases if each != phase for line in each.lines}
    lines = [line for line in phase.lines if line not in shared] or phase.lines
    place = f"{name}:{lines[-1]}" if name and lines else name
    text = f"this is the loop around {place}" if place else f"this is loop {number + 1}"
    if others:
        text += f", of the {'script' if place else 'program'}'s {others + 1} phases"
    if phase.calls_per_turn > 1 and found.byte_rate:
        each = format_rate(found.byte_rate * phase.calls_per_turn)
        text += f", at {each} for each turn of {phase.calls_per_turn} iterations"
    return text


def clauses_on(script: ScriptFacts, found: Finding, main: Recording) -> Iterator[str]:
    total = (found.byte_rate or 0) * found.length
    if main.stopped_by is Stop.ENDED and total >= MIB:
        yield f"that is {format_size(total)} by the end of the script"
    if script.session_bytes:
        sizes = [
            format_size(max(0, size or 0))
            for size in (script.session_bytes, script.arena_bytes, script.output_bytes)
        ]
        run = (
            f", and its first run {sizes[1]} in the arena and {sizes[2]} of outputs"
            if script.output_bytes
            else ""
        )
        yield f"its session takes {sizes[0]} for the weights and the graph{run}"
        arena = (
            ", and arena_shrinkage or enable_cpu_mem_arena=false spares the arena"
            if script.arena_bytes
            else ""
        )
        yield f"dropping the session and its outputs gives that back{arena}"
    if script.stopped_at:
        rest = ", so what follows that line was not measured" if script.has_more else ""
        cause = "it ended for want of input (--stdin)" if script.lacks_input else "ortdiff stopped the script"
        yield f"{cause} at {script.name}:{script.stopped_at}{rest}"
