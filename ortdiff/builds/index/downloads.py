"""How much a set of builds will download, said before it starts."""

import contextlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement
from packaging.version import Version

from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.index.network import NETWORK_ERRORS, open_url
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import Recipe
from ortdiff.errors import OrtdiffError
from ortdiff.units import format_size

_PARALLEL_REQUESTS = 8


def describe_download(missing: Mapping[Recipe, Wheel], catalog: Catalog) -> str | None:
    """Leaves out numpy and other dependencies, which all builds share. None if all is on this machine."""
    wheels = [*missing.values(), *_library_wheels(missing, catalog)]
    remote = list({wheel.url: wheel for wheel in wheels if not wheel.url.startswith("file:")}.values())
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        sizes = list(pool.map(lambda wheel: wheel.size or _asked_size(wheel, catalog), remote))
    if not any(sizes):
        return "the index does not say how large the download is" if remote else None
    count = f"{len(missing)} build{'s' * (len(missing) > 1)}"
    what = " with CUDA and cuDNN" if any("nvidia" in wheel.filename for wheel in remote) else ""
    bound = "about" if all(sizes) else "over"
    return f"downloading {bound} {format_size(sum(sizes))} for {count}{what}, less what is cached"


def _library_wheels(recipes: Iterable[Recipe], catalog: Catalog) -> Iterable[Wheel]:
    for text, python in {(text, recipe.python or "") for recipe in recipes for text in recipe.libraries}:
        requirement = Requirement(text)
        with contextlib.suppress(OrtdiffError):  # the install meets it again, and reports it
            releases = catalog.releases(requirement.name)
            allowed = sorted(requirement.specifier.filter(releases), key=Version, reverse=True)
            fitting = (w for version in allowed for w in releases[version] if w.fits(python) and not w.yanked)
            yield from filter(None, [next(fitting, None)])


def _asked_size(wheel: Wheel, catalog: Catalog) -> int:
    try:
        with open_url(wheel.url, catalog.config, catalog.nightly_index, method="HEAD") as response:
            return int(response.headers.get("Content-Length", 0))
    except (*NETWORK_ERRORS, ValueError):
        return 0
