"""Shortens text between words, and marks where something was left out."""

from __future__ import annotations

import re

_MARK = "..."


def beginning(text: str, most: int) -> str:
    """At most `most` characters, with the mark."""
    return text if len(text) <= most else f"{_whole_words(text, most - len(_MARK) - 1)} {_MARK}"


def ending(text: str, most: int) -> str:
    """At most `most` characters, with the mark."""
    return text if len(text) <= most else f"{_MARK} {_whole_words(text[::-1], most - len(_MARK) - 1)[::-1]}"


def _whole_words(text: str, most: int) -> str:
    """A long path is cut at a separator, and text without any, such as Chinese, where the room ends."""
    for pattern in (r"(.*\S)\s", r"(.*\w)\W"):
        if (found := re.match(pattern, text[: most + 1], re.DOTALL)) and len(found[1]) >= most // 2:
            return found[1]
    found = re.match(r"(.*\S)\s", text[: most + 1], re.DOTALL)
    return found[1] if found else text[:most]
