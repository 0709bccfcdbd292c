"""Reads text files as editors and shells save them."""

import codecs
from pathlib import Path

from ortdiff.errors import InputError


def read_text(path: Path, place: str) -> str:
    """UTF-8 with or without a byte-order mark, or the UTF-16 that PowerShell redirects to."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{place}: cannot read {path}: {error.strerror}") from error
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
