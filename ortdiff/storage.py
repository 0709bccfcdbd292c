"""Where ortdiff keeps its files, and how they are written so that none is ever half there."""

import contextlib
import errno
import hashlib
import os
import stat
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from ortdiff.errors import OrtdiffError

_POLL_S = 0.25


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
    """A file that is there keeps its mode and its owner, and one that is read-only is not replaced."""
    is_stream = path.as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    if is_stream or (path.exists() and not path.is_file()):  # such as /dev/null, or a pipe
        with contextlib.suppress(BrokenPipeError), path.open("ab") as stream:  # its reader may have left
            stream.write(content)
        return
    path = path.resolve()
    partial = path.with_name(f".ortdiff-{uuid.uuid4().hex}.tmp")
    try:
        with partial.open("wb") as file:
            with contextlib.suppress(FileNotFoundError):
                _take_permissions(path, partial)
            file.write(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _take_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    if not os.access(old, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", str(old))
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # only root may give a file away
            os.chown(new, status.st_uid, status.st_gid)
    with contextlib.suppress(OSError):  # some file systems have no modes
        new.chmod(stat.S_IMODE(status.st_mode))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def lock_named(name: str) -> FileLock:
    return FileLock(cache_dir("locks") / name)


def try_lock(lock: FileLock, timeout_s: float = 0) -> bool:
    try:
        lock.acquire(timeout=timeout_s)
    except Timeout:
        return False
    return True


@contextlib.contextmanager
def held(name: str, while_waiting: Callable[[], None]) -> Iterator[None]:
    """`while_waiting` can end the wait by raising."""
    lock = lock_named(name)
    while not try_lock(lock, _POLL_S):
        while_waiting()
    try:
        yield
    finally:
        lock.release()
