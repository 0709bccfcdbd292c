"""Measures just enough of a column to find its edges."""

from collections.abc import Hashable, Sequence

from packaging.version import Version

from ortdiff.commands.runner import Runner
from ortdiff.compare.bisection import next_probes
from ortdiff.compare.transitions import Edge, Metric, edges_along, repeats_needed, requirement_from
from ortdiff.results.build import Origin
from ortdiff.targets.cells import CellSpec


def search(
    runner: Runner, specs: Sequence[CellSpec], metric: Metric, families: Sequence[Hashable] = ()
) -> list[Edge]:
    """Both sides of each edge are measured twice. A side that fails that sends the search on.

    Where the ends do not differ, one build of each family is probed: by default, of each minor release.
    """
    families = families or [_family(spec) for spec in specs]
    while True:
        cells = runner.measured(specs)
        known = {i: cell if metric.counts(cell) else None for i, cell in cells.items()}
        edges = list(edges_along(list(cells.values()), metric))
        if runner.lasting_failure(specs[0].target.name):
            return edges
        if probes := next_probes(families, known, metric.differ):
            runner.measure(
                [specs[i] for i in probes], requirement_from(filter(metric.counts, cells.values()))
            )
        elif needed := repeats_needed(edges):
            runner.repeat(needed)
        else:
            return edges


def passed_over(runner: Runner, specs: Sequence[CellSpec]) -> tuple[str, ...]:
    cells = runner.measured(specs)
    return tuple(spec.recipe.name for i, spec in enumerate(specs) if i not in cells)


def _family(spec: CellSpec) -> Hashable:
    row = spec.recipe.row
    return Version(row.version).release[:2] if row.source is Origin.INDEX else spec.id
