"""Joins several saved results into one matrix."""

from collections.abc import Sequence

from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from ortdiff.compare.notes import notes_on
from ortdiff.compare.transitions import columns_of, find_edges
from ortdiff.errors import InputError
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell, format_settings
from ortdiff.results.result import Result, Scenario
from ortdiff.results.verdict import Verdict


def join_results(paths: Sequence[str], results: Sequence[Result]) -> Result:
    """One result is returned as it is. For several, the transitions are worked out anew."""
    if len(results) == 1:
        return results[0]
    scenarios: dict[str, Scenario] = {}
    chosen: dict[str, Cell] = {}
    for path, result in zip(paths, results, strict=True):
        for scenario in result.scenarios:
            earlier = scenarios.get(scenario.name) or replace(scenario, starts=0)
            scenarios[scenario.name] = _same_scenario(earlier, scenario, path)
    placed = [replace(c, machine=c.machine or result.machine) for result in results for c in result.cells]
    placed, unlike = _split_by_variables(placed)
    for cell in placed:
        chosen[cell.id] = _of_two(chosen[cell.id], cell) if cell.id in chosen else cell
    judged = [cell.id for cell in placed if cell.verdict.is_evidence]
    replaced = len(set(judged)) < len(judged)
    cells = sorted(chosen.values(), key=_order)
    edges = find_edges(cells)
    notes = [
        *notes_on(cells, [edge for edge in edges if not edge.holds_across_results]),
        *_missing_shards(results),
    ]
    if unlike:
        notes.append(
            f"These results were measured with different values of {', '.join(unlike)}, which can change a "
            "verdict, so each value has a column of its own."
        )
    if replaced:
        notes.append("Where several files have a verdict for the same cell, the last one is shown.")
    if len({(result.limits and result.limits.threshold_bytes, result.seed) for result in results}) > 1:
        notes.append("These results differ in --threshold or --seed.")
    if any(result.conclusion or result.advice or result.sites is not None for result in results):
        notes.append(
            "What 'verify', 'advise' or 'explain' found is shown only when its file is reported alone."
        )
    return replace(
        results[0],
        cells=tuple(cells),
        transitions=tuple(edge.as_transition() for edge in edges if edge.holds_across_results),
        conclusion=None,
        claim=None,
        advice=None,
        recommended_version=None,
        avoid_versions=(),
        remedies=(),
        sites=None,
        explanations=(),
        budgets=tuple(dict.fromkeys(budget for result in results for budget in result.budgets)),
        watched=None,
        not_measured=None,
        releases={
            package: known
            for result in sorted(results, key=lambda result: result.created)
            for package, known in result.releases.items()
        },
        shard=None,
        complete=all(result.complete for result in results) and not _missing_shards(results),
        notes=tuple(notes),
        command=(),
        scenarios=tuple(scenarios.values()),
    )


def _same_scenario(earlier: Scenario, later: Scenario, path: str) -> Scenario:
    if earlier.sha256 != later.sha256:
        raise InputError(f"{path}: its '{later.name}' is another scenario than that of an earlier file")
    for name, sha256 in later.models.items():
        if earlier.models.get(name, sha256) != sha256:
            raise InputError(f"{path}: its {name} is another model than that of an earlier file")
    summaries = {each.name: each for each in (*earlier.model_summaries, *later.model_summaries)}
    return replace(
        earlier,
        models=earlier.models | later.models,
        starts=earlier.starts + later.starts,
        listings=earlier.listings or later.listings,
        model_summaries=tuple(summaries.values()),
    )


def _split_by_variables(cells: Sequence[Cell]) -> tuple[list[Cell], list[str]]:
    """Turns the variables that differ within a column into settings. Also returns their names."""
    unlike: dict[object, set[str]] = {}
    for column in columns_of(cell for cell in cells if cell.variables is not None):
        unlike[column[0].column] = {name for cell in column for name in cell.variables_unlike(column[0])}

    def moved(cell: Cell) -> Cell:
        own = {name: value for name, value in (cell.variables or {}).items() if name in unlike[cell.column]}
        if not own:
            return cell
        stem = cell.id.removesuffix(f"/{format_settings(cell.settings)}")
        settings = cell.settings | own
        return replace(cell, id=f"{stem}/{format_settings(settings)}", settings=settings)

    return [moved(cell) for cell in cells], sorted({name for names in unlike.values() for name in names})


def _of_two(earlier: Cell, later: Cell) -> Cell:
    """A verdict outranks a failure, and a failure a machine that lacks the provider."""
    if earlier.verdict.is_evidence and later.verdict.is_evidence:
        if earlier.verdict.rules_out_leak == later.verdict.rules_out_leak:
            return later
        reason = f"Two results disagree, {earlier.verdict} and {later.verdict}; report them one at a time."
        return later.with_finding(later.overruled(Verdict.INCONCLUSIVE, reason))
    return max(
        later, earlier, key=lambda cell: (cell.verdict.is_evidence, cell.verdict is not Verdict.UNAVAILABLE)
    )


def _missing_shards(results: Sequence[Result]) -> list[str]:
    shards = {result.shard for result in results if result.shard}
    missing = [
        f"{i}/{parts}"
        for parts in {n for _, n in shards}
        for i in range(1, parts + 1)
        if (i, parts) not in shards
    ]
    return [f"Missing shards: {', '.join(missing[:20])}."] if missing else []


def _order(cell: Cell) -> tuple[bool, Version]:
    """Releases by version; other builds stay in the order that they came in."""
    try:
        return (False, Version(cell.version)) if cell.build.source is Origin.INDEX else (True, Version("0"))
    except InvalidVersion:
        return True, Version("0")
