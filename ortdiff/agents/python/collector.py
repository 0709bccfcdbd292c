"""Collects garbage at checkpoints, but less often where that is slow and finds none."""

import gc
import time

_SLOW_S = 0.1
_MOST_SKIPPED = 7  # in a row


class Collector:
    def __init__(self) -> None:
        self.is_slow = False
        self._skips_left = 0

    def may_skip(self) -> bool:
        self._skips_left -= 1
        return self._skips_left >= 0

    def collect(self) -> None:
        began = time.thread_time()
        found = gc.collect()
        self.is_slow = time.thread_time() - began > _SLOW_S
        self._skips_left = _MOST_SKIPPED if self.is_slow and not found else 0
