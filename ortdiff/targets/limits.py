"""The limits of one cell, and how many cells run at once."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from ortdiff.errors import InputError
from ortdiff.results.measurement import Limits
from ortdiff.system.machine import usable_cores, usable_memory_bytes
from ortdiff.units import GIB, parse_seconds, parse_size, read_number

DEFAULT_TIMEOUT_S = 60.0
FIXED_ITERATIONS_TIMEOUT_S = 3600.0  # asking for a number of iterations means being ready to wait for them
DEFAULT_MAX_MEMORY_BYTES = 4 * GIB
MOST_CELLS = 100_000  # the atlas has about 6,000
_TOO_MANY = 10**15  # iterations, for a float to hold exactly


def check_cell_count(count: int) -> None:
    if count > MOST_CELLS:
        raise InputError(
            f"the matrix has at least {count:,} cells, and the limit is {MOST_CELLS:,}; split it"
        )


def parse_count(value: object, place: str) -> int:
    count = read_number(value)
    if not count or count >= _TOO_MANY or count % 1:
        raise InputError(f"{place}: expected a whole number above zero, but got {value!r}")
    if re.fullmatch(r"\d{1,3}\.000", str(value).strip()):  # much of the world writes ten thousand as 10.000
        raise InputError(f"{place}: {value!r} can be read in two ways; write {int(count)} or {int(count)}k")
    return int(count)


def _parse_rate(value: object, place: str) -> float:
    if not (rate := read_number(value)):
        raise InputError(f"{place}: expected iterations a second, above zero, but got {value!r}")
    return float(rate)


PARSERS: dict[str, Callable[[Any, str], float]] = {
    "timeout": parse_seconds,
    "max_memory": parse_size,
    "iterations": parse_count,
    "duration": parse_seconds,
    "rate": _parse_rate,
    "threshold": parse_size,
}


def make_limits(values: dict[str, float], ignore: Sequence[str] = ()) -> Limits:
    """`values` holds what PARSERS returned for the limits that were given."""
    timeout_s, duration_s, rate = values.get("timeout"), values.get("duration"), values.get("rate")
    iterations = int(values.get("iterations", 0)) or None
    stall_s = None
    if not all(text.strip() for text in ignore):
        raise InputError("--ignore: expected a part of the name of a package, a library or a holder")
    if timeout_s is None:
        timeout_s = DEFAULT_TIMEOUT_S
        if duration_s or iterations:
            stall_s = DEFAULT_TIMEOUT_S + (1 / rate if rate else 0)
            paced_s = iterations / rate if iterations and rate else 0
            timeout_s += duration_s or FIXED_ITERATIONS_TIMEOUT_S + paced_s
    elif duration_s and duration_s >= timeout_s:
        raise InputError(f"--duration: {duration_s:g} s does not fit in a --timeout of {timeout_s:g} s")
    default_memory = min(DEFAULT_MAX_MEMORY_BYTES, usable_memory_bytes() // 2)
    return Limits(
        timeout_s=timeout_s,
        max_memory_bytes=int(values.get("max_memory", default_memory)),
        iterations=iterations,
        duration_s=duration_s,
        rate_per_s=rate,
        threshold_bytes=int(values.get("threshold", 0)),
        ignore=tuple(text.strip() for text in ignore),
        most_cache_bytes=usable_memory_bytes(),
        stall_s=stall_s,
    )


def default_jobs(limits: Limits) -> int:
    """One cell a core, and no more than could all reach their memory limit together."""
    return max(1, min(usable_cores(), usable_memory_bytes() // limits.max_memory_bytes))
