"""`ortdiff report --rejudge`: judges a saved result's recordings again. It starts no process."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, takewhile

from msgspec.structs import replace

from ortdiff import __version__
from ortdiff.compare.fixes import conclude, edges_of_claim
from ortdiff.compare.notes import notes_on
from ortdiff.compare.transitions import EVERYTHING, METRICS, Edge, find_edges, with_repeat
from ortdiff.errors import InputError
from ortdiff.model.cell import Cell
from ortdiff.model.finding import Finding
from ortdiff.model.recording import Mark, Recording
from ortdiff.model.result import Conclusion, Result
from ortdiff.model.signals import Signal
from ortdiff.model.verdict import Verdict
from ortdiff.results.older_files import recovered_checks
from ortdiff.verdict.judge import judge
from ortdiff.workflows.merge import join_results

_MOST_NAMED = 10


def rejudge_and_join(paths: Sequence[str], results: Sequence[Result]) -> Result:
    """Joining works out the notes anew, so those that tell of a change are added again."""
    again = [rejudge(result) for result in results]
    joined = join_results(paths, again)
    added = (
        note for old, new in zip(results, again, strict=True) for note in new.notes if note not in old.notes
    )
    return replace(joined, notes=tuple(dict.fromkeys([*joined.notes, *added])))


def rejudge(result: Result) -> Result:
    """Where a verdict or a transition changes, what rested on it is worked out again, or left out."""
    is_joined = not result.command
    cells = [cell if is_joined and _may_be_disputed(cell) else _rejudged_cell(cell) for cell in result.cells]
    edges = _edges(result, cells)
    standing = [edge for edge in edges if (edge.holds_across_results if is_joined else edge.is_established)]
    new = replace(result, cells=tuple(cells), transitions=tuple(edge.as_transition() for edge in standing))
    changes = [
        f"{cell.id} from {old.verdict} to {cell.verdict}"
        for old, cell in zip(result.cells, cells, strict=True)
        if cell.verdict is not old.verdict
    ]
    new = _with_conclusion(new)
    if not changes and new.transitions == result.transitions:
        return new
    outdated = notes_on(result.cells, _edges(result, result.cells))
    doubtful = [edge for edge in edges if edge.was_repeated and edge not in standing]
    kept = (note for note in result.notes if note not in outdated)
    notes = [*notes_on(cells, doubtful), *kept, _summary(changes)]
    if result.command[1:2] == ("bisect",):
        new = replace(new, settled=sum(cell.verdict.is_evidence for cell in cells) > 1 and edges == standing)
    if result.advice:
        notes.append("The advice is left out, since it rested on the earlier verdicts; run 'advise' again.")
    return replace(
        new, notes=tuple(notes), advice=None, recommended_version=None, avoid_versions=(), remedies=()
    )


def _may_be_disputed(cell: Cell) -> bool:
    """Two joined files that disagree leave a cell like this, with the recordings of only one of them."""
    return cell.verdict is Verdict.INCONCLUSIVE and cell.window is None


def _rejudged_cell(cell: Cell) -> Cell:
    first, *repeats = (_rejudged(cell, attempt) for attempt in range(1 + len(cell.repeats)))
    return reduce(with_repeat, repeats, replace(cell.with_finding(first), repeats=()))


def _rejudged(cell: Cell, attempt: int) -> Finding:
    """The stored finding stays where the file does not hold what it was drawn from."""
    measurement = cell.measurements[attempt]
    checks = measurement.checks or recovered_checks(cell, attempt)
    if fault := next(filter(None, map(_damage, measurement.recordings)), None):
        raise InputError(f"--rejudge: the samples of {cell.id!r} are damaged ({fault})")
    if checks and measurement.limits and (measurement.recordings or checks.failure):
        return judge(measurement.recordings, measurement.limits, checks)
    return (cell.finding, *cell.repeats)[attempt]


def _damage(recording: Recording) -> str | None:
    if len(recording.seconds) != len(recording.at):
        return "they lack their times"
    positions = ([0, *at] for at in (recording.at, *(series.at for series in recording.series.values())))
    if any(a >= b for at in positions for a, b in pairwise(at)):
        return "their positions do not increase"
    if (
        recording.at
        and Signal.RSS in recording.marks.get(Mark.IMPORTED, {})
        and not recording.values(Signal.RSS)
    ):
        return "they lack the RSS"
    return None


def _edges(result: Result, cells: Sequence[Cell]) -> list[Edge]:
    """Those that the result's own command looks for."""
    if result.claim:
        return edges_of_claim(cells)
    if result.command[1:2] != ("bisect",):
        return find_edges(cells)
    flags = dict(pairwise(takewhile(lambda word: word != "--", result.command)))
    return find_edges(cells, METRICS.get(flags.get("--metric", "leak").lower(), EVERYTHING))


def _with_conclusion(result: Result) -> Result:
    stored = result.claim
    if stored is None:
        return result
    broken, fixed = (
        result.cell(stored.broken_cell),
        result.cell(stored.fixed_cell) if stored.fixed_cell else None,
    )
    if fixed is None and broken.verdict is Verdict.LEAK:
        reason = (
            f"{broken.name} is now judged to leak, but the other build was never run; run 'verify' again."
        )
        return replace(
            result, conclusion=Conclusion.INCONCLUSIVE, claim=replace(stored, reason=reason), settled=False
        )
    conclusion, claim = conclude(broken, fixed)
    if conclusion is result.conclusion:
        claim = replace(
            claim, first_fixed_release=stored.first_fixed_release, release_finding=stored.release_finding
        )
    return replace(result, conclusion=conclusion, claim=claim, settled=conclusion.is_an_answer)


def _summary(changes: Sequence[str]) -> str:
    more = f", and {len(changes) - _MOST_NAMED} more" if len(changes) > _MOST_NAMED else ""
    changed = ", ".join(changes[:_MOST_NAMED]) + more if changes else "the transitions"
    return f"Judged again by ortdiff {__version__}, which changed {changed}."
