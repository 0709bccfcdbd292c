"""The session settings that can be an axis of the matrix. The worker's hook applies them."""

import itertools
from collections.abc import Mapping

from ortdiff.errors import InputError, unknown
from ortdiff.results.model import Settings

ARENA = "enable_cpu_mem_arena"
PATTERN = "enable_mem_pattern"
_SWITCHES = (ARENA, PATTERN)
_WORDS = {
    "true": True,
    "on": True,
    "yes": True,
    "1": True,
    "false": False,
    "off": False,
    "no": False,
    "0": False,
}


def parse_settings(given: Mapping[str, object], place: str) -> dict[str, list[bool]]:
    axes = {}
    for raw_name, raw in given.items():
        name = raw_name.strip().lower().replace("-", "_")
        if name not in _SWITCHES:
            raise unknown(place, "setting", raw_name, _SWITCHES)
        values = raw if isinstance(raw, list | tuple) else str(raw).split(",")
        words = [str(value).strip().lower() for value in values]
        if not words or any(word not in _WORDS for word in words):
            raise InputError(f"{place}: {name} takes true, false or both, not {raw!r}")
        axes[name] = list(dict.fromkeys(_WORDS[word] for word in words))
    return axes


def combinations(axes: Mapping[str, list[bool]]) -> list[Settings]:
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
