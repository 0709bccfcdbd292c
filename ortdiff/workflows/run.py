"""`ortdiff run`: measure every cell of a matrix."""

from collections.abc import Sequence

from ortdiff.analysis.stopping import Demand
from ortdiff.analysis.transitions import columns_of, find_edges
from ortdiff.plan.cells import plan_columns
from ortdiff.plan.options import Options
from ortdiff.plan.request import Names, What, make_request
from ortdiff.plan.shards import parse_shard, share_of
from ortdiff.results.model import Cell, Result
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
    if options.shard is not None:
        specs = list(share_of(specs, *parse_shard(options.shard)))
    with lab.working_on(specs):
        lab.measure(specs)
        lab.confirm(lambda: find_edges(lab.cells))
        if options.shard is not None:
            lab.repeat(dict.fromkeys(_at_the_cuts(lab.cells), Demand()))
        return lab.finish(lab.result())


def _at_the_cuts(cells: Sequence[Cell]) -> list[str]:
    """The cells that may be one side of a transition whose other side is in another shard."""
    columns = columns_of(cells)
    judged = ([cell for cell in column if cell.verdict.is_evidence] for column in columns[:1] + columns[-1:])
    return [cell.id for column in judged for cell in column[:1] + column[-1:] if not cell.repeats]
