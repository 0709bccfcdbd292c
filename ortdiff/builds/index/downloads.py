"""Estimates how much a set of builds will download, so that the user can be told beforehand."""

import contextlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement
from packaging.version import Version

from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.index.network import NetworkError, open_url
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import Recipe
from ortdiff.errors import OrtdiffError
from ortdiff.units import format_size

_PARALLEL_REQUESTS = 8


def describe_download(missing: Mapping[Recipe, Wheel], catalog: Catalog) -> str | None:
    """Returns None if every wheel is a local file. Shared dependencies such as numpy are not counted."""
    wheels = [*missing.values(), *_library_wheels(missing, catalog)]
    remote = list({wheel.url: wheel for wheel in wheels if not wheel.url.startswith("file:")}.values())
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        sizes = list(pool.map(lambda wheel: wheel.size or _content_length(wheel, catalog), remote))
    if not any(sizes):
        return "the index does not say how large the download is" if remote else None
    count = f"{len(missing)} build{'s' * (len(missing) > 1)}"
    what = " with CUDA and cuDNN" if any("nvidia" in wheel.filename for wheel in remote) else ""
    bound = "about" if all(sizes) else "over"
    return f"downloading {bound} {format_size(sum(sizes))} for {count}{what}, less what is cached"


def _library_wheels(recipes: Iterable[Recipe], catalog: Catalog) -> Iterable[Wheel]:
    for text, python in {(text, recipe.python or "") for recipe in recipes for text in recipe.libraries}:
        requirement = Requirement(text)
        with contextlib.suppress(OrtdiffError):  # the installation reports the same error later
            releases = catalog.releases(requirement.name)
            allowed = sorted(requirement.specifier.filter(releases), key=Version, reverse=True)
            fitting = (w for version in allowed for w in releases[version] if w.fits(python) and not w.yanked)
            yield from filter(None, [next(fitting, None)])


def _content_length(wheel: Wheel, catalog: Catalog) -> int:
    try:
        with open_url(wheel.url, catalog.config, catalog.nightly_index, method="HEAD") as response:
            return int(response.headers.get("Content-Length", 0))
    except (NetworkError, OSError, ValueError):
        return 0
