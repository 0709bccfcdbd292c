"""A copy of the user's folder for one build, for --prepare, npm or Maven to write in."""

import contextlib
import os
import shutil
from pathlib import Path

from ortdiff.units import MIB

_LARGEST_COPY_BYTES = 4 * MIB
_MOST_FILES_IN_A_COPY = 5000
_OF_ANOTHER_BUILD = {"node_modules", "package-lock.json"}


def copy_folder(source: Path, folder: Path, links: dict[Path, int], is_project: bool = False) -> None:
    """What is too large to copy is linked, and entered in `links` with the time of its last change.

    A project will be built anew: Maven's output is left out, and no module is linked, however large.
    """
    folder.mkdir()
    for entry in source.iterdir():
        if entry.name in _OF_ANOTHER_BUILD or folder.is_relative_to(entry):
            continue
        if is_project and entry.name == "target" and (source / "pom.xml").is_file():
            continue
        with contextlib.suppress(OSError):
            if not ((is_project and _holds_a_module(entry)) or _is_copied(entry)):
                (folder / entry.name).symlink_to(entry, entry.is_dir())
                links[entry] = entry.stat().st_mtime_ns
            elif entry.is_dir():
                copy_folder(entry, folder / entry.name, links, is_project)
            else:
                shutil.copy2(entry, folder)


def _holds_a_module(entry: Path) -> bool:
    patterns = ("pom.xml", "package.json", "*/pom.xml", "*/package.json")
    return entry.is_dir() and not entry.is_symlink() and any(any(entry.glob(each)) for each in patterns)


def _is_copied(entry: Path) -> bool:
    if not entry.is_dir():
        return entry.is_file() and entry.stat().st_size <= _LARGEST_COPY_BYTES
    if entry.is_symlink() or entry.name == ".git" or (entry / "pyvenv.cfg").exists():
        return False
    count = 0
    for _, folders, files in os.walk(entry):
        folders[:] = [name for name in folders if name not in _OF_ANOTHER_BUILD]
        if (count := count + len(files) + 1) > _MOST_FILES_IN_A_COPY:
            return False
    return True


def changed_through_a_link(links: dict[Path, int]) -> Path | None:
    changed = (path for path, time in links.items() if path.exists() and path.stat().st_mtime_ns != time)
    return next((path for path in changed if path.name != ".git"), None)
