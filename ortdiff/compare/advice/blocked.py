"""Which releases the user's own pins rule out."""

from collections.abc import Sequence
from itertools import groupby

from ortdiff.model.cell import Cell


def blocked_releases(cells: Sequence[Cell], newest: str | None) -> tuple[str, ...]:
    """A sentence for each stretch of `cells` with one cause. `newest` is the last release, if known."""
    sentences = []
    for conflicts, group in groupby(cells, key=lambda cell: cell.conflicts):
        if conflicts is None:
            continue
        first, *others = (cell.name for cell in group)
        span = (
            first
            if not others
            else f"{first} and later"
            if others[-1] == newest
            else f"{first} to {others[-1]}"
        )
        cause = f"{'need' if others else 'needs'} {'; and '.join(map(str, conflicts))}"
        sentences.append(
            f"{span} {cause if conflicts else 'cannot be installed beside what your packages need'}."
        )
    return tuple(sentences)
