"""The probe, where it is in the same process. It hands its ticks to Python, as it may not hold the GIL."""

from __future__ import annotations

import ctypes
import json
import sys
from typing import Any, Callable

from ..protocol import OTHER, RUN, SESSION

_LIBRARY = ctypes.PyDLL(None) if sys.platform == "linux" else None


def _function(name: str) -> Any:
    """Without the probe, it does nothing."""
    return getattr(_LIBRARY, f"ortdiff_{name}", lambda *_: 0)


own_blocks, new_shape, requests = map(_function, ("own_blocks", "new_shape", "requests"))
_host, _take = _function("host"), _function("take")
_cuda_counts = _function("cuda_counts")
_cuda_counts.restype = ctypes.c_char_p


def cuda_counts() -> dict[str, int]:
    members = _cuda_counts()
    return json.loads(b"{%s}" % members[:-1]) if members else {}


class Probe:
    def __init__(self, on_ticks: Callable[[], None]) -> None:
        """`on_ticks` is called on the main thread, between two of its statements."""
        self._on_ticks = on_ticks  # the probe takes no reference to it
        _host(ctypes.py_object(on_ticks))

    def take_ticks(self) -> list[tuple[int, int]]:
        """How many of each kind have come since the last call."""
        return [(kind, count) for kind in (OTHER, SESSION, RUN) if (count := _take(kind))]
