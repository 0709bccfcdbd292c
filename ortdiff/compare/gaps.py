"""The releases that lie between two measured ones, and so may hold the change that those two show."""

from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from ortdiff.results.build import Origin
from ortdiff.results.cell import Cell
from ortdiff.results.result import Result


class Gap(NamedTuple):
    releases: int | None  # None where the result has no list of them, and only the numbers show a gap

    def __str__(self) -> str:
        return f"{self.releases or 'some'} release{'s' * (self.releases != 1)}"


def gap_between(result: Result, before: Cell, after: Cell) -> Gap | None:
    """Of the releases that have no cell in their column."""
    if not all(cell.build.source in (Origin.INDEX, Origin.CONDA) for cell in (before, after)):
        return None
    try:
        low, high = sorted(Version(cell.version) for cell in (before, after))
    except InvalidVersion:
        return None
    tried = result.versions_beside(after)
    if known := result.releases.get(after.build.package):
        count = sum(low < Version(each) < high and each not in tried for each in known)
        return Gap(count) if count else None
    implied = (f"{high.major}.{minor}.0" for minor in range(low.minor + 1, high.minor))
    return Gap(None) if low.major == high.major and set(implied) - tried else None
