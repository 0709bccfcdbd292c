"""Selects the one wheel that a recipe is installed from."""

import math
from pathlib import Path

from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.errors import OrtdiffError
from ortdiff.model.build import Origin
from ortdiff.model.verdict import Verdict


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
