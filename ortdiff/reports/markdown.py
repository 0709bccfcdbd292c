"""Markdown for a GitHub issue: the finding first, then the evidence, then the conditions."""

import re
from collections.abc import Iterator, Sequence

from ortdiff.model.cell import Cell
from ortdiff.model.finding import Finding
from ortdiff.model.recording import Axis
from ortdiff.model.result import Result
from ortdiff.model.verdict import Verdict
from ortdiff.reports import sections, text
from ortdiff.reports.conditions import command_of, conditions_of
from ortdiff.reports.sparkline import sparkline
from ortdiff.units import format_rate
from ortdiff.verdict.wording.figures import length_of

_TRACEBACK_LINES = 20
# An underscore inside a word is literal already, and escaping it would spoil the raw text.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]|(?<=^\d)[.)](?= )")
# GitHub makes links, mentions and references of these even when escaped; a zero-width space stops it.
_AUTOLINK = re.compile(r"(@|#(?=\d)|:(?=//|[a-z_]+:)|www(?=\.)|GH(?=-\d))", re.IGNORECASE)


def render_markdown(result: Result) -> str:
    blocks = [f"**{_escaped(line)}**" for line in text.headlines_of(result)]
    for section in sections.sections_of(result):
        blocks.append(f"### {_escaped(section.title)}")
        for entry in section.entries:
            blocks.append("\n  - ".join([f"- {_escaped(entry.lead)}", *map(_escaped, entry.details)]))
            blocks += [_fenced(entry.code)] if entry.code else []
    for edge in result.transitions:
        if links := text.links_of(result, edge):
            sides = _escaped(f"{edge.before} to {edge.after}")
            blocks.append(f"{sides}: " + ", ".join(f"[{name}]({url})" for name, url in links.items()))
    blocks += [f"> {_escaped(remark)}" for remark in text.remarks_on(result)]
    for grid in text.grids_of(result):
        blocks += _scenario(result, grid)
    if result.command:
        blocks += ["### To reproduce", _fenced(command_of(result))]
    blocks += ["### Conditions", _table(["Field", "Value"], conditions_of(result))]
    return "\n\n".join(blocks) + "\n"


def _scenario(result: Result, grid: text.Grid) -> Iterator[str]:
    yield f"### {_escaped(grid.scenario)}"
    rows = [[row, *(_entry(grid.cells.get((row, h))) for h in grid.headings)] for row in grid.rows]
    yield _table(["Build", *grid.headings], rows)
    for heading in grid.headings:
        for stretch in text.stretches_of(result, grid.column(heading)):
            cell = stretch.example
            yield "- " + _escaped(f"On {heading}, {stretch.builds}: {cell.verdict}. {stretch.reason}")
            if cell.traceback and cell.verdict in (Verdict.ERROR, Verdict.CRASHED):
                yield _fenced("\n".join(cell.traceback.strip().splitlines()[-_TRACEBACK_LINES:]))
    repeated = [
        [
            text.row_of(cell),
            text.heading_of(cell),
            number,
            found.verdict,
            _spread(found),
            length_of(found) if found.axis is Axis.SECOND else f"{found.length:,}",
        ]
        for cell in grid.cells.values()
        for number, found in enumerate((cell, *cell.repeats), start=1)
        if cell.repeats
    ]
    if repeated:
        headings = [
            "Build",
            "Provider",
            "Process",
            "Verdict",
            "Growth (99% interval)",
            "Iterations",
        ]
        yield _table(headings, repeated)


def _entry(cell: Cell | None) -> str:
    return f"{sparkline(cell, 8)} {cell.verdict} {_spread(cell)}".strip() if cell else ""


def _spread(found: Finding) -> str:
    if found.interval and not (found.count_rate):
        return f"{text.rate_of(found)} ({found.interval[0]:,.0f} to {found.interval[1]:,.0f} B)"
    if found.byte_limit is not None:
        return f"(under {format_rate(found.byte_limit)}{'/s' if found.axis is Axis.SECOND else ''})"
    return text.rate_of(found)


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(_escaped(str(entry)) for entry in row) + " |" for row in [headings, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


def _escaped(words: str) -> str:
    words = text.one_line(words).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _AUTOLINK.sub(r"\1&#8203;", _MARKUP.sub(r"\\\g<0>", words))


def _fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}text\n{text.printable(code)}\n{fence}"
