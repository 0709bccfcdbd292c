"""A copy of the user's folder for one build, for --prepare, npm or Maven to write in."""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from ortdiff.units import MIB

_LARGEST_COPY_BYTES = 4 * MIB
_MOST_FILES_IN_A_COPY = 5000
_OF_ANOTHER_BUILD = {"node_modules", "package-lock.json"}


def copy_folder(
    source: Path, folder: Path, links: dict[Path, int], skips: Callable[[Path], bool] = lambda _: False
) -> None:
    """What is too large to copy is linked, and entered in `links` with the time of its last change."""
    folder.mkdir()
    for entry in source.iterdir():
        if entry.name in _OF_ANOTHER_BUILD or folder.is_relative_to(entry) or skips(entry):
            continue
        with contextlib.suppress(OSError):
            if not _is_copied(entry, skips):
                (folder / entry.name).symlink_to(entry, entry.is_dir())
                links[entry] = entry.stat().st_mtime_ns
            elif entry.is_dir():
                copy_folder(entry, folder / entry.name, links, skips)
            else:
                shutil.copy2(entry, folder)


def _is_copied(entry: Path, skips: Callable[[Path], bool]) -> bool:
    if not entry.is_dir():
        return entry.is_file() and entry.stat().st_size <= _LARGEST_COPY_BYTES
    if entry.is_symlink() or entry.name == ".git" or (entry / "pyvenv.cfg").exists():
        return False
    count = 0
    for parent, folders, files in os.walk(entry):
        folders[:] = [
            name for name in folders if not (name in _OF_ANOTHER_BUILD or skips(Path(parent, name)))
        ]
        if (count := count + len(files) + 1) > _MOST_FILES_IN_A_COPY:
            return False
    return True


def changed_through_a_link(links: dict[Path, int]) -> Path | None:
    changed = (path for path, time in links.items() if path.exists() and path.stat().st_mtime_ns != time)
    return next((path for path in changed if path.name != ".git"), None)
