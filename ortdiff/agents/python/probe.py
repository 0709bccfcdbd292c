"""The probe, where it is in the same process. It hands its ticks to Python, as it may not hold the GIL."""

from __future__ import annotations

import ctypes
import sys
from typing import Callable

from ..protocol import OTHER, RUN, SESSION


class Probe:
    def __init__(self, on_ticks: Callable[[], None]) -> None:
        """`on_ticks` is called on the main thread, between two of its statements."""
        library = ctypes.PyDLL(None) if sys.platform == "linux" else None
        self._take = getattr(library, "ortdiff_take", None)
        self._on_ticks = on_ticks  # the probe takes no reference to it
        if library and self._take:
            library.ortdiff_host(ctypes.py_object(on_ticks))

    def take_ticks(self) -> list[tuple[int, int]]:
        """How many of each kind have come since the last call."""
        return [(kind, count) for kind in (OTHER, SESSION, RUN) if self._take and (count := self._take(kind))]
