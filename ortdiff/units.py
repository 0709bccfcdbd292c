"""Sizes, durations and counts, as people type and read them."""

import math
import re
from decimal import Decimal

from ortdiff.errors import InputError

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_TIME_UNITS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for name in names.split()
}
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6}
_NUMBER = r"(\d{1,15}(?:\.\d*)?|\.\d+)"
_AMOUNT = re.compile(rf"{_NUMBER}\s*([a-z]*)", re.ASCII)
_TIME_PART = re.compile(rf"{_NUMBER}\s*([a-z]+)\s*", re.ASCII)


def parse_size(text: str | float, place: str) -> int:
    match = _AMOUNT.fullmatch(_plain(text))
    size = float(match[1]) * _SIZE_UNITS.get(match[2], 0) if match else 0
    if not size:
        raise InputError(f"{place}: expected a size such as 512MiB or 2GiB, above zero, but got {text!r}")
    return math.ceil(size)


def parse_seconds(text: str | float, place: str) -> float:
    """A bare number is seconds. Of several parts, as in 1h30m, each has a smaller unit than the last."""
    plain = _plain(text)
    plain += "s" if re.fullmatch(_NUMBER, plain, re.ASCII) else ""
    parts = [(float(number), _TIME_UNITS.get(unit, 0)) for number, unit in _TIME_PART.findall(plain)]
    units = [unit for _, unit in parts]
    is_valid = not _TIME_PART.sub("", plain) and all(units) and units == sorted(set(units), reverse=True)
    seconds = sum(number * unit for number, unit in parts)
    if not (is_valid and seconds):
        raise InputError(f"{place}: expected a time such as 45s, 90m or 1h30m, above zero, but got {text!r}")
    return seconds


def read_number(text: object) -> Decimal | None:
    """Such as 2500, 2_500, 2,500, 2.5k or 2.5e3; `k` is a thousand and `M` a million."""
    plain = _plain(text).replace("_", "")
    plain = plain.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", plain) else plain
    match = re.fullmatch(rf"\+?({_NUMBER}(?:e[+-]?\d\d?)?)\s*(?P<unit>[km]?)", plain, re.ASCII)
    return Decimal(match[1]) * _COUNT_UNITS[match["unit"]] if match else None


def _plain(text: object) -> str:
    return " ".join(str(text).lower().split())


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
