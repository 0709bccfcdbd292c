"""The matrix and its findings, for a terminal or a log. Colour only ever repeats what the words say."""

import textwrap
from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from ortdiff.reports import sections, text
from ortdiff.reports.answer import answer_of
from ortdiff.reports.next_commands import bisect_command
from ortdiff.reports.sparkline import ASCII, BLOCKS, sparkline
from ortdiff.results.cell import Cell
from ortdiff.results.result import Change, Result
from ortdiff.results.verdict import Verdict

VERDICT_STYLES = {
    Verdict.LEAK: "bold red",
    Verdict.RETAINED: "yellow",
    Verdict.BOUNDED: "cyan",
    Verdict.CLEAN: "green",
    Verdict.INCONCLUSIVE: "magenta",
    Verdict.UNAVAILABLE: "dim",
    Verdict.UNSUPPORTED: "dim",
    Verdict.CRASHED: "bold magenta",
    Verdict.TIMEOUT: "magenta",
    Verdict.ERROR: "bold magenta",
}
_GOOD_NEWS = (Change.FIXED, Change.IMPROVED, Change.FOOTPRINT_DOWN)
_SPARK_WIDTH = 8
_GAP = "  "
_TRACEBACK_LINES = 6


def render_terminal(result: Result, width: int = 80, ascii_only: bool = False, verbose: bool = False) -> Text:
    # The opening lines are not wrapped, so that they stay three, and a command can be copied.
    answer, *rest = answer_of(result).lines
    lines = [Text(answer, "bold"), *map(Text, rest), Text()]
    for grid in text.grids_of(result):
        lines += [Text(text.one_line(grid.scenario), "bold")]
        lines += _tables(grid, width, ASCII if ascii_only else BLOCKS)
        for heading in grid.headings if verbose or not (result.watched or result.remedies) else ():
            if found := list(_findings(result, grid.column(heading), width, verbose)):
                lines += [Text(text.one_line(heading), "bold"), *found, Text()]
    lines += _sections(result, width, verbose)
    for sentence in text.claim_findings(result):
        lines += _wrapped(sentence, width, 0)
    sides = {"broken": result.claim.broken_cell, "fixed": result.claim.fixed_cell} if result.claim else {}
    for role, cell_id in sides.items():
        lines += (
            _wrapped(f"{role}: {text.describe_build(result.cell(cell_id))}", width, 0, "dim")
            if cell_id
            else []
        )
    for remark in text.remarks_on(result, verbose):
        lines += _wrapped(remark, width, 0, "yellow")
    rendered = Text("\n").join(lines)
    rendered.rstrip()
    return rendered


def _sections(result: Result, width: int, verbose: bool) -> Iterator[Text]:
    for section in sections.sections_of(result):
        entries = [each for each in section.entries if verbose or not (each.is_detail or section.is_detail)]
        if entries:
            yield Text(text.one_line(section.title), "bold")
        for entry in entries:
            yield from _wrapped(entry.lead, width, 2)
            for detail in entry.details:
                yield from _wrapped(detail, width, 4, "dim")
            if entry.code:  # unwrapped, so that it can be copied
                yield Text(f"      {text.one_line(entry.code)}", "cyan")
        if entries:
            yield Text()


