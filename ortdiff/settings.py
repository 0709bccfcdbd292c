"""The settings that can be an axis of the matrix, and the values that each takes."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping

from ortdiff.errors import InputError, unknown
from ortdiff.results.model import Settings
from ortdiff.units import parse_size

Value = bool | int | str
Parser = Callable[[str, str], Value]  # from a word and its place

ARENA = "enable_cpu_mem_arena"
PATTERN = "enable_mem_pattern"
SHRINKAGE = "arena_shrinkage"
STRATEGY = "arena_extend_strategy"
TRIM = "malloc_trim"
ALLOCATOR = "allocator"
ALLOCATORS = ("system", "jemalloc", "tcmalloc", "mimalloc")
MALLOC_VARIABLES = ("MALLOC_ARENA_MAX", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")
CONFIG, PROVIDER = "config.", "provider."  # before the key of a session config entry, or a provider option
DEFAULT = "default"  # a value of any setting, for a column that leaves it alone
_YES, _NO = ("true", "on", "yes", "1"), ("false", "off", "no", "0")


def _switch(word: str, place: str) -> bool:
    if word.lower() not in _YES + _NO:
        raise InputError(f"{place} takes true, false or both, not {word!r}")
    return word.lower() in _YES


def _number(word: str, place: str) -> int:
    if not re.fullmatch(r"[0-9]{1,4}", word):
        raise InputError(f"{place} takes whole numbers below 10,000, not {word!r}")
    return int(word)


def _one_of(*choices: str, **aliases: str) -> Parser:
    def parse(word: str, place: str) -> str:
        known = {choice.lower(): choice for choice in choices} | aliases
        if (plain := word.lower().removeprefix("ort_").removeprefix("enable_")) not in known:
            raise unknown(place, "value", word, choices)
        return known[plain]

    return parse


def _text(word: str, place: str) -> str:
    return word


_PARSERS: dict[str, Parser] = {
    ARENA: _switch,
    PATTERN: _switch,
    SHRINKAGE: _switch,
    STRATEGY: _one_of("kNextPowerOfTwo", "kSameAsRequested"),
    "intra_op_num_threads": _number,
    "inter_op_num_threads": _number,
    "graph_optimization_level": _one_of("disable", "basic", "extended", "all", disable_all="disable"),
    TRIM: _switch,
    ALLOCATOR: _one_of(*ALLOCATORS, glibc="system"),
    "MALLOC_ARENA_MAX": _number,
    "MALLOC_MMAP_THRESHOLD_": lambda word, place: int(parse_size(word, place)),
    "MALLOC_TRIM_THRESHOLD_": lambda word, place: int(parse_size(word, place)),
}
_NAMES = {name.lower().rstrip("_"): name for name in _PARSERS} | {"threads": "intra_op_num_threads"}
_ORT_KEYS = ("session.", "ep.", "mlas.", "optimization.")  # config entries that need no prefix


def parse_settings(given: Mapping[str, object], place: str) -> dict[str, list[Value]]:
    axes = {}
    for raw_name, raw in _flattened(given):
        name = _name(raw_name, place)
        values = raw if isinstance(raw, list | tuple) else str(raw).split(",")
        words = [str(value).strip() for value in values]
        if name.startswith(CONFIG):  # ORT takes anything but 1 for false
            words = [{"true": "1", "false": "0"}.get(word.lower(), word) for word in words]
        if not words or not all(words):
            raise InputError(f"{place}: {name} has an empty value")
        parse = _PARSERS.get(name, _text)
        parsed = (DEFAULT if word.lower() == DEFAULT else parse(word, f"{place}: {name}") for word in words)
        axes[name] = list(dict.fromkeys(parsed))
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
        raise unknown(place, "setting", text, _PARSERS)
    return name


def combinations(axes: Mapping[str, list[Value]]) -> list[Settings]:
    return [
        {name: value for name, value in zip(axes, values, strict=True) if value != DEFAULT}
        for values in itertools.product(*axes.values())
    ]


def is_of_the_process(name: str) -> bool:
    """Whether it is set from outside, and so can reach any command."""
    return name == ALLOCATOR or name in MALLOC_VARIABLES
