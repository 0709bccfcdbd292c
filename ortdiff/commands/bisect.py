"""`ortdiff bisect`: find where a leak, or a footprint, changed."""

from msgspec.structs import replace

from ortdiff.commands.command_line import command_line
from ortdiff.commands.observer import Observer
from ortdiff.commands.runner import Runner
from ortdiff.commands.search import passed_over, search
from ortdiff.compare.transitions import METRICS, requirement_from
from ortdiff.errors import InputError, unknown
from ortdiff.results.result import Result
from ortdiff.targets.cells import plan_columns
from ortdiff.targets.options import Options
from ortdiff.targets.request import Names, What, make_request


def bisect(
    target: What,
    versions: Names | None,
    provider: str | None,
    metric: str,
    exhaustive: bool,
    options: Options,
    observer: Observer,
) -> Result:
    followed = METRICS.get(metric.strip().lower())
    if followed is None:
        raise unknown("--metric", "metric", metric, METRICS)
    request = make_request(target, versions, provider, options, "minors" if exhaustive else "all")
    request.require_one_column("bisect")
    flags = {"versions": versions, "providers": provider, "metric": metric != "leak" and metric}
    runner = Runner(
        request,
        options,
        command_line("bisect", target, flags | {"exhaustive": exhaustive}, options),
        observer,
    )
    place = request.versions_place
    rows = runner.resolver.rows(request.versions, place)
    if len(rows) < 2:
        raise InputError(f"{place}: bisect needs two builds or more, such as 1.15..1.22")
    if len({row.source for row in rows}) > 1:
        raise InputError(
            f"{place}: bisect takes only releases, or only wheels; 'verify' compares unlike builds"
        )
    (specs,) = plan_columns(request, rows, runner.resolver)
    with runner.working_on(specs):
        if exhaustive:
            runner.measure([specs[0], specs[-1]])
            runner.measure(specs, requirement_from(filter(followed.counts, runner.cells)))
        edges = search(runner, specs, followed)
        result = replace(runner.result(edges=edges), not_measured=passed_over(runner, specs))
        judged = [cell for cell in result.cells if followed.counts(cell)]
        if not edges and judged and (kind := followed.differ(judged[0], judged[-1])):
            note = f"{judged[0].name} and {judged[-1].name} differ ({kind}), by steps too small for an edge."
            result = replace(result, notes=(*result.notes, note))
        settled = len(judged) > 1 and all(edge.is_established for edge in edges)
        return runner.finish(replace(result, settled=settled))
