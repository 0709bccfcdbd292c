"""Reads settings as users write them, and makes the columns that they span."""

import itertools
import re
from collections.abc import Iterator, Mapping

from ortdiff.errors import InputError, unknown
from ortdiff.results.cell import Settings
from ortdiff.settings.table import CONFIG, SETTINGS, Value, setting_named

DEFAULT = "default"  # a value of any setting, for a column that leaves it alone
_NAMES = {
    spelling.lower().rstrip("_"): row.name
    for row in SETTINGS.values()
    for spelling in (row.name, *row.aliases)
}
_ORT_KEYS = ("session.", "ep.", "mlas.", "optimization.")  # config entries that need no prefix


def parse_settings(given: Mapping[str, object], place: str) -> dict[str, list[Value]]:
    axes: dict[str, list[Value]] = {}
    for raw_name, raw in _flattened(given):
        name = _name(raw_name, place)
        values = raw if isinstance(raw, list | tuple) else str(raw).split(",")
        words = [str(value).strip() for value in values]
        if name.startswith(CONFIG):  # ORT takes anything but 1 for false
            words = [{"true": "1", "false": "0"}.get(word.lower(), word) for word in words]
        if not words or not all(words):
            raise InputError(f"{place}: {name} has an empty value")
        parse = setting_named(name).parse
        parsed = (DEFAULT if word.lower() == DEFAULT else parse(word, f"{place}: {name}") for word in words)
        axes[name] = list(dict.fromkeys([*axes.get(name, ()), *parsed]))
    return axes


def _flattened(given: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """TOML reads a bare session.key as a table in a table."""
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", each) for inner, each in _flattened(value))
        else:
            yield name, value


def _name(text: str, place: str) -> str:
    text = text.strip()
    if re.fullmatch(r"(config|provider)\.[\w.]+", text):
        return text
    if text.startswith(_ORT_KEYS):
        return CONFIG + text
    if (name := _NAMES.get(text.lower().replace("-", "_").rstrip("_"))) is None:
        raise unknown(place, "setting", text, SETTINGS)
    return name


def combinations(axes: Mapping[str, list[Value]]) -> list[Settings]:
    return [
        {name: value for name, value in zip(axes, values, strict=True) if value != DEFAULT}
        for values in itertools.product(*axes.values())
    ]
