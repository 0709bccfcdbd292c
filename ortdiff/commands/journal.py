"""Keeps the finished cells of a command until it completes, so that it can resume after an interruption."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from ortdiff.results.cell import Cell
from ortdiff.storage import cache_dir, file_sha256, short_hash, write_atomically
from ortdiff.text_files import readable_json


class FinishedCell(msgspec.Struct, frozen=True):
    cell: Cell
    models: dict[str, str]  # path to SHA-256


class Journal:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def entries(self) -> Iterator[FinishedCell]:
        for path in self._folder.glob("*.json") if self._folder else ():
            with contextlib.suppress(OSError, msgspec.DecodeError):
                entry = msgspec.json.decode(path.read_bytes(), type=FinishedCell)
                if all(file_sha256(Path(model)) == sha256 for model, sha256 in entry.models.items()):
                    yield entry

    def add(self, entry: FinishedCell) -> None:
        if self._folder and not entry.cell.install_failed:
            with contextlib.suppress(OSError):
                self._folder.mkdir(exist_ok=True)
                name = short_hash(readable_json(entry.cell.id))
                write_atomically(self._folder / f"{name}.json", readable_json(entry))


EXPIRES_S = 7 * 24 * 3600  # by then it is a new question, not an interrupted one


@contextlib.contextmanager
def open_journal(identity: bytes, fresh: bool) -> Iterator[Journal]:
    """The journal is deleted if the block ends normally."""
    folder = cache_dir("resume") / short_hash(identity)
    lock = FileLock(cache_dir("locks") / f"resume-{folder.name}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:  # the same command is running now, which is not an interruption
        yield Journal(None)
        return
    try:
        if fresh or (folder.exists() and time.time() - folder.stat().st_mtime > EXPIRES_S):
            shutil.rmtree(folder, ignore_errors=True)
        yield Journal(folder)
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        lock.release()
