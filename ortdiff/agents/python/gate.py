"""Counts a process's ticks, and holds its threads at one. It binds its locks before gevent can patch them."""

from __future__ import annotations

import math
import os
import sys
from _thread import allocate_lock, get_ident
from time import monotonic, sleep
from typing import Any, Callable

from ..protocol import OTHER, RUN
from .sites import Sites

_LEAST_PATIENCE_S = 1.0
_REST_S = 0.0005
_MOST_CALLS_IN_A_LOOP = 64
# Other calls of ORT in a row, after which they are the loop: before any Run, after one, and at most.
_FEW_OTHERS, _MANY_OTHERS, _MOST_OTHERS = 16, 256, 4096
_OUR_FOLDER = os.path.dirname(__file__)


def _caller() -> object:
    frame: Any = sys._getframe(1)
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == _OUR_FOLDER:
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


class Gate:
    def __init__(
        self, say_held: Callable[[], bool], holds: bool, sites: Sites | None, rate: float | None
    ) -> None:
        self.iterations = 0
        self.busy_s = 0.0  # from the latest resume to the hold after it
        self.held_thread: int | None = None
        self.inside: set[int] = set()  # threads whose ticks do not count: a signal handler may make a Run
        self.is_released = False
        self._say_held, self._sites, self._period_s = say_held, sites, 1 / rate if rate else 0.0
        self._lock, self._barrier = allocate_lock(), allocate_lock()
        self._is_holding = False
        self._due: tuple[float, float] = 1 if holds else math.inf, math.inf  # iterations, and the clock
        self._site: object = None
        self._other_site: object = None
        self._overdue = self._others = self._others_at_tick = 0
        self._most_others = _FEW_OTHERS
        self._latest_s, self._longest_gap_s = math.inf, 0.0
        self._woke_s, self._next_s = monotonic(), 0.0

    def tick(self, kind: int, session: Any = None, count: int = 1) -> None:
        if (thread := get_ident()) in self.inside or self.is_released:
            self.iterations += self.is_released
            return
        try:
            self.inside.add(thread)
            if self._period_s:
                self._keep_pace()
            has_closed = self.count(kind, session, count)
            with self._barrier:
                self._woke_s = monotonic() if has_closed else self._woke_s
        finally:
            self.inside.discard(thread)

    def tick_other(self) -> None:
        """Only one place ticks, so that an iteration is a turn of the loop."""
        self._others += 1
        if self._others > self._most_others:
            is_overdue = self._other_site is None or self._others > self._others_at_tick + self._most_others
            if is_overdue or _caller() == self._other_site:
                self._other_site, self._others_at_tick = _caller(), self._others
                self.tick(OTHER)

    def count(self, kind: int, session: Any, count: int) -> bool:
        """Returns whether it has begun to hold."""
        with self._lock:
            now = monotonic()
            self.iterations += count
            self._latest_s, self._longest_gap_s = now, max(self._longest_gap_s, now - self._latest_s)
            if kind != OTHER:
                least = max(min(4 * self._others, _MOST_OTHERS), _MANY_OTHERS * (kind == RUN))
                self._most_others, self._others, self._other_site = max(self._most_others, least), 0, None
            if self._sites and self._sites.note(kind, session, self.iterations, count):
                # It may begin a phase, which needs checkpoints of its own.
                self._due, self._site = self._due if self._due[0] == math.inf else (0, 0), None
            is_due = self.iterations >= self._due[0] or now >= self._due[1]
            return is_due and not self._is_holding and self._is_in_phase(kind) and self._close_and_say()

    def _is_in_phase(self, kind: int) -> bool:
        """Holding at one place in the loop keeps what a single pass allocates out of the samples."""
        site, done = _caller(), self.iterations - (self._sites.newest_at - 1 if self._sites else 0)
        if self._site is None:  # the first step lasts to the first Run
            in_phase = kind == RUN or done > 1
        else:
            in_phase = site == self._site or self._overdue >= min(_MOST_CALLS_IN_A_LOOP, done // 4)
        self._site, self._overdue = (site, 0) if in_phase else (self._site, self._overdue + 1)
        return in_phase

    def _keep_pace(self) -> None:
        now = monotonic()
        # No burst to make up lost time.
        self._next_s = max(self._next_s, now - self._period_s if self._next_s else now) + self._period_s
        sleep(max(0, self._next_s - now))
        self._woke_s += monotonic() - now

    def _close_and_say(self) -> bool:
        self.busy_s, self.held_thread = monotonic() - self._woke_s, get_ident()
        if self._is_holding or (not self.is_released and self._barrier.acquire()):
            self._is_holding = self._say_held()
            if not self._is_holding:
                self._barrier.release()
        return self._is_holding

    def pause(self) -> None:
        """Holds the process here, outside its loop."""
        with self._lock:
            self._close_and_say()
        with self._barrier:
            self._woke_s = monotonic()

    def hold(self, is_busy: Callable[[], object]) -> None:
        """Waits for the calls under way, but not for ever: one may be waiting for a thread that is held."""
        with self._lock:
            self._is_holding = self._is_holding or self._barrier.acquire()
        deadline = monotonic() + _LEAST_PATIENCE_S + 3 * self._longest_gap_s
        sleep(_REST_S)  # the thread that was held may not have come to rest yet
        while is_busy() and monotonic() < deadline:
            sleep(_REST_S)

    def resume(self, steps: int = -1, milliseconds: int = -1) -> None:
        with self._lock:
            self.busy_s, self.held_thread = 0.0, None
            self._latest_s = self._woke_s = monotonic()
            self._due = (
                math.inf if steps < 0 else self.iterations + steps,
                math.inf if milliseconds < 0 else self._latest_s + milliseconds / 1000,
            )
            if self._is_holding:
                self._is_holding = False
                self._barrier.release()
