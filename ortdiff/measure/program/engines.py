"""Keeps the TensorRT engines of one measurement, so that only its first process has to build them."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

BUILD_S = 1800  # that the first process gets beyond the cell's time limit
_VARIABLE = "ORTDIFF_ENGINE_CACHE"


class EngineCache:
    def __init__(self) -> None:
        self._folder = _temporary_folder()

    def close(self) -> None:
        self._folder.cleanup()

    def to_fill(self) -> dict[str, str]:
        """The variables of the process that builds the engines."""
        return {_VARIABLE: self._folder.name}

    def clear(self) -> None:
        """For when that process was cut short, and may have left half an engine."""
        for folder in Path(self._folder.name).iterdir():
            shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def copied(self) -> Iterator[dict[str, str]]:
        """Yields the variables of any later process, which gets a copy of its own.

        TensorRT builds an engine anew for a shape that it has not seen, and a cross-check must do that
        as often as the main run did.
        """
        with _temporary_folder() as copy:
            shutil.copytree(self._folder.name, copy, dirs_exist_ok=True)
            yield {_VARIABLE: copy}


def _temporary_folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="ortdiff-", ignore_cleanup_errors=True)
