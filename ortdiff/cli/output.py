"""What commands print on standard output, and the report files that they write."""

import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ortdiff.compare.gate import shortfalls
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.reports.formats import FORMATS, TERMINAL, find_format, format_of_suffix, render
from ortdiff.reports.text import one_line
from ortdiff.results.redaction.literals import language_of_file
from ortdiff.results.result import Result
from ortdiff.storage import write_atomically
from ortdiff.targets.writable import is_same_file, writable_file

_OF_INPUTS = (".onnx", ".ort", ".sh", ".toml", ".yaml", ".yml", ".ini", ".cfg")


@dataclass(frozen=True)
class Destinations:
    on_stdout: str
    files: dict[Path, str]  # to its format

    @classmethod
    def checked(
        cls,
        format: str | None,
        outputs: Sequence[str],
        json: str | Path | None,
        inputs: Iterable[str | Path] = (),
    ) -> "Destinations":
        chosen = find_format(format, "--format") if format is not None else None
        inputs, files = list(inputs), {}
        for output in (name for name in outputs if name != "-"):
            path = writable_file(output, "--output", inputs)
            if json is not None and is_same_file(path, json):
                raise InputError(f"--output: {output} is also the result file")
            name = chosen or format_of_suffix(path.suffix)
            if name is None:
                endings = ", ".join(known.suffixes[0] for known in FORMATS.values())
                raise InputError(f"--output: end {output} in one of {endings}, or give --format")
            if _is_no_report(path):
                raise InputError(f"--output: {output} exists and is not a report; name another file")
            files[path] = name
        return cls(TERMINAL if files else chosen or TERMINAL, files)

    def write_files(self, result: Result) -> None:
        for path, name in self.files.items():
            try:
                write_atomically(path, render(result, name).encode())
            except OSError as error:
                raise OrtdiffError(f"cannot write {path}: {error.strerror}") from error
            sys.stderr.write(f"Report: {one_line(str(path))}\n")

    def show(
        self, result: Result, saved_in: Path | None = None, is_gated: bool = False, verbose: bool = False
    ) -> None:
        stream = sys.stdout if self.on_stdout == TERMINAL else sys.stderr
        if self.on_stdout == TERMINAL:
            _show_terminal(result, verbose)
        else:
            sys.stdout.buffer.write(render(result, self.on_stdout).encode())
        for cell, why in shortfalls(result) if is_gated else ():
            stream.write(one_line(f"{cell.id} cannot pass: {why}") + "\n")
        if saved_in:
            stream.write(f"Result: {one_line(str(saved_in))}\n")
        sys.stdout.flush()


def _is_no_report(path: Path) -> bool:
    """A model, code or settings, which a program may read by a name that it computes."""
    if not (path.is_file() and path.stat().st_size):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        if b"\0" in file.read(8192):
            return True
    return any(
        language_of_file(each.name) or each.suffix.lower() in _OF_INPUTS for each in (path, path.resolve())
    )


def _show_terminal(result: Result, verbose: bool) -> None:
    from ortdiff.reports.terminal import render_terminal

    ascii_only = not sys.stdout.encoding.lower().startswith("utf")
    if sys.stdout.isatty() or os.environ.get("FORCE_COLOR"):
        from rich.console import Console

        console = Console()
        console.print(render_terminal(result, max(console.width, 40), ascii_only, verbose), soft_wrap=True)
    else:
        sys.stdout.write(render_terminal(result, ascii_only=ascii_only, verbose=verbose).plain + "\n")


def show_table(rows: list[tuple[str, ...]]) -> None:
    cleaned = [[one_line(entry) for entry in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cleaned, strict=True)]
    for row in cleaned:
        sys.stdout.write("  ".join(map(str.ljust, row, widths)).rstrip() + "\n")
