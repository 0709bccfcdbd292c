"""`ortdiff run`: measure every cell of a matrix."""

from ortdiff.analysis.transitions import find_edges
from ortdiff.plan.cells import plan_columns
from ortdiff.plan.options import Options
from ortdiff.plan.request import Names, What, make_request
from ortdiff.results.model import Result
from ortdiff.workflows.command_line import command_line
from ortdiff.workflows.lab import Lab
from ortdiff.workflows.observer import Observer


def run(
    target: What, versions: Names | None, providers: Names | None, options: Options, observer: Observer
) -> Result:
    request = make_request(target, versions, providers, options)
    command = command_line("run", target, {"versions": versions, "providers": providers}, options)
    lab = Lab(request, options, command, observer)
    rows = lab.resolver.rows(request.versions, request.versions_place)
    specs = [spec for column in plan_columns(request, rows, lab.resolver) for spec in column]
    with lab.working_on(specs):
        lab.measure(specs)
        lab.confirm(lambda: find_edges(lab.cells))
        return lab.finish(lab.result())
