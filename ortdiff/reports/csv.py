"""CSV: one row for each cell."""

import csv
import io

from ortdiff.reports.sections import plain_lines
from ortdiff.reports.text import one_line
from ortdiff.results.cell import Cell, format_settings
from ortdiff.results.result import Result
from ortdiff.results.verdict import Verdict

_OF_THE_CELL = (
    "scenario",
    "version",
    "label",
    "provider",
    "verdict",
    "signal",
    "memory",
    "bytes_per_iteration",
)
_OF_THE_RUN = (
    "count_per_iteration",
    "limit_bytes_per_iteration",
    "iterations",
    "stopped_by",
    "axis",
    "bytes_per_second",
    "limit_bytes_per_second",
    "one_time_bytes",
)
_OF_THE_FOOTPRINT = ("steady_bytes", "peak_bytes", "after_teardown_bytes", "step_seconds", "step_drift")
_OF_THE_BUILD = ("package", "source", "commit", "sha256", "python", "numpy")
_OF_THE_GPU = ("reading", "verdict", "bytes_per_iteration", "limit_bytes_per_iteration", "steady_bytes")
_COLUMNS = (
    *_OF_THE_CELL, "interval_low", "interval_high", *_OF_THE_RUN, "settings", "transition",
    *_OF_THE_FOOTPRINT, *(f"gpu_{name}" for name in _OF_THE_GPU), *_OF_THE_BUILD, "reason", "advice",
    "gpu_peak_bytes",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@")


def render_csv(result: Result) -> str:
    changes = {edge.after_cell: edge.kind for edge in result.transitions}
    advice = " | ".join(plain_lines(result))
    subjects = [each.cell for each in result.explanations]
    subjects += [each.cell for each in result.advice.candidates] if result.advice else []
    subject = result.cell(subjects[0]) if subjects else next(iter(result.cells), None)
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for cell in result.cells:
        row = _row(cell) | {
            "transition": changes.get(cell.id),
            "advice": advice if cell is subject else None,
        }
        writer.writerow({name: _inert(value) for name, value in row.items()})
    return buffer.getvalue()


def _row(cell: Cell) -> dict[str, object]:
    """The columns are named as the keys of the result file are."""
    row: dict[str, object] = {name: getattr(cell, name) for name in (*_OF_THE_CELL, *_OF_THE_RUN, "reason")}
    row |= {name: getattr(cell.build, name) for name in _OF_THE_BUILD}
    row |= {name: getattr(cell.footprint, name, None) for name in _OF_THE_FOOTPRINT}
    row |= {"steady_bytes": None} if cell.verdict is Verdict.LEAK else {}
    row |= {f"gpu_{name}": getattr(cell.gpu, name, None) for name in (*_OF_THE_GPU, "peak_bytes")}
    row["interval_low"], row["interval_high"] = cell.interval or (None, None)
    return row | {"settings": format_settings(cell.settings)}


def _inert(value: object) -> object:
    """A spreadsheet would run text that looks like a formula."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
