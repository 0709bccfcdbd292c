"""One HTML file that works offline: the matrix as a heat map, and the curves behind each cell."""

import math
from importlib.resources import files
from typing import Any

import jinja2

from ortdiff.model.verdict import Verdict
from ortdiff.reports import sections, text
from ortdiff.reports.conditions import command_of, conditions_of, key_cells
from ortdiff.reports.sparkline import telling_trace
from ortdiff.results.model import Cell, Result
from ortdiff.results.trace import Signal, Trace
from ortdiff.units import MIB
from ortdiff.verdict.estimate.evidence import gpu_signal

_BYTE_CURVES: dict[str, str] = {Signal.RSS: "RSS", Signal.HEAP: "live heap"}
_COUNT_CURVES = (Signal.DESCRIPTORS, Signal.THREADS)
_MOST_POINTS = 400
# The verdict is also told by its word and this sign, so that colour is never needed.
_SIGNS = {Verdict.LEAK: "▲", Verdict.RETAINED: "◆", Verdict.BOUNDED: "■", Verdict.CLEAN: "●"}


def render_html(result: Result) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ortdiff.reports", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    number = {cell.id: i for i, cell in enumerate(result.cells)}
    pairs = [
        {
            "title": f"{edge.scenario} on {text.heading_of(result.cell(edge.after_cell))}: "
            + text.describe_transition(result, edge),
            "cells": [number[edge.before_cell], number[edge.after_cell]],
            "links": text.links_of(result, edge),
        }
        for edge in result.transitions
    ]
    if (claim := result.claim) and claim.fixed_cell:
        sides = [number[claim.broken_cell], number[claim.fixed_cell]]
        if all(pair["cells"] != sides for pair in pairs):
            pairs.insert(0, {"title": "The broken and the fixed build", "cells": sides, "links": {}})
    first = pairs[0]["cells"] if pairs else [number[cell.id] for cell in key_cells(result)[:1]]
    return environment.get_template("report.html").render(
        text=text,
        headlines=text.headlines_of(result),
        sections=sections.sections_of(result),
        remarks=text.remarks_on(result),
        grids=text.grids_of(result),
        number=number,
        changes={edge.after_cell: edge.kind.replace("_", " ") for edge in result.transitions},
        pairs=pairs,
        signs=_SIGNS,
        heat=_heat,
        command=command_of(result),
        conditions=conditions_of(result),
        data={"cells": [_cell_data(cell) for cell in result.cells], "first": first},
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"),
    )


def _heat(cell: Cell) -> int:
    """1 to 3: under 1 KB an iteration, under 100 KB, or more."""
    return 1 + sum((cell.bytes_per_iteration or cell.bytes_per_second or 0) >= bound for bound in (1e3, 1e5))


def _cell_data(cell: Cell) -> dict[str, Any]:
    trace = telling_trace(cell)
    words = {
        "name": text.row_of(cell),
        "title": f"{cell.scenario}, {text.row_of(cell)} on {text.heading_of(cell)}: {cell.verdict}",
        "reason": cell.reason,
        "footprint": text.describe_footprint(cell) or "",
        "build": text.describe_build(cell),
        "traceback": cell.traceback or "",
    }
    shows_fit = trace and cell.verdict is not Verdict.RETAINED
    return {name: text.printable(value) for name, value in words.items()} | {
        "axis": f"{trace.axis if trace else cell.axis}s",
        "window": cell.window if shows_fit else None,
        "curves": _curves(cell, trace) if trace else [],
    }


def _curves(cell: Cell, trace: Trace) -> list[dict[str, Any]]:
    kept = sorted({*range(0, len(trace.at), math.ceil(len(trace.at) / _MOST_POINTS)), len(trace.at) - 1})
    imported = trace.marks.get("imported", {})
    on_gpu = gpu_signal(trace)
    names: dict[str, str] = {**_BYTE_CURVES, on_gpu or Signal.GPU: "GPU"}
    curves = []
    for signal, values in trace.signals.items():
        is_count = signal in _COUNT_CURVES and signal == cell.signal
        if is_count or signal in names:
            unit = 1 if is_count else MIB
            y = [round((values[i] - imported.get(signal, 0)) / unit, 3) for i in kept]
            name = names.get(signal, signal)
            curves.append({"name": name, "isCount": is_count, "x": [trace.at[i] for i in kept], "y": y})
    return curves
