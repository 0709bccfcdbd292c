"""A wheel, and which Pythons on this machine can install it."""

import functools

from msgspec import Struct
from packaging import tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version


class Wheel(Struct, frozen=True):
    filename: str
    version: str
    url: str
    sha256: str | None = None
    yanked: bool = False
    size: int = 0  # in bytes, or 0 if the index does not give it

    def fits(self, python: str) -> bool:
        """Whether a Python such as "3.11" can install this wheel on this machine.

        Only the tags in the filename count, because some releases declare Pythons that they have no
        wheel for.
        """
        return not _wheel_tags(self.filename).isdisjoint(_supported_tags(python))


@functools.cache
def _wheel_tags(filename: str) -> frozenset[tags.Tag]:
    return parse_wheel_filename(filename)[3]


@functools.cache
def _supported_tags(python: str) -> frozenset[tags.Tag]:
    """The tags that the ordinary build of this CPython accepts: not the debug or the free-threaded one."""
    version = Version(python).release[:2]
    cpython = f"cp{version[0]}{version[1]}"
    return frozenset(
        [
            *tags.cpython_tags(version, abis=[cpython], platforms=_platforms()),
            *tags.compatible_tags(version, cpython, _platforms()),
        ]
    )


@functools.cache
def _platforms() -> tuple[str, ...]:
    return (*tags.platform_tags(), "any")
