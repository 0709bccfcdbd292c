"""Lists what an upgrade from one release to another changes: Python, numpy, CUDA and telemetry."""

import contextlib
import math
from collections.abc import Iterator

from packaging.version import Version

from ortdiff.builds.compatibility import FIRST_WITH_NUMPY_2, FIRST_WITH_TELEMETRY, GPU_PACKAGE, binding_of
from ortdiff.builds.cuda import stack_for
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.python_choice import supported_pythons
from ortdiff.errors import OrtdiffError


def changes_between(catalog: Catalog, package: str, old: str, new: str) -> Iterator[str]:
    if binding_of(package) is None:
        yield from _changes_for_python(catalog, package, old, new)
    if Version(old) < FIRST_WITH_TELEMETRY <= Version(new):
        yield "telemetry is on by default; ORT_DISABLE_TELEMETRY=1 turns it off"


def _changes_for_python(catalog: Catalog, package: str, old: str, new: str) -> Iterator[str]:
    pythons = [_python_range(catalog, package, version) for version in (old, new)]
    if all(pythons) and pythons[0] != pythons[1]:
        yield f"Python {pythons[1]}, from {pythons[0]}"
    if (Version(old) >= FIRST_WITH_NUMPY_2) != (now := Version(new) >= FIRST_WITH_NUMPY_2):
        yield "numpy 2 can be used" if now else "numpy must be below 2"
    if package == GPU_PACKAGE:
        before, after = stack_for(old), stack_for(new)
        for name in ("CUDA", "cuDNN", "TensorRT"):
            if (needed := getattr(after, name.lower())) != (had := getattr(before, name.lower())):
                yield f"{name} {needed}, from {had}"
        if after.oldest_driver > before.oldest_driver:
            yield f"NVIDIA driver {after.oldest_driver} or later"


def _python_range(catalog: Catalog, package: str, version: str) -> str | None:
    with contextlib.suppress(OrtdiffError):
        wheels = catalog.releases(package, max_age_s=math.inf).get(version, [])
        if fitting := sorted(supported_pythons(wheels), key=Version):
            return f"{fitting[0]} to {fitting[-1]}"
    return None
