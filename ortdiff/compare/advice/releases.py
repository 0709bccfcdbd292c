"""Which measured builds are better or worse than the current one, and which the user's pins rule out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from ortdiff.compare.transitions import compare, rules_out
from ortdiff.results.advice import Avoid
from ortdiff.results.cell import Cell
from ortdiff.results.result import Change
from ortdiff.results.verdict import Verdict
from ortdiff.units import format_size
from ortdiff.verdict.wording import leak_size, pace

_WORSE = (Change.APPEARED, Change.WORSENED, Change.FOOTPRINT_UP)


def _twice(kind: Change, current: Cell, other: Cell) -> bool:
    return compare(current, other) is kind and any(compare(current, again) is kind for again in other.repeats)


def cures(other: Cell, current: Cell) -> bool:
    long_enough = any(rules_out(found, current) for found in (other, *other.repeats))
    return _twice(Change.FIXED, current, other) and long_enough


def improves(other: Cell, current: Cell) -> bool:
    return any(_twice(kind, current, other) for kind in (Change.IMPROVED, Change.FOOTPRINT_DOWN))


def best_of(current: Cell, newer: Sequence[Cell], older: Sequence[Cell]) -> Cell | None:
    """A cure before a gain, an upgrade before a downgrade, and the nearest first. Each list runs outwards."""
    ranked = (cell for helps in (cures, improves) for cell in (*newer, *older) if helps(cell, current))
    return next(ranked, None)


def may_be_good(cell: Cell, current: Cell) -> bool:
    """It showed no leak, and is no worse than the current build."""
    return cell.verdict.rules_out_leak and _objection(current, cell) is None


def newest_good(current: Cell, newer: Sequence[Cell]) -> Cell | None:
    """Against a leak, only a cure is good."""
    good = (cell for cell in reversed(newer) if may_be_good(cell, current))
    return next((cell for cell in good if current.verdict is not Verdict.LEAK or cures(cell, current)), None)


@dataclass(frozen=True)
class Release:
    version: str
    cell: Cell | None  # None if it was never measured


def to_avoid(current: Cell, newer: Sequence[Release]) -> tuple[Avoid, ...]:
    """Each stretch runs from one measured release to another, and says which between them were not."""
    measured = [(i, _objection(current, release.cell)) for i, release in enumerate(newer) if release.cell]
    found = []
    for kind, group in groupby(measured, key=lambda pair: pair[1] and pair[1][0]):
        stretch = list(group)
        if kind and (objection := stretch[0][1]):
            releases = newer[stretch[0][0] : stretch[-1][0] + 1]
            seen = ", ".join(release.version for release in releases if release.cell)
            basis = f" (measured on {seen}; the others lie between)" if len(stretch) < len(releases) else ""
            found.append(
                Avoid(versions=tuple(each.version for each in releases), reason=objection[1] + basis)
            )
    return tuple(found)


def _objection(current: Cell, cell: Cell) -> tuple[str, str] | None:
    """Its kind, and its words."""
    if cell.verdict in (Verdict.CRASHED, Verdict.UNSUPPORTED) and current.verdict.is_evidence:
        return (
            cell.verdict,
            "the target crashes" if cell.verdict is Verdict.CRASHED else "the target is unsupported",
        )
    # What one environment has installed and another lacks says nothing of the release.
    if (
        cell.verdict is Verdict.ERROR
        and not cell.install_failed
        and cell.build.source is current.build.source
    ):
        return (cell.verdict, "the target fails with an error") if current.verdict.is_evidence else None
    kind = compare(current, cell)
    if kind not in _WORSE:
        return None
    if kind is Change.FOOTPRINT_UP and cell.footprint and current.footprint:
        sizes = [format_size(each.steady_bytes) for each in (cell.footprint, current.footprint)]
        return kind, f"it needs {sizes[0]}, against {sizes[1]} now"
    now = f"against {leak_of(current)} now" if kind is Change.WORSENED else "and there is no leak now"
    return str(kind), f"it leaks {leak_of(cell)}, {now}"


def leak_of(cell: Cell) -> str:
    rate = cell.byte_rate
    return pace(rate, cell.axis) if rate else leak_size(cell)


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
