"""The commands that a report suggests: the user's own, with another verb and another choice of cells."""

import shlex

from ortdiff.compare.gaps import gap_between
from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell, format_settings
from ortdiff.results.result import Result, Transition

# These choose the cells. Each takes a value.
_REPLACED = ("--versions", "--providers", "--set", "--shard", "--metric", "--broken", "--fixed", "--current")
_SWITCHES = ("--find-release", "--exhaustive")


def command_for(result: Result, cell: Cell, verb: str, *flags: str) -> str:
    """For the cell's column."""
    # A matrix of several scenarios, or a joined result, has no command for this one alone.
    given = result.command[2:] if len(result.scenarios) == 1 and result.command else (cell.scenario,)
    end = given.index("--") if "--" in given else len(given)
    kept = [
        word
        for previous, word in zip(("", *given), given[:end], strict=False)
        if word not in (*_SWITCHES, *_REPLACED) and previous not in _REPLACED
    ]
    if cell.provider != "cpu" or "--providers" in given[:end]:
        flags += ("--providers", cell.provider)
    settings = (word for item in cell.settings.items() for word in ("--set", format_settings(dict([item]))))
    return shlex.join(["ortdiff", verb, *kept, *flags, *settings, *given[end:]])


def build_of(cell: Cell) -> str:
    """As a flag names it. The result does not have the path of a wheel or an environment."""
    return cell.version if cell.build.source in (Origin.INDEX, Origin.CONDA, Origin.NIGHTLY) else "BUILD"


def bisect_command(result: Result, edge: Transition) -> str | None:
    """That narrows the transition down to one release."""
    before, after = result.cell(edge.before_cell), result.cell(edge.after_cell)
    if not gap_between(result, before, after):
        return None
    metric = ("--metric", "footprint") if edge.kind.is_footprint else ()
    return command_for(result, after, "bisect", "--versions", f"{before.version}..{after.version}", *metric)
