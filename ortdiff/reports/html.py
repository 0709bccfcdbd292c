"""One HTML file that works offline: the matrix as a heat map, and the curves behind each cell."""

import math
from importlib.resources import files
from typing import Any

import jinja2

from ortdiff.model.cell import Cell
from ortdiff.model.recording import Mark, Recording
from ortdiff.model.result import Result
from ortdiff.model.signals import Signal, Unit
from ortdiff.model.verdict import Verdict
from ortdiff.reports import sections, text
from ortdiff.reports.conditions import command_of, conditions_of, key_cells
from ortdiff.reports.sparkline import telling_recording
from ortdiff.units import MIB
from ortdiff.verdict.estimate.sides import gpu_signal
from ortdiff.verdict.wording import describe

_BYTE_CURVES: dict[str, str] = {Signal.RSS: "RSS", Signal.HEAP: "live heap"}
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
        describe=describe,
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
    return 1 + sum((cell.byte_rate or 0) >= bound for bound in (1e3, 1e5))


def _cell_data(cell: Cell) -> dict[str, Any]:
    recording = telling_recording(cell)
    words = {
        "name": text.row_of(cell),
        "title": f"{cell.scenario}, {text.row_of(cell)} on {text.heading_of(cell)}: {cell.verdict}",
        "reason": describe(cell),
        "footprint": text.describe_footprint(cell) or "",
        "build": text.describe_build(cell),
        "traceback": cell.traceback or "",
    }
    shows_fit = recording and cell.verdict is not Verdict.RETAINED
    return {name: text.printable(value) for name, value in words.items()} | {
        "axis": f"{recording.axis if recording else cell.axis}s",
        "window": cell.window if shows_fit else None,
        "curves": _curves(cell, recording) if recording else [],
    }


def _curves(cell: Cell, recording: Recording) -> list[dict[str, Any]]:
    """The main sizes, and whichever signal gave the verdict."""
    imported = recording.marks.get(Mark.IMPORTED, {})
    names: dict[str, str] = {**_BYTE_CURVES, gpu_signal(recording) or Signal.GPU: "GPU"}
    curves = []
    for signal, series in recording.series.items():
        if signal in names or signal == cell.signal:
            count, is_count = len(series.at), series.meter.unit is not Unit.BYTES
            kept = sorted({*range(0, count, math.ceil(count / _MOST_POINTS)), count - 1})
            y = [
                round((series.values[i] - imported.get(signal, 0)) / (1 if is_count else MIB), 3)
                for i in kept
            ]
            x = [series.at[i] for i in kept]
            curves.append({"name": names.get(signal, signal), "isCount": is_count, "x": x, "y": y})
    return curves
