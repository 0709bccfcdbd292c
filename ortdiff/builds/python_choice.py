"""Chooses a Python for each build, so that the builds of a column share one wherever their wheels allow."""

from collections.abc import Callable, Collection, Sequence

from packaging.specifiers import SpecifierSet

from ortdiff.builds.compatibility import PYTHONS
from ortdiff.builds.index.wheels import Wheel


def supported_pythons(wheels: Sequence[Wheel]) -> list[str]:
    """The Pythons that can install at least one of these wheels on this machine, in order of preference."""
    return [python for python in PYTHONS if any(wheel.fits(python) for wheel in wheels)]


def among_allowed(pythons: list[str], allowed: str) -> list[str]:
    """Those of which a project's `requires-python` allows some patch, or all if it allows none."""
    specifier = SpecifierSet(allowed)
    return [each for each in pythons if any(f"{each}.{patch}" in specifier for patch in range(30))] or pythons


def choose_pythons(
    fitting: Sequence[Collection[str]], is_installed: Callable[[str], object], may_download: bool
) -> list[str | None]:
    """Returns one Python for each build, or None if it has no wheel. `fitting` lists each build's options.

    The Python that suits the most builds is chosen first. One that is not installed is considered only
    if some build fits none of the installed ones.
    """
    chosen: list[str | None] = [None] * len(fitting)

    def unassigned_builds(python: str) -> list[int]:
        return [i for i, options in enumerate(fitting) if chosen[i] is None and python in options]

    lacking = [options for options in fitting if not any(is_installed(p) for p in PYTHONS if p in options)]
    downloadable = {python for options in lacking for python in options} if may_download else set()
    # The second pass also allows Pythons that cannot be had, so that a cell can say which one it needs.
    for allowed in (lambda python: python in downloadable or is_installed(python), lambda python: True):
        while True:
            ranked = sorted(
                filter(unassigned_builds, PYTHONS), key=lambda python: -len(unassigned_builds(python))
            )
            best = next(filter(allowed, ranked), None)
            if best is None:
                break
            for i in unassigned_builds(best):
                chosen[i] = best
    return chosen
