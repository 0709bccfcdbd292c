"""The `bisect` command that narrows a transition down to one release."""

import shlex
from collections.abc import Iterator, Sequence

from ortdiff.compare.gaps import gap_between
from ortdiff.model.cell import format_settings
from ortdiff.model.result import Result, Transition

# These choose the cells. Each takes a value.
_REPLACED = ("--versions", "--providers", "--set", "--shard", "--metric", "--broken", "--fixed", "--current")
_OF_VERIFY = "--find-release"


def bisect_command(result: Result, edge: Transition) -> str | None:
    before, after = result.cell(edge.before_cell), result.cell(edge.after_cell)
    if not gap_between(result, before, after):
        return None
    # A matrix of several scenarios, or a joined result, has no command for this one alone.
    given = result.command[2:] if len(result.scenarios) == 1 and result.command else (edge.scenario,)
    end = given.index("--") if "--" in given else len(given)
    flags = ["--versions", f"{before.version}..{after.version}"]
    flags += ["--providers", edge.provider] * (edge.provider != "cpu" or "--providers" in given[:end])
    flags += [word for item in after.settings.items() for word in ("--set", format_settings(dict([item])))]
    flags += ["--metric", "footprint"] * edge.kind.is_footprint
    return shlex.join(["ortdiff", "bisect", *_without_choice_of_cells(given[:end]), *flags, *given[end:]])


def _without_choice_of_cells(words: Sequence[str]) -> Iterator[str]:
    for previous, word in zip(("", *words), words, strict=False):
        if word != _OF_VERIFY and word not in _REPLACED and previous not in _REPLACED:
            yield word
