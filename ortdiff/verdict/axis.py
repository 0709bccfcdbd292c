"""A run with no iterations is judged by the millisecond, and saved by the second."""

from typing import TypeVar

from msgspec.structs import replace

from ortdiff.results.model import Finding, GpuFinding
from ortdiff.results.trace import Axis

_F = TypeVar("_F", bound=Finding)
_T = TypeVar("_T", bound=Finding | GpuFinding)
_RATES = ("bytes", "limit_bytes", "count")
_MS = 1000


def by_second(found: Finding) -> Finding:
    if found.axis is not Axis.MILLISECOND:
        return found
    gpu = found.gpu and _moved(found.gpu, "iteration", "second", _MS)
    saved = _moved(found, "iteration", "second", _MS)
    return replace(saved, gpu=gpu, iterations=0, rss_limit_bytes_per_iteration=None)


def by_step(found: _F) -> _F:
    """With rates and a length along its own axis, whichever that is."""
    if found.axis is not Axis.MILLISECOND or found.iterations:
        return found
    gpu = found.gpu and _moved(found.gpu, "second", "iteration", 1 / _MS)
    found = _moved(found, "second", "iteration", 1 / _MS)
    length = found.window[1] if found.window else 0
    limit = found.limit_bytes_per_iteration
    return replace(found, gpu=gpu, iterations=length, rss_limit_bytes_per_iteration=limit)


def _moved(found: _T, old: str, new: str, factor: float) -> _T:
    changes: dict[str, object] = {}
    for name in _RATES:
        if (value := getattr(found, f"{name}_per_{old}", None)) is not None:
            changes |= {f"{name}_per_{old}": None, f"{name}_per_{new}": round(value * factor, 7)}
    if found.interval:
        changes["interval"] = tuple(round(end * factor, 7) for end in found.interval)
    return replace(found, **changes)
