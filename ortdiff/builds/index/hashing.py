"""Computes the SHA-256 of a local wheel, or of one that its index lists without a hash."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.index.listing import local_path
from ortdiff.builds.index.network import NETWORK_ERRORS, open_url
from ortdiff.builds.index.pip_config import PipConfig
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import BuildError
from ortdiff.storage import cache_dir, file_sha256, short_hash, write_atomically


def with_content_hash(wheel: Wheel, config: PipConfig, nightly_index: str | None) -> Wheel:
    """A release never changes, so it is downloaded once and its hash is cached.

    A nightly or a local file can be rebuilt under the same name, so it is hashed every time.
    """
    if wheel.url.startswith("file:"):
        return replace(wheel, sha256=file_sha256(local_path(wheel.url)))
    hash_file = cache_dir("index") / f"{short_hash(wheel.url.encode())}.sha256"
    if nightly_index is None:
        with contextlib.suppress(OSError):
            return replace(wheel, sha256=hash_file.read_text())
    with tempfile.NamedTemporaryFile(dir=hash_file.parent) as copy:
        try:
            with open_url(wheel.url, config, nightly_index) as response:
                shutil.copyfileobj(response, copy)
        except NETWORK_ERRORS as error:
            raise BuildError(f"The package index is unreachable for {wheel.filename} ({error}).") from None
        copy.flush()
        sha256 = file_sha256(Path(copy.name))
    write_atomically(hash_file, sha256.encode())
    return replace(wheel, sha256=sha256)
