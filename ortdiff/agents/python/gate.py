"""Holds a command's threads just after a call of ORT. It binds its locks before gevent can patch them."""

from __future__ import annotations

import math
from _thread import allocate_lock
from time import monotonic, sleep
from typing import Callable

from .calls import Phase

_LEAST_PATIENCE_S = 1.0
_REST_S = 0.0005


class Gate:
    def __init__(self, on_held: Callable[[], None], holds_first: bool) -> None:
        self.iterations = 0
        self._on_held = on_held
        self._lock, self._barrier = allocate_lock(), allocate_lock()
        self._is_holding = False
        self._due: tuple[float, float] = (
            1 if holds_first else math.inf,
            math.inf,
        )  # iterations, and the clock
        self._phase = Phase()
        self._latest_s, self._longest_gap_s = math.inf, 0.0

    def pass_through(self, is_run: bool) -> None:
        with self._lock:
            now = monotonic()
            self.iterations += 1
            self._latest_s, self._longest_gap_s = now, max(self._longest_gap_s, now - self._latest_s)
            is_due = self.iterations >= self._due[0] or now >= self._due[1]
            if is_due and not self._is_holding and self._phase.is_reached(is_run, self.iterations):
                self._close()
                self._on_held()
        with self._barrier:
            pass

    def _close(self) -> None:
        if not self._is_holding:
            self._is_holding = self._barrier.acquire()

    def hold(self, is_busy: Callable[[], object]) -> None:
        """Waits for the calls under way, but not for ever: one may be waiting for a thread that is held."""
        with self._lock:
            self._close()
        deadline = monotonic() + _LEAST_PATIENCE_S + 3 * self._longest_gap_s
        sleep(_REST_S)  # the thread that was held may not have come to rest yet
        while is_busy() and monotonic() < deadline:
            sleep(_REST_S)

    def resume(self, steps: int = -1, milliseconds: int = -1) -> None:
        with self._lock:
            self._latest_s = monotonic()
            self._due = (
                math.inf if steps < 0 else self.iterations + steps,
                math.inf if milliseconds < 0 else self._latest_s + milliseconds / 1000,
            )
            if self._is_holding:
                self._is_holding = False
                self._barrier.release()
