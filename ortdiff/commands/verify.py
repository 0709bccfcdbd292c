"""`ortdiff verify`: check that one build fixes the leak of another."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from ortdiff.builds.resolve import Resolver, Row
from ortdiff.builds.specs import Keyword, one_build
from ortdiff.commands.command_line import command_line
from ortdiff.commands.observer import Observer
from ortdiff.commands.runner import Runner
from ortdiff.commands.search import passed_over, search
from ortdiff.compare.fixes import conclude, edges_of_claim
from ortdiff.compare.transitions import METRICS, Metric, compare, requirement_against
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell
from ortdiff.results.finding import Finding
from ortdiff.results.result import Change, Claim, Conclusion, Result
from ortdiff.results.verdict import Verdict
from ortdiff.targets.cells import CellSpec, plan_columns
from ortdiff.targets.options import Options
from ortdiff.targets.request import What, make_request

ROUNDS = 2


def verify(
    target: What,
    broken: str | Path,
    fixed: str | Path,
    provider: str | None,
    find_release: bool,
    options: Options,
    observer: Observer,
) -> Result:
    request = make_request(target, "latest", provider, options)
    builds = {"--broken": broken, "--fixed": fixed}
    terms = {place: one_build(text, place, request.current) for place, text in builds.items()}
    request.require_one_column("verify")
    flags = {"broken": broken, "fixed": fixed, "providers": provider, "find_release": find_release}
    runner = Runner(request, options, command_line("verify", target, flags, options), observer)
    first, last = (runner.resolver.rows([term], place)[-1] for place, term in terms.items())
    if (first.source, first.version, first.label) == (last.source, last.version, last.label):
        last = dataclasses.replace(last, label=f"{last.label or last.version} #2")
    releases = _releases_between(first, last, runner.resolver) if find_release else []
    (specs,) = plan_columns(request, [first, *releases, last], runner.resolver)
    with runner.working_on(specs):
        conclusion, claim = conclude(*_alternate(runner, specs[0], specs[-1]))
        result = runner.result(edges=edges_of_claim(runner.cells))
        if find_release and conclusion in (Conclusion.CONFIRMED, Conclusion.PARTIAL):
            searched = specs if last.source is Origin.INDEX else specs[:-1]
            claim = _find_release(runner, searched, claim, conclusion)
            result = replace(
                runner.result(edges=edges_of_claim(runner.cells)), not_measured=passed_over(runner, searched)
            )
        return runner.finish(
            replace(result, conclusion=conclusion, claim=claim, settled=conclusion.is_an_answer)
        )


def _releases_between(broken: Row, fixed: Row, resolver: Resolver) -> list[Row]:
    """A build from source carries the number of the release that it will become, so that one counts."""
    low, high = Version(Version(broken.version).public), Version(fixed.version)
    return [
        row
        for row in resolver.rows([Keyword("all")], "--find-release")
        if (Version(row.version) > low if broken.source is Origin.INDEX else Version(row.version) >= low)
        and (fixed.source is not Origin.INDEX or Version(row.version) < high)
    ]


def _alternate(runner: Runner, broken: CellSpec, fixed: CellSpec) -> tuple[Cell, Cell | None]:
    """Broken, fixed, broken, fixed: a drift of the machine then touches both alike."""
    runner.measure([broken])
    if runner.cell(broken).verdict is not Verdict.LEAK and not runner.cell(broken).repeats:
        return runner.cell(broken), None
    for round_number in range(ROUNDS):
        if len(runner.cell(broken).repeats) < round_number:
            runner.repeat(
                {broken.id: dataclasses.replace(requirement_against(runner.cell(broken)), may_match=True)}
            )
        leak = (runner.cell(broken), *runner.cell(broken).repeats)[round_number]
        if leak.verdict is not Verdict.LEAK:
            break
        required = dataclasses.replace(requirement_against(leak), overtime=True)
        runner.measure([fixed], required)
        if not runner.cell(fixed).verdict.is_evidence:
            break
        if len(runner.cell(fixed).repeats) < round_number:
            runner.repeat({fixed.id: required})
    return runner.cell(broken), runner.cell(fixed)


def _find_release(runner: Runner, specs: Sequence[CellSpec], claim: Claim, conclusion: Conclusion) -> Claim:
    broken, fixed = runner.cell(specs[0]), specs[-1]
    cures = {Change.FIXED} if conclusion is Conclusion.CONFIRMED else {Change.FIXED, Change.IMPROVED}

    def has_fix(found: Finding) -> bool:
        return compare(broken, found) in cures

    def differ(before: Finding, after: Finding) -> Change | None:
        return compare(before, after) if has_fix(before) != has_fix(after) else None

    edges = search(runner, specs, Metric(METRICS["leak"].counts, differ))
    if not edges:
        judged = [cell for cell in runner.measured(specs).values() if cell.verdict.is_evidence]
        if any(map(has_fix, judged)):
            return replace(claim, release_finding="The leak shrank by steps too small to name one release.")
        newest = f"the newest is {fixed.recipe.row.version}" if len(specs) > 1 else "none is that new"
        return replace(claim, release_finding=f"No release that was measured has the fix yet ({newest}).")
    edge = edges[0]
    if not edge.is_established:
        return replace(claim, release_finding=f"{edge.after.name} may have the fix, but that did not repeat.")
    finding = f"The first release with the fix is {edge.after.name} (last without it: {edge.before.name})"
    finding += (
        f", or an earlier one of {', '.join(edge.skipped)}, which gave no verdict" if edge.skipped else ""
    )
    return replace(claim, first_fixed_release=edge.after.version, release_finding=finding + ".")
