"""Reads text files as editors and shells save them."""

import codecs
import os
from pathlib import Path

from ortdiff.errors import InputError
from ortdiff.units import MIB, format_size

MOST_TEXT_BYTES = MIB  # of a matrix or a list of requirements; the atlas is under 1 KB


def read_at_most(path: Path, most_bytes: int) -> bytes:
    """Raises OSError, or InputError for a larger file."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        if size <= most_bytes and len(content := file.read(size or most_bytes + 1)) <= most_bytes:
            return content
    raise InputError(f"{path}: larger than the limit of {format_size(most_bytes)}")


def read_text(path: Path, place: str, most_bytes: int = MOST_TEXT_BYTES) -> str:
    """UTF-8 with or without a byte-order mark, or the UTF-16 that PowerShell redirects to."""
    try:
        content = read_at_most(path, most_bytes)
    except OSError as error:
        raise InputError(f"{place}: cannot read {path}: {error.strerror}") from error
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
