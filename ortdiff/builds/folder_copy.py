"""A copy of some of the user's folders, from which no link leads back to them."""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from ortdiff.builds.recipe import BuildError
from ortdiff.storage import cache_root
from ortdiff.units import format_size

_FICLONE = 0x40049409
_ONE_AT_A_TIME = threading.Lock()  # or two copies would count on the same room


class FolderCopy:
    """Each file keeps its whole path below the root, so that a relative path means what it did."""

    def __init__(self, is_left_out: Callable[[Path], bool] = lambda _: False) -> None:
        self._is_left_out = is_left_out
        self._cache, self._temporary = cache_root().resolve(), Path(tempfile.gettempdir()).resolve()
        self._folders: set[Path] = set()
        self._links: dict[Path, Path] = {}
        self._git_files: dict[Path, Path] = {}
        self._channels: set[Path] = set()  # sockets, pipes and devices, which hold no data
        self.files: dict[Path, int] = {}  # with their sizes

    def add(self, path: Path) -> None:
        """With all that its links lead to. No folder above `path` may be a link."""
        if path in self._folders or path in self._links or path in self.files:
            return
        with contextlib.suppress(OSError):  # what we cannot read, the program could not either
            if (target := Path(os.path.realpath(path))) != path:
                self._add_link(path, target)
            elif path.is_dir():
                self._folders.add(path)
                for entry in path.iterdir():
                    if not (self._is_ours(entry) or self._is_left_out(entry)):
                        self.add(entry)
            elif path.name == ".git" and (text := path.read_bytes()).startswith(b"gitdir: "):
                self._add_repository(path, (path.parent / os.fsdecode(text[8:].strip())).resolve())
            elif path.is_file():
                self.files[path] = path.stat().st_size
            elif path.exists():
                self._channels.add(path)

    def _add_link(self, path: Path, target: Path) -> None:
        if os.readlink(path).startswith(("/dev/std", "/dev/fd/", "/proc/")):  # each process has its own
            self._channels.add(path)
            return
        self._links[path] = target
        if target not in path.parents:  # a link to a folder above would bring the whole disk
            self.add(target)

    def _add_repository(self, path: Path, repository: Path) -> None:
        """Of a Git worktree or submodule, whose .git is a link in the form of a file."""
        self._git_files[path] = repository
        self.add(repository.parent.parent if repository.parent.name == "worktrees" else repository)

    def _is_ours(self, path: Path) -> bool:
        return path == self._cache or (path.name.startswith("ortdiff-") and path.parent == self._temporary)

    def check_room(self, count: int = 1) -> None:
        """Raises BuildError if that many copies would take over half of the temporary folder's room."""
        needed, free = count * sum(self.files.values()), shutil.disk_usage(self._temporary).free
        if needed <= free // 2:
            return
        largest = max(self.files, key=self.files.__getitem__)
        with tempfile.TemporaryDirectory(prefix="ortdiff-") as trial:
            if _reflink(largest, Path(trial, "trial")):
                return
        whom = f" for {count} builds" if count > 1 else ""
        raise BuildError(
            f"Copying the folder{whom} needs {format_size(needed)}, over half "
            f"of the {format_size(free)} free in {self._temporary}; its largest file is {largest.name}. Set "
            "TMPDIR to a disk with more room, or move large files out and name them by absolute paths."
        )

    def make(self, root: Path) -> None:
        """Raises BuildError."""
        with _ONE_AT_A_TIME:
            self.check_room()
            try:
                self._write(root)
            except OSError as error:
                raise BuildError(f"Copying the folder failed: {error}.") from error

    def _write(self, root: Path) -> None:
        entries = (*self.files, *self._links, *self._git_files, *self._channels)
        for folder in self._folders | {path.parent for path in entries}:
            place_in(root, folder).mkdir(parents=True, exist_ok=True)
        for path in self.files:
            with contextlib.suppress(PermissionError, FileNotFoundError):
                copy_file(path, place_in(root, path))
        for path in self._channels:
            place_in(root, path).symlink_to(path)
        for path, target in (self._links | self._git_files).items():
            place = place_in(root, path)
            way = os.path.relpath(place_in(root, target), place.parent)
            if path in self._links:
                place.symlink_to(way, os.path.isdir(target))
            else:
                place.write_bytes(os.fsencode(f"gitdir: {way}\n"))


def place_in(root: Path, path: Path) -> Path:
    return root / path.drive.strip(":\\") / path.relative_to(path.anchor)


def copy_file(source: str | Path, place: str | Path) -> None:
    if not _reflink(source, place):
        shutil.copyfile(source, place)
    shutil.copystat(source, place)


def _reflink(source: str | Path, place: str | Path) -> bool:
    """The two files share their blocks until one is written."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError), open(source, "rb") as old, open(place, "wb") as new:
            fcntl.ioctl(new, _FICLONE, old.fileno())
            return True
    return False
