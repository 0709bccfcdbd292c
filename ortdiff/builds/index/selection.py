"""Selects the wheel that a recipe is installed from, and the build that `nightly` stands for."""

import math
from collections.abc import Callable
from pathlib import Path

from packaging.version import Version

from ortdiff.builds.index.catalog import Catalog, Releases
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.python_choice import supported_pythons
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.errors import OrtdiffError
from ortdiff.results.build import Origin
from ortdiff.results.verdict import Verdict

_MOST_TRIED = 10  # if this many are refused, the fault is in the login and not in one build


def select_wheel(recipe: Recipe, catalog: Catalog) -> Wheel:
    """Returns a wheel with its SHA-256, and a yanked one only if there is no other. Raises BuildError."""
    if recipe.path:
        path = Path(recipe.path)
        return _fitting([Wheel(path.name, recipe.version, path.as_uri(), recipe.sha256)], recipe)[0]
    nightly = recipe.source is Origin.NIGHTLY
    try:
        releases = catalog.releases(recipe.package, nightly=nightly, max_age_s=math.inf)
    except OrtdiffError as error:
        raise BuildError(f"Cannot look for {recipe.package}: {error}.") from error
    if recipe.version not in releases:
        raise BuildError(f"The index has no {recipe.package} {recipe.version}.", Verdict.UNAVAILABLE)
    wheel = min(_fitting(releases[recipe.version], recipe), key=lambda wheel: wheel.yanked)
    if wheel.sha256 is None or wheel.url.startswith("file:"):
        from ortdiff.builds.index.wheel_files import with_content_hash  # slow to import

        return with_content_hash(wheel, catalog.config, nightly_index_of(recipe, catalog))
    return wheel


def nightly_index_of(recipe: Recipe, catalog: Catalog) -> str | None:
    return catalog.nightly_index if recipe.source is Origin.NIGHTLY else None


def _fitting(wheels: list[Wheel], recipe: Recipe) -> list[Wheel]:
    fitting = [wheel for wheel in wheels if recipe.python and wheel.fits(recipe.python)]
    if not fitting:
        reason = f"{recipe.package} {recipe.version} has no wheel for this platform."
        raise BuildError(reason, Verdict.UNAVAILABLE)
    return fitting


def newest_nightly(listing: Releases, is_refused: Callable[[Wheel], bool], say: Callable[[str], None]) -> str:
    """The highest development version with a wheel that can be downloaded. `listing` must not be empty.

    The feed also holds release candidates, which are built from a release branch and so lack the latest
    fixes. The wheels that the feed refuses are taken out of `listing`, so that no recipe chooses one.
    """
    versions = sorted(listing, key=Version, reverse=True)
    nightlies = [each for each in versions if Version(each).is_devrelease and Version(each).pre is None]
    if not nightlies:
        say("the nightly index lists no .dev build, so its newest version may not be built from main")
    tried = (nightlies or versions)[:_MOST_TRIED]
    for version in tried:
        fitting = [wheel for wheel in listing[version] if supported_pythons([wheel])]
        refused = [wheel for wheel in fitting if wheel.yanked or is_refused(wheel)]
        if fitting and refused == fitting:
            continue
        listing[version][:] = [wheel for wheel in listing[version] if wheel not in refused]
        if version != tried[0]:
            say(f"the nightly index refuses to hand out {tried[0]}; going on with {version}")
        return version
    raise OrtdiffError(f"the nightly index lists {tried[0]}, but refuses to hand out its newest builds")
