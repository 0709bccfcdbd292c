"""One row for each setting: its values, how it is applied, and when `advise` tries it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from ortdiff.errors import InputError, unknown
from ortdiff.settings import lines
from ortdiff.units import parse_size

Value = bool | int | str
Parser = Callable[[str, str], Value]
_YES, _NO = ("true", "on", "yes", "1"), ("false", "off", "no", "0")
ARENA = "enable_cpu_mem_arena"
PATTERN = "enable_mem_pattern"
STRATEGY = "arena_extend_strategy"
ALLOCATOR = "allocator"
CONFIG, PROVIDER = "config.", "provider."  # before the key of a session config entry, or a provider option

# The allocators that can be preloaded: the names of the library, and Debian's package.
ALLOCATORS = {
    "jemalloc": (("jemalloc",), "libjemalloc2"),
    "tcmalloc": (("tcmalloc_minimal", "tcmalloc"), "libtcmalloc-minimal4"),
    "mimalloc": (("mimalloc",), "libmimalloc2.0"),
}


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


class How(Enum):
    """How a setting reaches the target."""

    SESSION_ATTRIBUTE = auto()  # the attribute of SessionOptions that has its name
    OPTIMIZATION_LEVEL = auto()
    CONFIG_ENTRY = auto()
    PROVIDER_OPTION = auto()
    ARENA_SHRINKAGE = auto()  # an option of each Run
    ARENA_STRATEGY = auto()  # a shared arena on the CPU, and a provider option on CUDA
    TRIM = auto()  # a call after each step
    MALLOC_VARIABLE = auto()  # the environment variable that has its name
    PRELOAD = auto()


class Suspect(Enum):
    """What may be holding the memory."""

    ARENA = auto()
    GPU_ARENA = auto()
    SHAPE_CACHE = auto()
    ALLOCATOR = auto()


@dataclass(frozen=True)
class Cure:
    suspect: Suspect
    value: Value
    # To paste, by language, or one for all. It may also name {arenas}, {providers} or {library}.
    lines: str | Mapping[str, str] = "export {name}={value}"

    def line_in(self, language: str | None) -> str | None:
        """None if that language's binding has no way to set it. C's stands in for an unknown language."""
        return self.lines if isinstance(self.lines, str) else self.lines.get(language or "c")


@dataclass(frozen=True)
class Setting:
    name: str
    parse: Parser
    how: How
    cure: Cure | None = None
    aliases: tuple[str, ...] = ()

    @property
    def is_set_from_outside(self) -> bool:
        """Whether it needs no help from the program, and so can reach any command."""
        return self.how in (How.MALLOC_VARIABLE, How.PRELOAD)


# `advise` tries the cures for one suspect in this order.
_ROWS = (
    Setting(
        ARENA,
        switch,
        How.SESSION_ATTRIBUTE,
        Cure(Suspect.ARENA, False, lines.NO_ARENA),
    ),
    Setting(
        PATTERN,
        switch,
        How.SESSION_ATTRIBUTE,
        Cure(Suspect.SHAPE_CACHE, False, lines.NO_PATTERN),
    ),
    Setting(
        "arena_shrinkage",
        switch,
        How.ARENA_SHRINKAGE,
        Cure(Suspect.ARENA, True, lines.SHRINKAGE),
    ),
    Setting(
        STRATEGY,
        one_of("kNextPowerOfTwo", "kSameAsRequested"),
        How.ARENA_STRATEGY,
        Cure(Suspect.GPU_ARENA, "kSameAsRequested", lines.EXACT_GPU_ARENA),
    ),
    Setting("intra_op_num_threads", number, How.SESSION_ATTRIBUTE, aliases=("threads",)),
    Setting("inter_op_num_threads", number, How.SESSION_ATTRIBUTE),
    Setting(
        "graph_optimization_level",
        one_of("disable", "basic", "extended", "all", disable_all="disable"),
        How.OPTIMIZATION_LEVEL,
    ),
    Setting(
        "malloc_trim",
        switch,
        How.TRIM,
        Cure(Suspect.ALLOCATOR, True, lines.TRIM),
    ),
    Setting("MALLOC_MMAP_THRESHOLD_", size, How.MALLOC_VARIABLE, Cure(Suspect.ALLOCATOR, 131072)),
    Setting("MALLOC_ARENA_MAX", number, How.MALLOC_VARIABLE, Cure(Suspect.ALLOCATOR, 1)),
    Setting("MALLOC_TRIM_THRESHOLD_", size, How.MALLOC_VARIABLE),
    Setting(
        ALLOCATOR,
        one_of("system", *ALLOCATORS, glibc="system"),
        How.PRELOAD,
        Cure(Suspect.ALLOCATOR, "jemalloc", "export LD_PRELOAD={library}"),
    ),
)
SETTINGS = {setting.name: setting for setting in _ROWS}


def setting_named(name: str) -> Setting:
    """Any name that is not in the table starts with CONFIG or PROVIDER."""
    return SETTINGS.get(name) or Setting(
        name, text, How.CONFIG_ENTRY if name.startswith(CONFIG) else How.PROVIDER_OPTION
    )
