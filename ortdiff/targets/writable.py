"""Checks a file that will be written, before any time is spent on what goes in it."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ortdiff.errors import InputError


def is_same_file(one: str | Path, other: str | Path) -> bool:
    """Through links and other spellings, and whether or not it is there yet."""
    one, other = (os.path.realpath(os.path.expanduser(each)) for each in (one, other))
    return os.path.samefile(one, other) if os.path.exists(one) and os.path.exists(other) else one == other


def writable_file(given: str | Path, place: str, inputs: Iterable[str | Path] = ()) -> Path:
    path = Path(given).expanduser()
    if os.path.isdir(path):
        raise InputError(f"{place}: {given} is a folder; name a file in it")
    if os.path.exists(path):
        if path.is_file() and any(is_same_file(path, other) for other in inputs):
            raise InputError(f"{place}: {given} is an input of this command, and would be overwritten")
        if not os.access(path, os.W_OK):
            raise InputError(f"{place}: cannot write {given}: Permission denied")
        if not path.is_file():
            return path
    try:
        path.exists()  # raises for a name that is too long
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        cause = error.strerror if os.path.exists(path.parent) else f"there is no folder {path.parent}"
        raise InputError(f"{place}: cannot write {given}: {cause}") from error
    return path
