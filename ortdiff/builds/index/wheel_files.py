"""Reads a wheel's file from its index or its folder: to hash it, to copy it, or to see that it can be had."""

import contextlib
import hashlib
from collections.abc import Callable, Generator
from http import HTTPStatus
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.index.listing import local_path
from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import BuildError
from ortdiff.storage import cache_dir, short_hash, write_atomically
from ortdiff.units import MIB

_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.GONE)


class Refused(BuildError):
    """The index lists the file, and will not hand it out."""


def with_content_hash(wheel: Wheel, config: PipConfig, nightly_index: str | None) -> Wheel:
    """A release never changes, so it is downloaded once and its hash is cached.

    A nightly or a local file can be rebuilt under the same name, so it is hashed every time.
    """
    may_change = nightly_index is not None or wheel.url.startswith("file:")
    hash_file = cache_dir("index") / f"{short_hash(wheel.url.encode())}.sha256"
    if not may_change:
        with contextlib.suppress(OSError):
            return replace(wheel, sha256=hash_file.read_text())
    digest = hashlib.sha256()
    for chunk in _chunks(wheel, config, nightly_index):
        digest.update(chunk)
    if not may_change:
        write_atomically(hash_file, digest.hexdigest().encode())
    return replace(wheel, sha256=digest.hexdigest())


def download(wheel: Wheel, path: Path, config: PipConfig, index: str, check: Callable[[], None]) -> None:
    """`check` raises if the command has been cancelled."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in _chunks(wheel, config, index):
            check()
            digest.update(chunk)
            file.write(chunk)
    if digest.hexdigest() != wheel.sha256:
        raise BuildError(f"The download of {wheel.filename} does not have the SHA-256 that its index gave.")


def is_refused(wheel: Wheel, config: PipConfig, index: str) -> bool:
    """Starts the download, since a feed may answer HEAD otherwise. The installation reports other faults."""
    try:
        with contextlib.closing(_chunks(wheel, config, index)) as chunks:
            next(chunks, None)
    except (BuildError, OSError) as error:
        return isinstance(error, Refused | FileNotFoundError)
    return False


def _chunks(wheel: Wheel, config: PipConfig, also_index: str | None) -> Generator[bytes, None, None]:
    if wheel.url.startswith("file:"):
        with local_path(wheel.url).open("rb") as file:
            yield from iter(lambda: file.read(MIB), b"")
        return
    from ortdiff.builds.index.network import NetworkError, open_url  # slow to import

    try:
        with open_url(wheel.url, config, also_index) as response:
            yield from response.iter_content(MIB)
    except NetworkError as error:
        kind = Refused if error.status in _REFUSALS else BuildError
        raise kind(f"The package index is unreachable for {wheel.filename} ({error}).") from None
