"""File names that are not UTF-8. Python holds their odd bytes as lone surrogates, which JSON cannot."""

import re
from typing import Any

import msgspec

_SURROGATE = re.compile("[\ud800-\udfff]")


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
