"""Holds steps to a rate."""

from __future__ import annotations

import time


class Pace:
    def __init__(self, rate_per_s: float | None) -> None:
        self.period_s = 1 / rate_per_s if rate_per_s else 0.0
        self.rested_s = 0.0
        self._due = 0.0

    def wait(self) -> None:
        if self.period_s:
            now = time.perf_counter()
            wait_s = self._due - now
            # No burst to make up lost time.
            self._due = max(self._due, now - self.period_s if self._due else now) + self.period_s
            if wait_s > 0:
                time.sleep(wait_s)
                self.rested_s += time.perf_counter() - now
