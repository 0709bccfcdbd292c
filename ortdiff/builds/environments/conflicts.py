"""Which of the user's pins keeps a release from being installed."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ortdiff.builds.requirements import Extra
from ortdiff.results.verdict import Conflict


def requirements_in(location: Path) -> list[str]:
    """Of the packages in a folder, or of a wheel."""
    return [text for each in distributions(path=[str(location)]) for text in each.requires or ()]


def pins_among(extras: Iterable[Extra]) -> Iterator[str]:
    from ortdiff.builds.index.listing import local_path  # slow to import

    for extra in extras:
        if extra.content_hash and extra.requirement.endswith(".whl"):
            yield from requirements_in(local_path(extra.requirement))
        elif "://" not in extra.requirement:
            yield extra.requirement


def find_conflicts(needs: Iterable[str], pins: Iterable[str], python: str) -> tuple[Conflict, ...]:
    """`needs` are the release's requirements, and `pins` the user's."""
    theirs, found = _that_apply(pins, python), {}
    for need in _that_apply(needs, python):
        name = canonicalize_name(need.name)
        for pin in theirs:
            if canonicalize_name(pin.name) == name and _are_disjoint(need.specifier, pin.specifier):
                found[name] = Conflict(name, str(need.specifier), str(pin.specifier))
    return tuple(found[name] for name in sorted(found))


def _that_apply(texts: Iterable[str], python: str) -> Sequence[Requirement]:
    values = {"python_version": python, "python_full_version": f"{python}.0", "extra": ""}
    return [each for each in map(Requirement, texts) if not each.marker or each.marker.evaluate(values)]


def _are_disjoint(one: SpecifierSet, other: SpecifierSet) -> bool:
    """Where two ranges overlap, they share the lowest version, one of their bounds, or one just above it."""
    try:
        bounds = [Version(clause.version.removesuffix(".*")) for clause in (*one, *other)]
    except InvalidVersion:
        return False
    trials = [Version("0"), *bounds, *(Version(f"{bound.base_version}.0.0.1") for bound in bounds)]
    return not any((one & other).contains(version, prereleases=True) for version in trials)
