"""Joins several saved results into one matrix."""

from collections.abc import Sequence

from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from ortdiff.analysis.notes import notes_on
from ortdiff.analysis.transitions import find_edges
from ortdiff.errors import InputError
from ortdiff.results.file import load_result
from ortdiff.results.model import Cell, Result, Scenario, Source


def load_results(paths: Sequence[str]) -> Result:
    """One file is returned as it is. For several, the transitions are worked out anew."""
    results = [load_result(path) for path in paths]
    if len(results) == 1:
        return results[0]
    scenarios: dict[str, Scenario] = {}
    for path, result in zip(paths, results, strict=True):
        for scenario in result.scenarios:
            if scenarios.setdefault(scenario.name, scenario).sha256 != scenario.sha256:
                raise InputError(
                    f"{path}: its '{scenario.name}' is another scenario than that of an earlier file"
                )
    every_cell = [cell for result in results for cell in result.cells]
    cells = sorted({cell.id: cell for cell in every_cell}.values(), key=_order)
    edges = find_edges(cells)
    notes = list(notes_on(cells, [edge for edge in edges if not edge.is_established]))
    if len(cells) < len(every_cell):
        notes.append("Where several files have the same cell, the last one is shown.")
    if len({result.machine for result in results}) > 1:
        notes.append("These results come from unlike machines, and only the first is described.")
    if any(result.conclusion or result.advice or result.sites is not None for result in results):
        notes.append(
            "What 'verify', 'advise' or 'explain' found is shown only when its file is reported alone."
        )
    return replace(
        results[0],
        cells=tuple(cells),
        transitions=tuple(edge.as_transition() for edge in edges if edge.is_established),
        conclusion=None,
        claim=None,
        advice=None,
        recommended_version=None,
        avoid_versions=(),
        remedies=(),
        sites=None,
        explanations=(),
        not_measured=None,
        complete=all(result.complete for result in results),
        notes=tuple(notes),
        command=(),
        scenarios=tuple(scenarios.values()),
    )


def _order(cell: Cell) -> tuple[bool, Version]:
    """Releases by version; other builds stay in the order that they came in."""
    try:
        return (False, Version(cell.version)) if cell.build.source is Source.INDEX else (True, Version("0"))
    except InvalidVersion:
        return True, Version("0")
