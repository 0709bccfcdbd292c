"""Reads text files as editors and shells save them, and shows file names that are not UTF-8."""

import codecs
import os
import re
from pathlib import Path
from typing import Any

import msgspec
import webencodings

from ortdiff.errors import InputError
from ortdiff.units import MIB, format_size

MOST_TEXT_BYTES = MIB  # of a matrix or a list of requirements; the atlas is under 1 KB
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_at_most(path: Path, most_bytes: int) -> bytes:
    """Raises OSError, or InputError for a larger file."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        if size <= most_bytes and len(content := file.read(size or most_bytes + 1)) <= most_bytes:
            return content
    raise InputError(f"{path}: larger than the limit of {format_size(most_bytes)}")


def decoded(content: bytes, errors: str = "replace", encoding: str = "utf-8") -> str:
    """A byte-order mark outranks `encoding`, as for the UTF-16 that PowerShell redirects to."""
    return str(
        webencodings.decode(content, webencodings.Encoding(encoding, codecs.lookup(encoding)), errors)[0]
    )


def read_text(path: Path, place: str, most_bytes: int = MOST_TEXT_BYTES) -> str:
    try:
        return decoded(read_at_most(path, most_bytes), "strict").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise InputError(f"{place}: cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error


def readable(text: str) -> str:
    r"""Spells each such byte out, as in caf\xe9.onnx, so that two names stay distinct."""
    return _SURROGATE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)


def readable_json(value: object) -> bytes:
    """For results and hashes. A path that is spelled out no longer opens its file."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(_all_readable(msgspec.to_builtins(value)))


def _all_readable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_all_readable(key): _all_readable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_all_readable, value))
    return readable(value) if isinstance(value, str) else value
