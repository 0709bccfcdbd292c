"""A wheel, and which Pythons on this machine can install it."""

import functools

from msgspec import Struct
from packaging import tags
from packaging.utils import parse_wheel_filename


class Wheel(Struct, frozen=True):
    filename: str
    version: str
    url: str
    sha256: str | None = None
    yanked: bool = False
    size: int = 0  # if the index says

    def fits(self, python: str) -> bool:
        """By the filename's tags: some releases declare Pythons that they have no wheel for."""
        return not _tags_of(self.filename).isdisjoint(_tags_for(python))


@functools.cache
def _tags_of(filename: str) -> frozenset[tuple[str, str, str]]:
    return frozenset((t.interpreter, t.abi, t.platform) for t in parse_wheel_filename(filename)[3])


@functools.cache
def _tags_for(python: str) -> frozenset[tuple[str, str, str]]:
    minor = int(python.split(".")[1])
    exact = f"cp3{minor}"
    abis = [(exact, exact), (exact, "none"), (f"py3{minor}", "none"), ("py3", "none")]
    abis += [(f"cp3{older}", "abi3") for older in range(2, minor + 1)]
    return frozenset((*abi, platform) for abi in abis for platform in _platforms())


@functools.cache
def _platforms() -> tuple[str, ...]:
    return (*tags.platform_tags(), "any")
