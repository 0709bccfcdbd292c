"""Where ortdiff keeps its files, and how they are written so that none is ever half there."""

import contextlib
import errno
import hashlib
import os
import uuid
from pathlib import Path

import platformdirs

from ortdiff.errors import OrtdiffError


def cache_root() -> Path:
    moved = os.environ.get("ORTDIFF_CACHE")
    return Path(moved).expanduser().absolute() if moved else platformdirs.user_cache_path("ortdiff")


def cache_dir(name: str) -> Path:
    folder = cache_root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
    except OSError as error:
        raise OrtdiffError(
            f"cannot use the cache at {cache_root()}: {error.strerror}; set ORTDIFF_CACHE to move it"
        ) from error
    return folder


def write_atomically(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():
        with contextlib.suppress(BrokenPipeError):  # its reader has seen enough
            path.write_bytes(content)  # a device or a pipe, such as /dev/null, must not be replaced
        return
    path = path.resolve()
    partial = path.with_name(f".ortdiff-{uuid.uuid4().hex}.tmp")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
