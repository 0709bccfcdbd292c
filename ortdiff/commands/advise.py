"""`ortdiff advise`: what to change, from measurements of the user's own target."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from ortdiff.builds.resolve import Row
from ortdiff.builds.specs import one_build
from ortdiff.builds.upgrade_notes import changes_between
from ortdiff.commands.command_line import command_line
from ortdiff.commands.costs import cost_of, measure_costs, outputs_of
from ortdiff.commands.observer import Observer
from ortdiff.commands.runner import Runner
from ortdiff.commands.search import passed_over, search
from ortdiff.compare.advice import remedies
from ortdiff.compare.advice.headline import headline_of, lacks_comparison, on_others, pin_of
from ortdiff.compare.advice.releases import (
    Release,
    best_of,
    blocked_releases,
    cures,
    may_be_good,
    newest_good,
    to_avoid,
)
from ortdiff.compare.agreement import compare_outputs
from ortdiff.compare.transitions import (
    EVERYTHING,
    FOOTPRINT_BYTES,
    FOOTPRINT_FACTOR,
    compare,
    requirement_against,
    requirement_from,
)
from ortdiff.measure.cost import CostRun
from ortdiff.results.advice import Advice, Candidate, Remedy
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell, Settings, format_settings
from ortdiff.results.redaction import scrubbed
from ortdiff.results.result import Change, Result
from ortdiff.results.verdict import Verdict
from ortdiff.settings.apply import find_allocator, providers_with
from ortdiff.settings.table import ALLOCATOR
from ortdiff.targets.cells import CellSpec, plan_columns, with_settings
from ortdiff.targets.options import Options
from ortdiff.targets.request import Names, What, make_request
from ortdiff.verdict.wording import had_no_effect

_FEW_BUILDS = 8  # are all measured
_PROBES = 3  # on each side of the current build, where the ends do not differ
_BETTER = (Change.FIXED, Change.IMPROVED)


def advise(
    target: What,
    current: str | Path,
    versions: Names | None,
    provider: str | None,
    options: Options,
    observer: Observer,
) -> Result:
    request = make_request(target, versions, provider, options, default_versions="all")
    term = one_build(current, "--current", request.current)
    request.require_one_column("advise")
    flags = {"current": current, "versions": versions, "providers": provider}
    runner = Runner(request, options, command_line("advise", target, flags, options), observer)
    own = runner.resolver.rows([term], "--current")[-1]
    rows = _in_order(own, runner.resolver.rows(request.versions, request.versions_place))
    (specs,) = plan_columns(request, rows, runner.resolver)
    here = rows.index(own)
    with runner.working_on(specs):
        runner.measure([specs[here]])
        cell = runner.cell(specs[here])
        if versions is not None and not cell.verdict.is_evidence:  # a search has nothing to go by
            runner.measure(specs)
        if cell.footprint is None:
            seen = on_others([other for other in runner.cells if other is not cell])
            advice = Advice(headline=f"No advice, since {cell.name} gave no verdict ({cell.verdict}){seen}.")
            return runner.finish(replace(runner.result(), advice=advice, settled=False))
        if request.package or not (release := _release_at_fault(runner.with_owner(cell))):
            _survey(runner, specs, here)
            newest = specs[-1].recipe.row.version if versions is None else None
            advised = _advised(runner, specs, here, newest)
            return runner.finish(replace(advised, not_measured=passed_over(runner, specs)))
    observer.say(f"the leak is in {release[0]}, so its releases are searched")
    options = dataclasses.replace(options, package=release[0], ort=own.path or own.version)
    return advise(target, release[1], None, provider, options, observer)


def _release_at_fault(cell: Cell) -> tuple[str, str] | None:
    """The Python package that owns the leak, and its version, if other releases of it can be installed."""
    installed = dict(each.split("==") for each in cell.build.packages)
    can_change = cell.build.source in (Origin.INDEX, Origin.WHEEL)
    name = cell.owner_package or ""
    return (name, installed[name]) if can_change and name in installed else None


def _in_order(own: Row, others: Sequence[Row]) -> list[Row]:
    return sorted(dict.fromkeys([own, *others]), key=lambda row: Version(row.version))


def _survey(runner: Runner, specs: Sequence[CellSpec], here: int) -> None:
    """The later releases, and the earlier ones only if none of those cures the leak."""

    def look(side: Sequence[CellSpec]) -> None:
        if len(specs) <= _FEW_BUILDS:
            runner.measure(side, requirement_from(runner.cells))
        search(runner, side, EVERYTHING, [i * _PROBES // len(side) for i in range(len(side))])

    look(specs[here:])
    _confirm_the_newest(runner, specs, here)
    current = runner.cell(specs[here])
    if current.verdict is Verdict.LEAK and not any(cures(cell, current) for cell in runner.cells):
        look(specs[: here + 1])


def _confirm_the_newest(runner: Runner, specs: Sequence[CellSpec], here: int) -> None:
    """A cure must show twice, and the search repeats only the sides of a change."""
    current = runner.cell(specs[here])
    for i in reversed(runner.measured(specs)) if current.verdict is Verdict.LEAK else ():
        if i > here and may_be_good(cell := runner.cell(specs[i]), current):
            runner.repeat({} if cell.repeats else {cell.id: requirement_against(current)})
            if cures(runner.cell(specs[i]), current):
                return


def _advised(runner: Runner, specs: Sequence[CellSpec], here: int, newest: str | None) -> Result:
    """`newest` is the last release that there is, if `specs` go on to it."""
    current, cells = runner.cell(specs[here]), runner.measured(specs)
    newer = [cell for i, cell in cells.items() if i > here]
    best = best_of(current, newer, [cell for i, cell in reversed(cells.items()) if i < here])
    latest = next((cell for cell in reversed(newer) if cell.verdict is not Verdict.UNAVAILABLE), None)
    good = newest_good(current, newer)
    roles = (
        {current.id: "current"}
        | ({good.id: "newest"} if good else {})
        | ({latest.id: "latest"} if latest else {})
    )
    roles |= {best.id: "nearest" if best in newer else "downgrade"} if best else {}
    chosen = sorted((spec for spec in specs if spec.id in roles), key=lambda spec: spec.id != current.id)
    tried = _try_remedies(runner, specs[here], current)
    runnable = [spec for spec in chosen if runner.cell(spec).footprint]
    runs = measure_costs(runner, runnable, [spec for spec, _ in tried], current)
    candidates = _candidates(runner, chosen, roles, runs)
    if best is None and latest and _needs_less(current, latest, candidates):
        best = latest
    cured = [_remedy(runner, spec, settings, current, runs) for spec, settings in tried]
    stopped = {cell.id for cell in runner.cells if cures(cell, current) and not cell.ineffective_settings}
    cured.sort(key=lambda each: (not each.effective, each.cell not in stopped, -remedies.worth_of(each)))
    avoid = to_avoid(
        current, [Release(specs[i].recipe.row.version, cells.get(i)) for i in range(here + 1, len(specs))]
    )
    first = next((each for each in cured if each.effective), None)
    others = [cell for i, cell in cells.items() if i != here]
    headline, pin = headline_of(runner.with_owner(current), others, best, candidates, first, avoid)
    # A native program is given a wheel's library here, but its author gets ORT in some other way.
    can_pin = _language_of(specs[here], current) in (None, "python", "java", "javascript")
    return replace(
        runner.result(),
        advice=Advice(
            headline=headline,
            pin=pin if can_pin else None,
            candidates=candidates,
            avoid=avoid,
            newest_good=good.version if good else None,
            newest_pin=pin_of(good.build.package, good.version) if good and can_pin else None,
            blocked=blocked_releases(list(cells.values()), newest),
        ),
        recommended_version=best and best.version,
        avoid_versions=tuple(version for each in avoid for version in each.versions),
        remedies=tuple(cured),
        settled=current.verdict.is_evidence and bool(first or not lacks_comparison(current, others)),
    )


def _needs_less(current: Cell, latest: Cell, candidates: Sequence[Candidate]) -> bool:
    """What an allocator retains is in no footprint, and shows only in use."""
    steady = {each.cell: each.cost.steady_bytes for each in candidates if each.cost}
    now, then = steady.get(current.id) or 0, steady.get(latest.id) or math.inf
    neither_leaks = current.verdict.rules_out_leak and latest.verdict.rules_out_leak
    return neither_leaks and now - then >= FOOTPRINT_BYTES and now >= FOOTPRINT_FACTOR * then


def _language_of(spec: CellSpec, cell: Cell) -> str | None:
    language = spec.target.language_by(cell.recordings[0].facts)
    return "csharp" if language == "dotnet" else language


def _try_remedies(runner: Runner, base: CellSpec, current: Cell) -> list[tuple[CellSpec, Settings]]:
    """Against a leak each is a cell of its own, measured again if it seems to help."""
    possible = (
        s
        for s in remedies.worth_trying(current, _language_of(base, current))
        if ALLOCATOR not in s or find_allocator(str(s[ALLOCATOR]))
    )
    tried = [(with_settings(base, settings), settings) for settings in possible]
    if current.verdict is Verdict.LEAK:
        specs = [spec for spec, _ in tried]
        runner.add(specs)
        runner.measure(specs, requirement_from([current]))
        hopeful = (
            cell for cell in map(runner.cell, specs) if compare(current, cell) in _BETTER and not cell.repeats
        )
        runner.repeat(dict.fromkeys((cell.id for cell in hopeful), requirement_against(current)))
    return tried


def _candidates(
    runner: Runner, specs: Sequence[CellSpec], roles: Mapping[str, str], runs: Mapping[str, list[CostRun]]
) -> tuple[Candidate, ...]:
    own, outputs = specs[0].recipe, outputs_of(specs, runner.host)
    found: list[Candidate] = []
    for spec, theirs in zip(specs, outputs, strict=True):
        cell, catalog = runner.cell(spec), runner.host.environments.catalog
        agree, largest = (
            compare_outputs(outputs[0], theirs) if outputs[0] and theirs and found else (None, None)
        )
        candidate = Candidate(
            role=roles[spec.id],
            version=cell.version,
            cell=cell.id,
            loads=any(recording.at for recording in cell.recordings),
            cost=cost_of(runs.get(spec.id, []), cell.verdict is Verdict.LEAK),
            outputs_agree=agree,
            largest_difference=largest,
            changes=tuple(changes_between(catalog, own.package, own.version, spec.recipe.version)),
        )
        found.append(candidate)
    return tuple(found)


def _remedy(
    runner: Runner, spec: CellSpec, settings: Settings, current: Cell, runs: Mapping[str, list[CostRun]]
) -> Remedy:
    leaks, run = current.verdict is Verdict.LEAK, runs[spec.id][-1]
    base = cost_of(runs[current.id], leaks)
    cost = cost_of(runs[spec.id], leaks and runner.cell(spec).verdict is Verdict.LEAK)
    peak_saved, saved = remedies.savings(base, cost) if base and cost and not leaks else (None, None)
    if leaks:
        effective, effect = remedies.effect_on_leak(current, runner.cell(spec))
        effect += remedies.on_time(base, cost) if effective else ""
    elif ignored := next((each for each in run.ineffective if each.name in settings), None):
        effective, effect = False, had_no_effect(ignored)
    elif base and cost:
        effective, effect = remedies.effect_on_memory(base, cost)
    else:
        effective, effect = False, f"could not be measured: {run.failure or runs[current.id][-1].failure}"
    providers = providers_with(spec.settings, spec.provider.for_session(spec.recipe.version))
    library = find_allocator(str(settings[ALLOCATOR])) if ALLOCATOR in settings else None
    return Remedy(
        setting=format_settings(settings),
        effective=effective,
        effect=scrubbed(effect).removesuffix("."),
        paste=remedies.line_to_paste(settings, current, providers, library, _language_of(spec, current)),
        cell=spec.id if leaks else None,
        cost=cost,
        saved_bytes=saved,
        peak_saved_bytes=peak_saved,
        time_factor=remedies.time_factor(base, cost),
    )
