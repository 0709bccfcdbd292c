"""Parsers for the values of settings. Each takes a word, and its place for an error message."""

import re
from collections.abc import Callable

from ortdiff.errors import InputError, unknown
from ortdiff.units import parse_size

Value = bool | int | str
Parser = Callable[[str, str], Value]
_YES, _NO = ("true", "on", "yes", "1"), ("false", "off", "no", "0")


def switch(word: str, place: str) -> bool:
    if word.lower() not in _YES + _NO:
        raise InputError(f"{place} takes true, false or both, not {word!r}")
    return word.lower() in _YES


def number(word: str, place: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", word):
        raise InputError(f"{place} takes whole numbers below 10,000, not {word!r}")
    return int(word)


def one_of(*choices: str, **aliases: str) -> Parser:
    def parse(word: str, place: str) -> str:
        known = {choice.lower(): choice for choice in choices} | aliases
        if (plain := word.lower().removeprefix("ort_").removeprefix("enable_")) not in known:
            raise unknown(place, "value", word, choices)
        return known[plain]

    return parse


def size(word: str, place: str) -> int:
    return parse_size(word, place)


def text(word: str, place: str) -> str:
    return word
