"""`ortdiff explain`: where the memory that piles up was allocated."""

import sys

from msgspec.structs import replace

from ortdiff.builds.recipe import BuildError
from ortdiff.builds.requirements import Extra
from ortdiff.compare.allocations import difference
from ortdiff.compare.transitions import find_edges
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.measure.host import Host
from ortdiff.measure.sources.base import Halted
from ortdiff.model.advice import Explanation, Site
from ortdiff.model.cell import Cell
from ortdiff.model.result import Result
from ortdiff.model.verdict import Verdict
from ortdiff.plan.cells import CellSpec, plan_columns
from ortdiff.plan.options import Options
from ortdiff.plan.request import Names, What, make_request
from ortdiff.privacy import scrubbed
from ortdiff.workflows.command_line import command_line
from ortdiff.workflows.observer import Observer
from ortdiff.workflows.runner import Runner

_TRACER = Extra("memray>=1.21,<2")


def explain(
    target: What, versions: Names, provider: str | None, options: Options, observer: Observer
) -> Result:
    request = make_request(target, versions, provider, options)
    request.require_one_column("explain")
    if sys.platform == "win32":
        raise OrtdiffError("explain needs memray, which does not run on Windows")
    command = command_line("explain", target, {"versions": versions, "providers": provider}, options)
    runner = Runner(request, options, command, observer)
    rows = runner.resolver.rows(request.versions, request.versions_place)
    if len(rows) > 2:
        raise InputError(f"--versions: explain takes one build or two, not {len(rows)}; 'bisect' finds which")
    (specs,) = plan_columns(request, rows, runner.resolver)
    with runner.working_on(specs):
        runner.measure(specs)
        runner.confirm(lambda: find_edges(runner.cells))
        grows = any(cell.verdict in (Verdict.LEAK, Verdict.INCONCLUSIVE) for cell in runner.cells)
        explanations = []
        for spec in specs:
            cell = runner.cell(spec)
            if grows and cell.was_judged:
                observer.say(f"tracing {spec.id}")
                explanations.append(_explain_cell(_with_tracer(spec, cell), cell, runner.host))
        explanations.sort(key=lambda each: -(runner.result().cell(each.cell).byte_rate or 0))
        settled = all(each.gap is None or each.mappings for each in explanations)
        settled &= len(explanations) == len(specs) or all(
            cell.verdict.rules_out_leak for cell in runner.cells
        )
        found = replace(runner.result(), explanations=tuple(explanations), sites=_sites(explanations))
        cells = tuple(_with_owner(cell, explanations) for cell in found.cells)
        return runner.finish(replace(found, cells=cells, settled=settled))


def _explain_cell(spec: CellSpec, cell: Cell, host: Host) -> Explanation:
    try:
        with host.source_for(spec) as source:
            return source.explain(cell)
    except BuildError as error:
        gap = str(error)
    except Halted as halted:
        gap = (
            halted.failure.reason if halted.failure else f"The traced process stopped early ({halted.stop})."
        )
    if "No module named 'memray'" in gap:
        gap = "Install memray in that environment, to trace it."
    return Explanation(cell=cell.id, gap=scrubbed(gap))


def _with_owner(cell: Cell, explanations: list[Explanation]) -> Cell:
    """Only where the handles that a leak leaves all have the same."""
    owners = {site.owner for each in explanations if each.cell == cell.id for site in each.handles}
    return replace(cell, owner=owners.pop()) if len(owners) == 1 and cell.handles else cell


def _with_tracer(spec: CellSpec, cell: Cell) -> CellSpec:
    """In an environment of its own. An existing one must have memray already."""
    if spec.target.command and cell.recordings[0].facts.runtime != "python":
        return spec
    return replace(spec, recipe=replace(spec.recipe, extras=(*spec.recipe.extras, _TRACER)))


def _sites(explanations: list[Explanation]) -> tuple[Site, ...]:
    if len(explanations) == 2 and explanations[1].gap is None:
        return difference(explanations[0].sites, explanations[1].sites)
    return explanations[0].sites if explanations else ()
