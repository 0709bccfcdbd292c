"""The words that all report formats share. Everything here is plain text, for each format to escape."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ortdiff.compare.budgets import BudgetStatus, BudgetUse
from ortdiff.compare.gaps import gap_between
from ortdiff.compare.transitions import changed_footprints
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell, format_settings
from ortdiff.results.finding import Finding, Growth, Kind, Memory
from ortdiff.results.recording import Axis, Mark
from ortdiff.results.result import Budget, Change, Result, Transition
from ortdiff.results.signals import HANDLES_OF, Signal
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_rate, format_size, format_step
from ortdiff.verdict.wording import leak_size, pace, per_unit

UPSTREAM = "https://github.com/microsoft/onnxruntime"
_COUNTED: dict[str | None, str] = {Signal.DESCRIPTORS: "fd", Signal.THREADS: "thread"}
MOST_GROWTHS = 5
_NOTABLE_DRIFT = 0.5  # on a shared machine, step times wander by a good part of this
_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Control characters, bidirectional overrides, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Entry:
    lead: str
    details: Sequence[str] = ()
    code: str | None = None
    is_detail: bool = False  # a terminal shows it only with --verbose


@dataclass(frozen=True)
class Section:
    title: str
    entries: Sequence[Entry]
    is_detail: bool = False


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("?", _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def rate_of(found: Finding) -> str:
    """Short enough for a cell of the matrix; empty if nothing leaks."""
    if found.verdict is not Verdict.LEAK:
        return ""
    unit = {Axis.SECOND: "/s", Axis.ROUND: "/round"}.get(found.axis, "")
    rate = format_rate(found.byte_rate or 0) + unit + (" GPU" if found.memory is Memory.GPU else "")
    if count := found.count_rate:
        counted = (
            f"{count:.2g} {_COUNTED.get(found.signal, (found.signal or '').removeprefix(HANDLES_OF))}{unit}"
        )
        return f"{rate} + {counted}" if found.byte_rate else counted
    return rate


def pace_of(found: Finding) -> str:
    return rate_of(found) + (" an iteration" if found.axis is Axis.ITERATION else "")


def heading_of(cell: Cell) -> str:
    """Of the cell's column, within its scenario."""
    return " ".join(filter(None, [cell.provider, format_settings(cell.settings)]))


def row_of(cell: Cell) -> str:
    return cell.name + (
        f" ({cell.build.source})" if cell.build.source in (Origin.NIGHTLY, Origin.CONDA) else ""
    )


@dataclass(frozen=True)
class Grid:
    """The matrix of one scenario."""

    scenario: str
    rows: list[str]
    headings: list[str]
    cells: dict[tuple[str, str], Cell]  # by row and heading
    gaps: dict[str, str]  # by row, words for the releases between it and the row above

    def column(self, heading: str) -> list[Cell]:
        return [self.cells[row, heading] for row in self.rows if (row, heading) in self.cells]


def grids_of(result: Result) -> list[Grid]:
    by_scenario: dict[str, dict[tuple[str, str], Cell]] = {}
    for cell in result.cells:
        by_scenario.setdefault(cell.scenario, {})[row_of(cell), heading_of(cell)] = cell
    return [
        Grid(
            scenario,
            list(dict.fromkeys(r for r, _ in cells)),
            list(dict.fromkeys(h for _, h in cells)),
            cells,
            _gaps_in(result, cells),
        )
        for scenario, cells in by_scenario.items()
    ]


def _gaps_in(result: Result, cells: dict[tuple[str, str], Cell]) -> dict[str, str]:
    """Where the columns' packages differ in their releases, the largest gap."""
    gaps, headings = {}, {heading for _, heading in cells}
    for above, row in pairwise(dict.fromkeys(row for row, _ in cells)):
        pairs = [(cells[above, h], cells[row, h]) for h in headings if {(above, h), (row, h)} <= cells.keys()]
        if found := [gap for pair in pairs if (gap := gap_between(result, *pair))]:
            gaps[row] = f"{max(found, key=lambda gap: gap.releases or 0)} not measured"
    return gaps


def transitions_in(result: Result, column: Sequence[Cell]) -> list[Transition]:
    return [edge for cell in column if (edge := result.transition_into(cell.id))]


