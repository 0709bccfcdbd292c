"""Tells whether a program has changed its folder."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from ortdiff.plan.target import Target

_MOST_FILES = 100_000
_SKIPPED = {"__pycache__", ".git"}


def folder_state(target: Target) -> set[tuple[str, int, int]] | None:
    """Of where it runs, and where its file is. None if they have too many files to tell."""
    folders = {target.working_directory, Path(target.path) if target.command else Path(target.path).parent}
    files = list(itertools.islice((each for folder in folders for each in _files(folder)), _MOST_FILES))
    return set(files) if len(files) < _MOST_FILES else None


def _files(folder: Path) -> Iterator[tuple[str, int, int]]:
    ours = set()  # ortdiff's own output may be sent to a file
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            ours.add(os.fstat(descriptor).st_ino)
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - _SKIPPED
        for path in (os.path.join(parent, name) for name in (*folders, *names)):
            with contextlib.suppress(OSError):
                status, is_file = os.stat(path), not os.path.isdir(path)
                if status.st_ino not in ours:
                    yield path, is_file * status.st_size, is_file * status.st_mtime_ns
