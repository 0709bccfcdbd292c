"""The cached environments on disk: which are intact, which are in use, and how large they are.

An environment counts as built only once its manifest exists. The manifest is written last and atomically,
so an interrupted build is never used. Whoever uses an environment holds a lease, which is a locked file,
and pruning skips every environment that has one.
"""

import contextlib
import os
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ortdiff.builds.environments.import_check import Contents
from ortdiff.builds.environments.install import python_in
from ortdiff.results.build import Origin
from ortdiff.storage import cache_dir, held, lock_named, try_lock, write_atomically

_MANIFEST = "ortdiff.json"
_NAME = re.compile(r".+-py[\w.]+-[0-9a-f]{16}|(onnxruntime-(cpp|node)|com\.microsoft\.onnxruntime\.\w+)-\d.+")
_UNCHECKED = {"__pycache__", "tests"}
# A check makes thousands of short system calls. Several at once are slower, as they contend for the GIL.
_ONE_CHECK_AT_A_TIME = threading.Lock()


class Manifest(msgspec.Struct, frozen=True):
    source: Origin
    package: str
    version: str
    extras: tuple[str, ...]
    contents: Contents
    files: dict[str, tuple[int, int]]  # size and modification time, by path within the environment


@dataclass(frozen=True)
class CacheEntry:
    """The place of one environment in the cache, whether or not it has been built."""

    folder: Path

    @classmethod
    def named(cls, name: str) -> "CacheEntry":
        return cls(cache_dir("envs") / name)

    def manifest(self) -> Manifest | None:
        try:
            return msgspec.json.decode((self.folder / _MANIFEST).read_bytes(), type=Manifest)
        except (OSError, msgspec.DecodeError, UnicodeError):
            return None

    def is_intact(self, manifest: Manifest) -> bool:
        root = f"{self.folder}{os.sep}"
        try:
            with _ONE_CHECK_AT_A_TIME:
                unchanged = all(_stamp(root + name) == stamp for name, stamp in manifest.files.items())
        except OSError:
            return False
        return unchanged and (not manifest.contents.python or os.access(python_in(self.folder), os.X_OK))

    def stamp_files(self) -> dict[str, tuple[int, int]]:
        """Records the size and modification time of each file, so that damage can be detected later.

        Bytecode is left out, and so are the packages' own tests, which are many and are never loaded.
        """
        stamps = {os.path.relpath(path, self.folder): _stamp(path) for path in _files_under(self.folder)}
        return {name: stamp for name, stamp in stamps.items() if _UNCHECKED.isdisjoint(name.split(os.sep))}

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self.folder / _MANIFEST, msgspec.json.encode(manifest))

    def touch(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.folder / _MANIFEST)

    def last_used(self) -> float | None:
        try:
            return (self.folder / _MANIFEST).stat().st_mtime
        except OSError:
            return None

    def discard(self) -> None:
        (self.folder / _MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def locked(self, while_waiting: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
        return held(f"{self.folder.name}.lock", while_waiting)

    @contextlib.contextmanager
    def leased(self) -> Iterator[None]:
        """Enter this while holding the lock, so that no prune comes between the check and the use."""
        lease = lock_named(f"{self.folder.name}.{uuid.uuid4().hex}.lease")
        try:
            with lease:
                yield
        finally:
            Path(lease.lock_file).unlink(missing_ok=True)

    def discard_unless_in_use(self) -> bool:
        lock = lock_named(f"{self.folder.name}.lock")
        if not try_lock(lock):
            return False
        try:
            for path in cache_dir("locks").glob(f"{self.folder.name}.*.lease"):
                lease = lock_named(path.name)
                if not try_lock(lease):
                    return False
                lease.release()  # nobody held this lease, so its process was killed
                path.unlink(missing_ok=True)
            self.discard()
            return True
        finally:
            lock.release()


def all_entries() -> list[CacheEntry]:
    """ORTDIFF_CACHE may name a folder that has an `envs` of the user's own."""
    folders = cache_dir("envs").iterdir()
    return [CacheEntry(folder) for folder in folders if _NAME.fullmatch(folder.name) and folder.is_dir()]


def disk_bytes(*folders: Path) -> int:
    """Counts a file with several hard links once."""
    sizes = {}
    for folder in folders:
        for path in _files_under(folder):
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())


def _files_under(folder: Path) -> Iterator[str]:
    return (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _stamp(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    # Use whole seconds, because a CI cache that is restored from a tar archive loses the fraction.
    return status.st_size, int(status.st_mtime)