def _tables(grid: text.Grid, width: int, levels: str) -> Iterator[Text]:
    """As many columns side by side as fit, and the rest in further tables."""
    # A heading takes a line for each setting, to keep its column narrow.
    headings = {h: text.one_line(h).replace(",", " ").split() for h in grid.headings}
    depth = max(map(len, headings.values()))

    def column(heading: list[str], body: list[Text]) -> list[Text]:
        entries = [Text(word, "bold") for word in heading + [""] * (depth - len(heading))] + body
        size = max(cell_len(entry.plain) for entry in entries)
        return [entry + " " * (size - cell_len(entry.plain)) for entry in entries]

    labels = column(["build"], [Text(text.one_line(row)) for row in grid.rows])
    tables = [[labels]]
    for heading, words in headings.items():
        entries = column(words, _entries([grid.cells.get((row, heading)) for row in grid.rows], levels))
        needed = sum(cell_len(each[0].plain) + len(_GAP) for each in [*tables[-1], entries])
        if needed > width and len(tables[-1]) > 1:
            tables.append([labels])
        tables[-1].append(entries)
    for table in tables:
        for name, *row in zip([""] * depth + grid.rows, *table, strict=True):
            if name in grid.gaps and table is tables[0]:
                yield Text(f"{_GAP}... {grid.gaps[name]}", "dim")
            line = Text(_GAP).join([Text(), *row])
            line.rstrip()
            if line and (len(tables) == 1 or any(entry.plain.strip() for entry in row[1:])):
                yield line
        yield Text()


def _entries(cells: list[Cell | None], levels: str) -> list[Text]:
    words = [f"{cell.verdict} {text.rate_of(cell)}".strip() if cell else "" for cell in cells]
    sparks = [sparkline(cell, _SPARK_WIDTH, levels) if cell else "" for cell in cells]
    size = max((len(word) for word, spark in zip(words, sparks, strict=True) if spark), default=0)
    return [
        Text(f"{word:{size}} {spark}".rstrip(), VERDICT_STYLES[cell.verdict] if cell else "")
        for cell, word, spark in zip(cells, words, sparks, strict=True)
    ]


def _findings(result: Result, column: list[Cell], width: int, verbose: bool) -> Iterator[Text]:
    for edge in text.transitions_in(result, column):
        style = "bold green" if edge.kind in _GOOD_NEWS else "bold red"
        yield from _wrapped(text.describe_transition(result, edge), width, 2, style)
        if command := bisect_command(result, edge):  # unwrapped, so that it can be copied
            yield Text("    to find the release: ", "dim") + Text(text.one_line(command), "cyan")
        if result.not_measured is not None:  # a search is for one edge, and these are what to read next
            yield from (Text(f"    {url}", "dim") for url in text.links_of(result, edge).values())
    if result.not_measured is not None and not (result.transitions or result.claim or result.advice):
        yield Text("  no change found" if result.settled else "  cannot tell where it changed", "bold")
    for stretch in text.stretches_of(result, column):
        cell = stretch.example
        growths = text.describe_growths(cell) if verbose or cell.verdict is not Verdict.CLEAN else []
        if verbose or not cell.verdict.is_evidence or cell.ineffective_settings:
            lead = f"{stretch.builds}: {cell.verdict}. {stretch.reason}"
        elif growths:
            lead = f"What grows on {cell.name}:"
        else:
            continue
        for line in _wrapped(lead, width, 2):
            line.highlight_regex(rf"(?<=: ){cell.verdict}(?=\.)", VERDICT_STYLES[cell.verdict])
            yield line
        for growth in growths:
            yield from _wrapped(f"- {growth}", width, 4)
        if verbose and (footprint := text.describe_footprint(cell)):
            yield from _wrapped(footprint, width, 4, "dim")
        if cell.traceback and cell.verdict in (Verdict.ERROR, Verdict.CRASHED) and not cell.install_failed:
            for raw in text.printable(cell.traceback).strip().splitlines()[-_TRACEBACK_LINES:]:
                parts = textwrap.wrap(raw, max(20, width - 6), break_long_words=False, break_on_hyphens=False)
                yield from (Text(f"    | {part}", "dim") for part in parts)


def _wrapped(sentence: str, width: int, indent: int, style: str = "") -> list[Text]:
    lines = textwrap.wrap(
        text.one_line(sentence),
        min(width, 100),
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_on_hyphens=False,
        break_long_words=False,
    )
    return [Text(line, style) for line in lines]


def render_plain(result: Result) -> str:
    """For a file, which has room for it all."""
    return render_terminal(result, verbose=True).plain + "\n"
