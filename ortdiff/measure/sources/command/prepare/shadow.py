"""A tree of symbolic links that looks like the user's file system, in which some folders are our own.

Paths such as `../models/a.onnx` lead to the same files in it, while what is built in it stays there.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from ortdiff.builds.bindings.packages import NODE_COMMON_PACKAGE, NODE_PACKAGE
from ortdiff.measure.sources.command.folder_copy import copy_folder

_LEFT_OUT = (NODE_PACKAGE, NODE_COMMON_PACKAGE)  # of each node_modules


class ShadowTree:
    def __init__(self, scratch: Path) -> None:
        self.root = scratch / "tree"

    def place_of(self, path: Path) -> Path:
        return self.root / path.relative_to(path.anchor)

    def open_folder(self, folder: Path) -> Path:
        """Makes this folder and those above it real ones, which hold links. Returns its place."""
        for each in (*reversed(folder.parents), folder):
            place = self.place_of(each)
            if place.is_symlink() or not place.exists():
                place.unlink(missing_ok=True)
                _link_entries(each, place, left_out=["node_modules"])
                if (each / "node_modules").is_dir():
                    _link_entries(each / "node_modules", place / "node_modules", _LEFT_OUT)
        return self.place_of(folder)

    def copy_project(self, project: Path) -> Path:
        """Without what npm or Maven made in it. Returns the copy."""
        self.open_folder(project.parent)
        copy = self.place_of(project)
        copy.unlink(missing_ok=True)
        copy_folder(project, copy, {}, is_project=True)
        return copy


def _link_entries(folder: Path, place: Path, left_out: Iterable[str]) -> None:
    place.mkdir()
    names = set()
    with contextlib.suppress(PermissionError):  # a folder can be passed through, and yet not be listed
        names = {entry.name for entry in folder.iterdir()}
    for name in names.difference(left_out):
        (place / name).symlink_to(folder / name)
