"""Reads a TOML matrix. Each value keeps its place in the file, for error messages."""

import re
import tomllib
from pathlib import Path

from ortdiff.errors import InputError, unknown
from ortdiff.settings.parse import parse_settings
from ortdiff.targets.flag_value import FlagValue
from ortdiff.targets.limits import PARSERS
from ortdiff.text_files import read_text

LISTS = (
    *("scenarios", "versions", "providers", "with", "requirements", "arguments"),
    *("pattern", "dim", "range", "prepare", "inputs", "ignore"),
)
TEXTS = ("command", "block", "count", "load", "ready", "project", "stdin", "package", "ort")
KEYS = (*LISTS, *TEXTS, "exit_check", "settings", *PARSERS)


def read_matrix(path: Path) -> dict[str, FlagValue]:
    text = read_text(path, "TARGET")
    try:
        # Floats stay text, or a bare 1.20 would be read as 1.2.
        table = tomllib.loads(text, parse_float=str)
    except RecursionError:
        raise InputError(f"{path}: not valid TOML: it is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_quoting_hint(text, str(error))}") from error
    matrix: dict[str, FlagValue] = {}
    for raw_key, value in table.items():
        key, place = _key(raw_key), _place(path, text, raw_key)
        if key not in KEYS:
            raise unknown(place, "key", raw_key, KEYS)
        if key in matrix:
            raise InputError(f"{place}: '{key}' is given twice")
        if key in LISTS:
            value = [value] if isinstance(value, str) else value
            if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
                raise InputError(f"{place}: {key} must be a string or a list of strings")
            if not value and key in ("scenarios", "versions", "providers"):
                raise InputError(f"{place}: {key} is empty")
        elif key in TEXTS and not isinstance(value, str):
            raise InputError(f"{place}: {key} must be a string")
        elif key == "exit_check" and not isinstance(value, bool):
            raise InputError(f"{place}: exit_check must be true or false")
        elif key == "settings":
            _check_settings_table(value, path, text, place)
        matrix[key] = FlagValue(value, place, path.parent)
    if not matrix.keys() & {"scenarios", "command"}:
        raise InputError(f'{path}: a matrix needs a line such as scenarios = ["string_inputs"]')
    return matrix


def _key(text: str) -> str:
    return text.strip().lower().replace("-", "_")


def _check_settings_table(table: object, path: Path, text: str, place: str) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{place}: settings must be a table, such as [settings] enable_mem_pattern = false")
    for key in table:
        if key in KEYS:
            raise InputError(f"{_place(path, text, key)}: '{key}' belongs above the [settings] line")
        parse_settings({key: table[key]}, _place(path, text, key))  # so that an error names its own line


def _place(path: Path, text: str, key: str) -> str:
    match = re.search(rf"^[ \t\[\"']*{re.escape(key)}[ \t\"']*[=\].]", text, re.MULTILINE)
    return f"{path}:{text.count(chr(10), 0, match.start()) + 1}" if match else str(path)


def _quoting_hint(text: str, message: str) -> str:
    number = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rpartition("\n")[2]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return "; use straight quotes"
    if "\u00a0" in line:
        return "; it has a no-break space"
    if "\\" in line:
        return "; write paths with / or in 'single quotes'"
    if (limit := re.match(r"\s*([\w-]+)\s*=\s*(\d[\w. ]*)", line)) and _key(limit[1]) in PARSERS:
        return f'; put the value in quotes, as in {limit[1]} = "{limit[2].strip()}"'
    return "; put versions and names in quotes" if re.search(r"=\s*\[?\s*[\w.]", line) else ""
