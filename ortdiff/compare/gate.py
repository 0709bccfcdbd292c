"""What `--fail-on` asks of a cell: the work was done, on the right provider, and was measured to its end."""

from collections.abc import Iterator
from itertools import chain

from ortdiff.results.cell import Cell
from ortdiff.results.facts import Unprobed
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Axis, Recording, Stop
from ortdiff.results.result import Result
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_rate
from ortdiff.verdict.rise import SHARP_LIMIT_BYTES, threshold_of
from ortdiff.verdict.wording import per_unit, rounded_up

# Where no agent can be had, a program that is not idle is taken to work.
_NO_AGENT_HERE = (Unprobed.TURNED_OFF, Unprobed.PLATFORM, Unprobed.NO_COMPILER, Unprobed.BUILD_FAILED)


def shortfalls(result: Result) -> Iterator[tuple[Cell, str]]:
    """Each cell that cannot pass, with the reason. One that leaks has its answer."""
    stepped = {each.name for each in result.scenarios if each.kind in ("scenario", "model")}
    for cell in result.cells:
        if not cell.verdict.is_evidence:  # which also takes the provider and the build that were asked for
            yield cell, f"{cell.verdict}. {cell.reason}"
        elif cell.verdict is not Verdict.LEAK and cell.recordings:
            needs = _needs(cell.recordings[0], cell.scenario in stepped)
            needs = chain(needs, _sharp_limit(cell, result.limits))
            yield from [(cell, reason) for is_met, reason in needs if not is_met][:1]


def _sharp_limit(cell: Cell, limits: Limits | None) -> Iterator[tuple[object, str]]:
    if limits and limits.needs_sharp_limit:
        most = threshold_of(cell.recordings[0], limits) or SHARP_LIMIT_BYTES
        yield (
            limits.threshold_bytes or cell.axis is not Axis.SECOND,
            "No iterations were counted; mark them with --count, or give a --threshold for a second.",
        )
        found = f"A leak of up to {rounded_up(cell.byte_limit)} {per_unit(cell.axis)} could have gone unseen"
        yield (
            (cell.byte_limit or 0) <= most + 0.1,
            f"{found}, and a pass needs {format_rate(most)}; let it run for longer, or give a --threshold.",
        )


def _needs(main: Recording, takes_steps: bool) -> Iterator[tuple[object, str]]:
    facts, script = main.facts, main.facts.script
    yield not facts.missed_python, "The agent could not get into a Python that had loaded ORT."
    if facts.unprobed:
        has_worked = main.axis is not Axis.SECOND or facts.unprobed in _NO_AGENT_HERE
        yield has_worked, "No Run was seen; mark the program's iterations with --count."
    else:
        is_a_loop_of_sessions = 2 * (facts.sessions or 0) >= main.length
        yield takes_steps or facts.runs or is_a_loop_of_sessions, "The program made no Run."
    yield not facts.has_stalled, "The program stopped calling ORT without ending, and may hang."
    yield (
        2 * facts.unread_iterations <= main.length,
        "Most of the work was done by processes that ended unread.",
    )
    if script and script.has_more:
        is_as_asked = main.stopped_by in (Stop.ITERATIONS, Stop.DURATION)
        yield (
            is_as_asked,
            f"What follows {script.name}:{script.stopped_at} was not measured; raise --timeout.",
        )
