"""The files of a local Python project, without what earlier builds and tools have left among them."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ortdiff.storage import cache_root, short_hash
from ortdiff.units import MIB

_NEVER_SOURCE = {".git", ".hg", ".mypy_cache", ".pytest_cache", ".ruff_cache", "__pycache__", "node_modules"}
_MARKS_OF_A_TOOL = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_LARGEST_COPY_BYTES = MIB  # models and data are linked


def tree_stamp(root: Path) -> str:
    """Changes whenever a file does, even if its time of modification is put back."""
    stamps = []
    for path in source_files(root):
        with contextlib.suppress(OSError):
            status = path.stat()
            stamps.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return short_hash(repr(stamps).encode())


def copy_tree(root: Path, copy: Path) -> None:
    """A build backend writes into the folder that it builds, and reuses what it finds there."""
    copy.mkdir()
    for path in filter(Path.is_file, source_files(root)):
        place = copy / path.relative_to(root)
        place.parent.mkdir(parents=True, exist_ok=True)
        # A build may write a compiled library anew, which must not reach the original through a link.
        is_data = path.stat().st_size > _LARGEST_COPY_BYTES and path.suffix not in (
            ".so",
            ".pyd",
            ".c",
            ".cpp",
        )
        if is_data and os.name != "nt":
            place.symlink_to(path)
        elif os.access(path, os.R_OK):
            shutil.copy(path, place)
    if (root / ".git").exists():  # for a version that is taken from a tag
        with contextlib.suppress(OSError):
            (copy / ".git").symlink_to(root / ".git", (root / ".git").is_dir())


def source_files(root: Path) -> Iterator[Path]:
    for name, folders, files in os.walk(root, followlinks=True):
        here = Path(name)
        folders[:] = sorted(each for each in folders if _is_source(here / each, root))
        yield from (here / each for each in sorted(files) if each != ".git")


def _is_source(folder: Path, root: Path) -> bool:
    if folder.name in _NEVER_SOURCE or folder.suffix == ".egg-info" or folder.resolve() == cache_root():
        return False
    if folder == root / "build":
        return os.path.exists(folder / "__init__.py")
    is_a_loop = folder.is_symlink() and any(
        up.resolve().is_relative_to(folder.resolve()) for up in folder.parents
    )
    return not (is_a_loop or any(os.path.exists(folder / mark) for mark in _MARKS_OF_A_TOOL))
