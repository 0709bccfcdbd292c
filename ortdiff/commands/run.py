"""`ortdiff run`: measure every cell of a matrix."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from ortdiff.commands.command_line import command_line
from ortdiff.commands.observer import Observer
from ortdiff.commands.runner import Runner
from ortdiff.compare.transitions import columns_of, find_edges
from ortdiff.results.cell import Cell
from ortdiff.results.result import Budget, Result
from ortdiff.targets.cells import parse_shard, plan_matrix, share_of
from ortdiff.targets.options import Options
from ortdiff.targets.request import Names, What, make_request
from ortdiff.verdict.stop import Requirement


def run(
    target: What,
    versions: Names | None,
    providers: Names | None,
    options: Options,
    observer: Observer,
    budgets: tuple[Budget, ...] = (),
    fails_on_leak: bool = False,
) -> Result:
    request = make_request(target, versions, providers, options)
    room = min(
        [request.limits.most_cache_bytes or 0, *(budget.most_bytes for budget in budgets if fails_on_leak)]
    )
    limits = replace(request.limits, needs_sharp_limit=fails_on_leak, most_cache_bytes=room)
    request = dataclasses.replace(request, limits=limits)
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