def describe_transition(result: Result, edge: Transition) -> str:
    before, after = result.cell(edge.before_cell), result.cell(edge.after_cell)
    verb = edge.kind.replace("_", " ")
    gap = gap_between(result, before, after)
    details = [f"{gap} between them {'was' if gap.releases == 1 else 'were'} not measured"] if gap else []
    details += [f"no verdict for {', '.join(edge.skipped)}"] if edge.skipped else []
    when = f"after {before.name}, by {after.name}" if details else f"in {after.name}"
    size = ""
    if edge.kind in (Change.FIXED, Change.APPEARED):
        state, leak = ("leaking", before) if edge.kind is Change.FIXED else ("without a leak", after)
        details, size = details or [f"last {state}: {before.name}"], f": a leak of {leak_size(leak)}"
    elif edge.kind.is_footprint and (changed := changed_footprints(before, after)):
        was, now, is_on_gpu = changed
        where = " at peak on the GPU" if is_on_gpu else _net_of(after)
        details.insert(0, f"{format_size(was)} in {before.name}, then {format_size(now)}{where}")
    else:
        details.insert(0, f"{pace_of(before)} in {before.name}, then {rate_of(after)}")
    details += ["on unlike machines, which may be the cause"] if edge.unlike_machines else []
    details += ["on a simulated device"] if after.simulated else []
    details += ["not measured twice"] if not edge.repeated else []
    return f"{verb} {when} ({'; '.join(details)}){size}"


def _net_of(cell: Cell) -> str:
    main = next(iter(cell.recordings), None)
    if main and not main.marks.get(Mark.IMPORTED, {}).get(Signal.RSS):
        return ", for the whole program"
    return ", above the bare import of ORT"


@dataclass(frozen=True)
class Stretch:
    """Neighbouring cells of a column that say the same."""

    cells: list[Cell]

    @property
    def example(self) -> Cell:
        return self.cells[-1]

    @property
    def builds(self) -> str:
        names = [cell.name for cell in self.cells]
        return f"{names[0]} to {names[-1]} ({len(names)} builds)" if len(names) > 2 else ", ".join(names)

    @property
    def reason(self) -> str:
        cell = self.example
        return (
            cell.reason
            if len({each.reason for each in self.cells}) == 1
            else f"On {cell.name}: {cell.reason}"
        )


def stretches_of(result: Result, column: Sequence[Cell]) -> Iterator[Stretch]:
    cells: list[Cell] = []
    for cell in column:
        if cells and (result.transition_into(cell.id) or _gist(cell) != _gist(cells[-1])):
            yield Stretch(cells)
            cells = []
        cells.append(cell)
    if cells:
        yield Stretch(cells)


def _gist(cell: Cell) -> tuple[object, ...]:
    cause = "" if cell.verdict.is_evidence else re.sub(r"[\d.,]+", "", cell.reason)
    return cell.verdict, cell.build.source, cause, bool(cell.one_time_bytes), cell.ineffective_settings


def describe_footprint(cell: Cell) -> str | None:
    footprint = cell.footprint
    if not footprint or not cell.verdict.rules_out_leak:
        return None
    text = f"{format_size(footprint.steady_bytes)} steady, {format_size(footprint.peak_bytes)} at peak"
    if footprint.after_teardown_bytes is not None:
        text += f", {format_size(footprint.after_teardown_bytes)} after teardown"
    text += _net_of(cell)
    if cell.gpu and cell.gpu.steady_bytes is not None:
        text += f"; {format_size(cell.gpu.steady_bytes)} on the {'simulated ' * cell.simulated}GPU"
        text += f", {format_size(cell.gpu.peak_bytes)} at peak" if cell.gpu.peak_bytes else ""
    if seconds := footprint.step_seconds:
        text += f"; {format_step(seconds)} a step"
    if (drift := footprint.step_drift) and drift >= _NOTABLE_DRIFT:
        text += f", {drift:.0%} slower by the end"
    return text


def describe_growths(cell: Cell) -> list[str]:
    """A line for each of the worst."""
    lines = [_describe_growth(each, cell.axis) for each in cell.growths[:MOST_GROWTHS]]
    return lines + [
        f"and {more} more in the result file" for more in [len(cell.growths) - len(lines)] if more
    ]


def _describe_growth(growth: Growth, axis: Axis) -> str:
    count = growth.count_per_iteration or growth.count_per_second
    rate = f"{count:.3g} {per_unit(axis)}" if count else pace(growth.byte_rate, axis)
    is_plain = growth.is_leak or growth.kind is Kind.CAPPED
    state = f"{growth.kind}{', ignored' if growth.is_ignored else '' if is_plain else ', no leak so far'}"
    parts = [growth.what]
    parts += [f"held by {growth.held_by}"] if growth.held_by and growth.kind is not Kind.CAPPED else []
    parts += (
        [f"up to about {format_size(growth.cap_bytes)}"] if growth.cap_bytes and not growth.held_by else []
    )
    if growth.holder_package:
        parts.append(f"inside {growth.holder_package}")
    elif growth.library:
        parts.append(f"from {growth.library}" + (f" ({growth.package})" if growth.package else ""))
    return f"{rate}, {state}: {', '.join(parts)}"


