"""Markdown for a GitHub issue: the finding first, then the evidence, then all that is needed to repeat it."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ortdiff.reports import sections, text
from ortdiff.reports.answer import answer_of
from ortdiff.reports.conditions import command_of, conditions_of, packages_of, what_to_fill_in
from ortdiff.reports.fitting import Block, fitted
from ortdiff.reports.next_commands import bisect_command
from ortdiff.reports.sparkline import sparkline
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Finding
from ortdiff.results.recording import Axis
from ortdiff.results.result import Result
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_rate, format_size
from ortdiff.verdict.wording import length_of

_GITHUB_LIMIT = 65_536  # characters, in an issue or a comment
_ROOM_FOR_A_REMARK = 500  # of the user's own
_TRACEBACK_LINES, _LONGEST_LINE = 20, 1000
# An underscore inside a word is literal already, and escaping it would spoil the raw text.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]|(?<=^\d)[.)](?= )")
# GitHub makes links, mentions and references of these even when escaped; a zero-width space stops it.
_AUTOLINK = re.compile(r"(@|#(?=\d)|:(?=//|[a-z_]+:)|www(?=\.)|GH(?=-\d))", re.IGNORECASE)


def render_markdown(result: Result) -> str:
    answer, *rest = (_escaped(line[:_LONGEST_LINE]) for line in answer_of(result).lines)
    blocks = [
        Block("the answer", "  \n".join([f"**{answer}**", *rest])),
        *(Block("the findings", _escaped(line)) for line in text.findings_of(result)),
        *_findings(result),
        *(block for grid in text.grids_of(result) for block in _scenario(result, grid)),
        *_to_reproduce(result),
        *_models(result),
        Block("the conditions", _table(["Field", "Value"], conditions_of(result)), _under("Conditions")),
        *_packages(result),
    ]
    shown, cut = fitted(blocks, _GITHUB_LIMIT - _ROOM_FOR_A_REMARK)
    if cut:
        names = _escaped("; ".join(cut))[:1500]
        shown.append(f"> To fit GitHub's {_GITHUB_LIMIT:,} characters, these were cut short: {names}.")
    return "\n\n".join(shown) + "\n"


def _findings(result: Result) -> Iterator[Block]:
    part = "the findings"
    for section in sections.sections_of(result):
        yield Block(part, f"### {_escaped(section.title)}")
        for entry in section.entries:
            yield Block(part, "\n  - ".join([f"- {_escaped(entry.lead)}", *map(_escaped, entry.details)]))
            if entry.code:
                yield Block(part, entry.code, _fenced)
    for edge in result.transitions:
        if links := text.links_of(result, edge):
            listed = ", ".join(f"[{name}]({url})" for name, url in links.items())
            yield Block("the links", f"{_escaped(f'{edge.before} to {edge.after}')}: {listed}")
    yield from (Block("the notes", f"> {_escaped(remark)}") for remark in text.remarks_on(result))


def _to_reproduce(result: Result) -> Iterator[Block]:
    listings = dict.fromkeys(listing for each in result.scenarios for listing in each.listings)
    if result.command or listings:
        yield Block("the command", "### To reproduce")
    if result.command:
        yield Block("the command", command_of(result), _fenced)
    if hint := what_to_fill_in([*result.command, *(listing.text for listing in listings)], "`{}`"):
        yield Block("the command", hint)
    for listing in listings:
        title = listing.name if listing.is_whole else f"{listing.name} (only its start)"
        frame = partial(_folded, title, language=listing.language or "text")
        yield Block(f"the text of {listing.name}", listing.text.rstrip(), frame, is_attachment=True)


def _models(result: Result) -> Iterator[Block]:
    models = {repr(model): model for each in result.scenarios for model in each.model_summaries}
    if models:
        yield Block("the models", "### Models")
    for model in models.values():
        facts = {
            "Opset": ", ".join(f"{domain} {version}" for domain, version in model.opsets.items()),
            "Operators": ", ".join(f"{name} ({count:,})" for name, count in model.operators.items()),
            "Inputs": "; ".join(model.inputs),
        }
        lines = [f"{model.name}, {format_size(model.size_bytes)}"]
        lines += [f"{name}: {listed}" for name, listed in facts.items() if listed]
        yield Block("the models", "- " + "\n  - ".join(map(_escaped, lines)))


def _packages(result: Result) -> Iterator[Block]:
    if lines := packages_of(result):
        frame = partial(_folded, "Installed packages")
        yield Block("the installed packages", "\n".join(lines), frame, is_attachment=True)


def _scenario(result: Result, grid: text.Grid) -> Iterator[Block]:
    rows = []
    for row in grid.rows:
        if row in grid.gaps:
            rows.append([f"... {grid.gaps[row]}", *[""] * len(grid.headings)])
        rows.append([row, *(_entry(grid.cells.get((row, h))) for h in grid.headings)])
    yield Block(
        f"the matrix of {grid.scenario}", _table(["Build", *grid.headings], rows), _under(grid.scenario)
    )
    yield from _narrowing(result, grid)
    for heading in grid.headings:
        for stretch in text.stretches_of(result, grid.column(heading)):
            cell = stretch.example
            reason = _escaped(f"On {heading}, {stretch.builds}: {cell.verdict}. {stretch.reason}")
            yield Block(
                "the reasons for the verdicts",
                "\n  - ".join([f"- {reason}", *map(_escaped, text.describe_growths(cell))]),
            )
            if cell.traceback and cell.verdict in (Verdict.ERROR, Verdict.CRASHED):
                ending = "\n".join(cell.traceback.strip().splitlines()[-_TRACEBACK_LINES:])
                yield Block("the tracebacks", ending, _fenced, is_attachment=True)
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
            "Growth (interval)",
            "Iterations",
        ]
        yield Block("the tables of repeats", _table(headings, repeated), is_attachment=True)


def _narrowing(result: Result, grid: text.Grid) -> Iterator[Block]:
    edges = (edge for heading in grid.headings for edge in text.transitions_in(result, grid.column(heading)))
    if commands := [command for edge in edges if (command := bisect_command(result, edge))]:
        lead = f"To find the release of {'each' if len(commands) > 1 else 'the'} change:"
        yield Block("the bisect commands", "\n".join(commands), lambda code: f"{lead}\n\n{_fenced(code)}")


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


def _under(heading: str) -> Callable[[str], str]:
    return lambda body: f"### {_escaped(heading)}\n\n{body}"


def _fenced(code: str, language: str = "text") -> str:
    code = text.printable(code)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language if language.isalnum() else 'text'}\n{code}\n{fence}"


def _folded(title: str, code: str, language: str = "text") -> str:
    summary = _AUTOLINK.sub(r"\1&#8203;", html.escape(text.one_line(title), quote=False))
    return f"<details><summary>{summary}</summary>\n\n{_fenced(code, language)}\n\n</details>"
