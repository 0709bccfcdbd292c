"""The files of a local Python project, without what earlier builds and tools have left among them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ortdiff.storage import cache_root, short_hash

_NEVER_SOURCE = {".git", ".hg", ".mypy_cache", ".pytest_cache", ".ruff_cache", "__pycache__", "node_modules"}
_MARKS_OF_A_TOOL = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def tree_stamp(root: Path) -> str:
    """Changes whenever a file does, even if its time of modification is put back."""
    stamps = []
    for path in source_files(root):
        with contextlib.suppress(OSError):
            status = path.stat()
            stamps.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return short_hash(repr(stamps).encode())


def source_files(root: Path) -> Iterator[Path]:
    for name, folders, files in os.walk(root, followlinks=True):
        here = Path(name)
        folders[:] = sorted(each for each in folders if is_source(here / each, root))
        yield from (here / each for each in sorted(files) if each != ".git")


def is_source(folder: Path, root: Path) -> bool:
    if folder.name in _NEVER_SOURCE or folder.suffix == ".egg-info" or folder.resolve() == cache_root():
        return False
    if folder == root / "build":
        return os.path.exists(folder / "__init__.py")
    is_a_loop = folder.is_symlink() and any(
        up.resolve().is_relative_to(folder.resolve()) for up in folder.parents
    )
    return not (is_a_loop or any(os.path.exists(folder / mark) for mark in _MARKS_OF_A_TOOL))