def claim_findings(result: Result) -> list[str]:
    """What `verify` concluded; empty for the other commands."""
    claim = result.claim
    if not (claim and result.conclusion):
        return []
    return [
        f"{result.conclusion.replace('_', ' ').capitalize()}: {claim.reason}",
        *filter(None, [claim.release_finding]),
    ]


def findings_of(result: Result) -> list[str]:
    """A sentence for each column, where the opening lines cannot say it all."""
    if claimed := claim_findings(result):
        return claimed
    if result.advice or result.explanations or result.watched:
        return []
    lines = []
    for grid in grids_of(result):
        for heading in grid.headings:
            column = grid.column(heading)
            found = [describe_transition(result, edge) for edge in transitions_in(result, column)]
            lines.append(f"{grid.scenario} on {heading}: {'; '.join(found) or _without_transitions(column)}.")
    return lines if lines[1:] or result.transitions else []


def _without_transitions(column: Sequence[Cell]) -> str:
    judged = [cell for cell in column if cell.verdict.is_evidence]
    leaking = [cell for cell in judged if cell.verdict is Verdict.LEAK]
    if not judged:
        return f"no verdict ({', '.join(dict.fromkeys(cell.verdict for cell in column))})"
    builds = judged[0].name if len(judged) == 1 else f"the {len(judged)} builds with a verdict"
    if not leaking:
        return f"no leak in {builds}"
    where = builds if leaking == judged else f"{len(leaking)} of {builds}"
    return f"leaks in {where} ({leak_size(leaking[-1])} in {leaking[-1].name})"


def describe_build(cell: Cell) -> str:
    """Exactly what was tested."""
    build = cell.build
    native = "library" if build.source in (Origin.CONDA, Origin.FOLDER) or not build.python else "wheel"
    hashed = "extension" if build.source is Origin.ENVIRONMENT else native
    parts = [
        f"{build.package} {cell.version}" + (f" on {build.ort}" if build.ort else ""),
        build.commit and f"commit {build.commit}",
    ]
    return ", ".join(filter(None, [*parts, build.sha256 and f"{hashed} sha256 {build.sha256}", build.plugin]))


def links_of(result: Result, edge: Transition) -> dict[str, str]:
    """Upstream's list of changes between the two sides, and the release notes."""
    before, after = result.cell(edge.before_cell), result.cell(edge.after_cell)
    released = after.build.source is Origin.INDEX
    refs = [f"v{cell.version}" if released else cell.build.commit or "" for cell in (before, after)]
    if (
        after.build.ort
        or refs[0] == refs[1]
        or not all(re.fullmatch(r"[\w.]+", ref, re.ASCII) for ref in refs)
    ):
        return {}
    links = {"changes": f"{UPSTREAM}/compare/{refs[0]}...{refs[1]}"}
    return links | ({"release notes": f"{UPSTREAM}/releases/tag/{refs[1]}"} if released else {})


def remarks_on(result: Result, is_verbose: bool = True) -> list[str]:
    unfinished = [] if result.complete else ["This run did not finish: cells and transitions may be missing."]
    searched = []
    if result.not_measured:
        searched = [
            f"Never measured: {', '.join(result.not_measured)}. A change that comes and goes there is unseen."
        ]
    elif result.not_measured is not None:
        searched = ["Every build was measured."]
    starts = (
        f"ortdiff started {each.name} {'once' if each.starts == 1 else f'{each.starts:,} times'}."
        for each in result.scenarios
        if each.starts
    )
    return [*unfinished, *result.notes, *(searched if is_verbose else ()), *starts]


def name_of(budget: Budget) -> str:
    return f"{budget.level} within {format_size(budget.most_bytes)}"


def describe_budget_use(use: BudgetUse) -> str:
    cell, level, limit = use.cell, use.budget.level, format_size(use.budget.most_bytes)
    if use.size_bytes is None:
        return f"cannot tell, as there is no figure to hold against the {level} budget ({cell.verdict})."
    basis = "for the whole process tree, net of nothing"
    if use.import_bytes:
        basis = f"net of the {format_size(use.import_bytes)} that Python, numpy and ORT take on import"
    figure = f"{level} memory is {format_size(use.size_bytes)}, {basis}"
    if use.status is BudgetStatus.UNKNOWN:
        doubt = "it leaks" if cell.verdict is Verdict.LEAK else f"it may still rise ({cell.verdict})"
        return f"cannot tell whether it keeps to {limit}, as {doubt}; so far, {figure}."
    return f"{'over' if use.status is BudgetStatus.OVER else 'within'} the budget of {limit}: {figure}."
