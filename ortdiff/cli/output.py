"""What commands print on standard output."""

import sys
from pathlib import Path

from ortdiff.reports.terminal import render_terminal
from ortdiff.reports.text import one_line
from ortdiff.results.model import Result

LOG_WIDTH = 80


def show_result(result: Result, saved_in: Path | None = None) -> None:
    from rich.console import Console

    console = Console()
    width = max(console.width, 40) if console.is_terminal else LOG_WIDTH
    console.print(render_terminal(result, width, ascii_only=console.options.ascii_only), soft_wrap=True)
    if saved_in:
        sys.stdout.write(f"\nResult: {one_line(str(saved_in))}\n")


def show_table(rows: list[tuple[str, ...]]) -> None:
    cleaned = [[one_line(entry) for entry in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cleaned, strict=True)]
    for row in cleaned:
        sys.stdout.write("  ".join(map(str.ljust, row, widths)).rstrip() + "\n")
