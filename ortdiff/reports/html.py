"""One HTML file that works offline: the matrix as a heat map, and a chart that compares its cells."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

import jinja2
import msgspec
from msgspec import Struct, field

from ortdiff.compare.gaps import gap_between
from ortdiff.reports import sections, text
from ortdiff.reports.answer import answer_of
from ortdiff.reports.conditions import command_of, conditions_of, key_cells, what_to_fill_in
from ortdiff.reports.curves import Plot, plot_of_cost, plots_of
from ortdiff.reports.next_commands import bisect_command
from ortdiff.results.advice import Cost
from ortdiff.results.cell import Cell
from ortdiff.results.result import Result, Transition
from ortdiff.results.verdict import Verdict

# The verdict is also told by its word and this sign, so that colour is never needed.
_SIGNS = {Verdict.LEAK: "▲", Verdict.RETAINED: "◆", Verdict.BOUNDED: "■", Verdict.CLEAN: "●"}


class _Run(Struct, frozen=True):
    """What can be put on the chart: a cell, or a process whose cost `advise` measured."""

    names: Sequence[str]  # its scenario, row and column; the legend shows those that tell it apart
    title: str
    reason: str
    details: Sequence[str]
    traceback: str
    plot: Plot | None
    leaks: bool | None = None  # None for a cost, which has no verdict


class _Comparison(Struct, frozen=True):
    title: str
    runs: list[int]
    links: dict[str, str] = field(default_factory=dict)


def render_html(result: Result) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ortdiff.reports", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    number = {cell.id: i for i, cell in enumerate(result.cells)}
    runs = [_run_of_cell(cell, plot) for cell, plot in zip(result.cells, plots_of(result), strict=True)]
    findings = text.findings_of(result)
    advised = list(_of_advice(result, number, runs))
    comparisons = _each_once([*advised, *_of_changes(result, number, " ".join(findings))])
    first = list(number.values()) if result.explanations else []
    first = comparisons[0].runs if comparisons else first or [number[c.id] for c in key_cells(result)[:1]]
    return environment.get_template("report.html").render(
        text=text,
        answer=answer_of(result),
        findings=findings,
        chart_library=files("ortdiff.reports").joinpath("page/uplot.min.js").read_text(encoding="utf-8"),
        sections=sections.sections_of(result),
        remarks=text.remarks_on(result),
        grids=text.grids_of(result),
        number=number,
        changes={edge.after_cell: _badge(result, edge) for edge in result.transitions},
        narrowings=_narrowings(result),
        comparisons=comparisons,
        signs=_SIGNS,
        heat=_heat,
        command=command_of(result),
        to_fill_in=what_to_fill_in(result.command),
        conditions=conditions_of(result),
        data={"runs": msgspec.to_builtins(runs), "first": first},
    )


def _badge(result: Result, edge: Transition) -> str:
    gap = gap_between(result, result.cell(edge.before_cell), result.cell(edge.after_cell))
    return edge.kind.replace("_", " ") + (" by here" if gap or edge.skipped else "")


def _narrowings(result: Result) -> dict[str, list[tuple[str, str]]]:
    """By scenario, each change that lies in a gap, and the command that finds its release."""
    found: dict[str, list[tuple[str, str]]] = {}
    for edge in result.transitions:
        if command := bisect_command(result, edge):
            heading = text.heading_of(result.cell(edge.after_cell))
            lead = f"To find which release after {edge.before} made the change on {heading}:"
            found.setdefault(edge.scenario, []).append((lead, text.one_line(command)))
    return found


def _heat(cell: Cell) -> int:
    """1 to 3: under 1 KB an iteration, under 100 KB, or more."""
    return 1 + sum((cell.byte_rate or 0) >= bound for bound in (1e3, 1e5))


def _run_of_cell(cell: Cell, plot: Plot | None) -> _Run:
    scenario, row, heading = map(text.printable, (cell.scenario, text.row_of(cell), text.heading_of(cell)))
    details = [
        *text.describe_growths(cell),
        plot.caption if plot else None,
        text.describe_footprint(cell),
        text.describe_build(cell),
    ]
    return _Run(
        names=[scenario, row, heading],
        title=f"{scenario}, {row} on {heading}: {cell.verdict}",
        reason=text.printable(cell.reason),
        details=[text.printable(detail) for detail in details if detail],
        traceback=text.printable(cell.traceback or ""),
        plot=plot,
        leaks=cell.verdict is Verdict.LEAK,
    )


def _run_of_cost(result: Result, cell: Cell, cost: Cost, setting: str = "", effect: str = "") -> _Run:
    column = f"{text.heading_of(cell)} {setting}".strip()
    scenario, row, heading = map(text.printable, (cell.scenario, text.row_of(cell), column))
    plot = plot_of_cost(result, cell, cost)
    return _Run(
        names=[scenario, row, heading, "in use"],
        title=f"{scenario}, {row} on {heading}, in use",
        reason=text.printable(effect and f"{setting}: {effect}."),
        details=[plot.caption],
        traceback="",
        plot=plot,
    )


def _each_once(comparisons: Sequence[_Comparison]) -> list[_Comparison]:
    """Of several that draw the same runs, the first keeps its title and gets the links of all."""
    found: dict[tuple[int, ...], _Comparison] = {}
    for each in comparisons:
        found.setdefault(tuple(each.runs), each).links.update(each.links)
    return list(found.values())


def _of_advice(result: Result, number: dict[str, int], runs: list[_Run]) -> Iterator[_Comparison]:
    """The current build against what is advised, and then against each of the rest.

    Without a leak, the advice rests on processes that were left to themselves. Those are added to `runs`.
    """
    if not (result.advice and result.advice.candidates):
        return
    own, *others = result.advice.candidates
    current = result.cell(own.cell)

    def run_of(cell_id: str | None, cost: Cost | None, *remedy: str) -> int | None:
        if current.verdict is Verdict.LEAK or not (cost and own.cost):
            return number.get(cell_id or "")
        runs.append(_run_of_cost(result, result.cell(cell_id or own.cell), cost, *remedy))
        return len(runs) - 1

    base = run_of(own.cell, own.cost)
    found = {result.cell(each.cell).name: run_of(each.cell, each.cost) for each in others}
    found |= {
        each.setting: run_of(each.cell, each.cost, each.setting, each.effect) for each in result.remedies
    }
    rivals = {name: run for name, run in found.items() if run is not None}
    advised = [result.cell(each.cell).name for each in others if each.version == result.recommended_version]
    advised = [*advised[:1], *[each.setting for each in result.remedies if each.effective][:1]]
    advised = [name for name in advised if name in rivals]
    for names in filter(None, [advised, *([name] for name in rivals if [name] != advised)]):
        sides = [run for run in (base, *map(rivals.get, names)) if run is not None]
        yield _Comparison(f"{current.name} against {' and '.join(names)}", sides)


def _of_changes(result: Result, number: dict[str, int], headlines: str) -> list[_Comparison]:
    found = []
    for edge in result.transitions:
        before, after = result.cell(edge.before_cell), result.cell(edge.after_cell)
        change = text.describe_transition(result, edge)
        change = f"{before.name} against {after.name}" if change in headlines else change
        title = f"{edge.scenario} on {text.heading_of(after)}: {change}"
        found.append(_Comparison(title, [number[before.id], number[after.id]], text.links_of(result, edge)))
    if (claim := result.claim) and claim.fixed_cell:
        sides = [number[claim.broken_cell], number[claim.fixed_cell]]
        if all(each.runs != sides for each in found):
            found.insert(0, _Comparison("The broken and the fixed build", sides))
    return found
