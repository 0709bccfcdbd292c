"""`ortdiff run`: measure every cell of a matrix."""

from collections.abc import Sequence

from msgspec.structs import replace

from ortdiff.compare.transitions import columns_of, find_edges
from ortdiff.model.budget import Budget
from ortdiff.model.cell import Cell
from ortdiff.model.result import Result
from ortdiff.plan.cells import plan_matrix
from ortdiff.plan.options import Options
from ortdiff.plan.request import Names, What, make_request
from ortdiff.plan.shards import parse_shard, share_of
from ortdiff.verdict.stop import Requirement
from ortdiff.workflows.command_line import command_line
from ortdiff.workflows.observer import Observer
from ortdiff.workflows.runner import Runner


def run(
    target: What,
    versions: Names | None,
    providers: Names | None,
    options: Options,
    observer: Observer,
    budgets: tuple[Budget, ...] = (),
) -> Result:
    request = make_request(target, versions, providers, options)
    command = command_line("run", target, {"versions": versions, "providers": providers}, options)
    runner = Runner(request, options, command, observer)
    specs = plan_matrix(request, runner.host.environments)
    if options.shard is not None:
        specs = list(share_of(specs, *parse_shard(options.shard)))
    with runner.working_on(specs):
        runner.measure(specs)
        runner.confirm(lambda: find_edges(runner.cells))
        if options.shard is not None:
            runner.repeat(dict.fromkeys(_at_the_cuts(runner.cells), Requirement()))
        return runner.finish(replace(runner.result(), budgets=budgets))


def _at_the_cuts(cells: Sequence[Cell]) -> list[str]:
    """The cells that may be one side of a transition whose other side is in another shard."""
    columns = columns_of(cells)
    judged = ([cell for cell in column if cell.verdict.is_evidence] for column in columns[:1] + columns[-1:])
    return [cell.id for column in judged for cell in column[:1] + column[-1:] if not cell.repeats]
