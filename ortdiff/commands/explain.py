"""`ortdiff explain`: whose a leak is, and where the memory that piles up was allocated."""

import contextlib
import dataclasses
import sys

from msgspec.structs import replace

from ortdiff.builds.providers.table import PROVIDERS
from ortdiff.builds.recipe import BuildError
from ortdiff.builds.requirements import Extra
from ortdiff.builds.specs import Keyword
from ortdiff.commands.command_line import command_line
from ortdiff.commands.observer import Observer
from ortdiff.commands.runner import Runner
from ortdiff.compare.allocations import difference
from ortdiff.compare.ownership.clues import Clues
from ortdiff.compare.ownership.evidence import evidence_in, possible_match
from ortdiff.compare.ownership.rules import Attribution, attribution_of, wants_cpu_run, wants_replay
from ortdiff.compare.transitions import find_edges, requirement_against
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.measure.cell import measure_cell
from ortdiff.measure.host import Host
from ortdiff.measure.source import Halted
from ortdiff.results.advice import Explanation, Owner, Site
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell
from ortdiff.results.redaction import scrubbed
from ortdiff.results.result import Result
from ortdiff.results.verdict import Verdict
from ortdiff.targets.cells import CellSpec, plan_columns
from ortdiff.targets.options import Options
from ortdiff.targets.request import Names, What, make_request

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
        explanations, owners = [], dict.fromkeys((spec.id for spec in specs), Attribution(None))
        for spec in specs:
            cell = runner.cell(spec)
            if grows and cell.was_judged:
                observer.say(f"tracing {spec.id}")
                traced = _explain_cell(_with_tracer(spec, cell), cell, runner.host)
                if cell.verdict is Verdict.LEAK:
                    owners[cell.id], traced = _with_owner(_clues_to(spec, traced, runner))
                explanations.append(traced)
        explanations.sort(key=lambda each: -(runner.result().cell(each.cell).byte_rate or 0))
        settled = all(each.gap is None or each.mappings or owners[each.cell].owner for each in explanations)
        settled &= len(explanations) == len(specs) or all(
            cell.verdict.rules_out_leak for cell in runner.cells
        )
        found = replace(runner.result(), explanations=tuple(explanations), sites=_sites(explanations))
        cells = tuple(
            replace(cell, owner=owners[cell.id].owner, owner_package=owners[cell.id].package)
            for cell in found.cells
        )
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


def _clues_to(spec: CellSpec, traced: Explanation, runner: Runner) -> Clues:
    """Runs each control that the clues so far leave a need for."""
    cell = runner.cell(spec)
    other = next((each for each in runner.cells if each.id != cell.id), None)

    def control(changed: CellSpec, how: str) -> Cell:
        runner.observer.say(f"running {spec.id} again, {how}")
        required = dataclasses.replace(requirement_against(cell), may_match=True)
        found = measure_cell(replace(changed, exit_check=False), runner.host, required, lambda _: None).cell
        runner.host.starts[spec.target.name, spec.id] += found.starts
        return found

    clues = Clues(cell, traced, spec.target.language_by(cell.recordings[0].facts), other)
    # A program would store replayed answers as if they were true.
    if wants_replay(clues) and not runner.host.may_write_files(spec.target):
        replayed = control(replace(spec, replays=True), "with ORT's answers replayed")
        clues = dataclasses.replace(clues, replayed=replayed)
    if other is None and attribution_of(clues).owner is None and (newest := _on_newest_release(spec, runner)):
        clues = dataclasses.replace(clues, other=control(newest, f"on {newest.recipe.name}"))
    if wants_cpu_run(clues):
        on_cpu = control(replace(spec, provider=PROVIDERS["cpu"]), "with the CPU provider")
        clues = dataclasses.replace(clues, on_cpu=on_cpu)
    return clues


def _on_newest_release(spec: CellSpec, runner: Runner) -> CellSpec | None:
    if spec.recipe.source in (Origin.INDEX, Origin.CONDA):
        with contextlib.suppress(OrtdiffError):
            rows = runner.resolver.rows([Keyword("latest")], "--versions")
            ((newest,),) = plan_columns(runner.request, rows[-1:], runner.resolver)
            return None if newest.id == spec.id else newest
    return None


def _with_owner(clues: Clues) -> tuple[Attribution, Explanation]:
    found = attribution_of(clues)
    match = None if found.owner in (Owner.USER, Owner.PACKAGE) else possible_match(clues)
    evidence = tuple(map(scrubbed, evidence_in(clues, found.owner)))
    return found, replace(clues.traced, evidence=evidence, next_step=found.next_step, possible_match=match)


def _with_tracer(spec: CellSpec, cell: Cell) -> CellSpec:
    """In an environment of its own. An existing one must have memray already."""
    if spec.target.command and cell.recordings[0].facts.runtime != "python":
        return spec
    return replace(spec, recipe=replace(spec.recipe, extras=(*spec.recipe.extras, _TRACER)))


def _sites(explanations: list[Explanation]) -> tuple[Site, ...]:
    if len(explanations) == 2 and explanations[1].gap is None:
        return difference(explanations[0].sites, explanations[1].sites)
    return explanations[0].sites if explanations else ()
