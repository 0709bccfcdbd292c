"""Sizes and durations, as people type and read them."""

import math
import re

from ortdiff.errors import InputError

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_TIME_UNITS = {"": 1, "ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_size(text: str | float, place: str) -> int:
    return math.ceil(_parse(text, _SIZE_UNITS, place, "a size such as 512MiB or 2GiB"))


def parse_seconds(text: str | float, place: str) -> float:
    return _parse(text, _TIME_UNITS, place, "a time such as 45s, 90m or 2h")


def _parse(text: str | float, units: dict[str, int] | dict[str, float], place: str, wanted: str) -> float:
    match = re.fullmatch(r"(\d{1,15}\.?\d*|\.\d+)\s*([a-z]*)", str(text).strip().lower())
    if not match or match[2] not in units or float(match[1]) == 0:
        raise InputError(f"{place}: expected {wanted}, above zero, but got {text!r}")
    return float(match[1]) * units[match[2]]


def format_size(size_bytes: float) -> str:
    """Binary units, as for amounts of memory: 256 MiB."""
    return _scaled(size_bytes, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def format_rate(bytes_per_iteration: float) -> str:
    """Decimal units, so that a rate reads like its figure in the result file: 3585 is 3.6 KB."""
    return _scaled(bytes_per_iteration, 1000, ("B", "KB", "MB", "GB", "TB"))


def _scaled(value: float, base: int, names: tuple[str, ...]) -> str:
    power = 0
    while abs(value) >= 999.5 and power < len(names) - 1:
        value /= base
        power += 1
    digits = f"{value:.1f}".removesuffix(".0") if abs(value) < 99.95 else f"{value:.0f}"
    return f"{digits} {names[power]}"


def format_duration(seconds: float) -> str:
    for name, length in (("years", 365 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {name}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def format_step(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} us" if seconds < 1e-3 else f"{seconds * 1e3:,.1f} ms"
