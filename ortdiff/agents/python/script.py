"""Runs an unmodified script, and holds it inside ORT's calls, so that it can be stepped as a scenario is."""

from __future__ import annotations

import os
import queue
import runpy
import sys
import threading
import time
from typing import Callable

from .calls import Calls, Phase
from .pace import Pace


class ScriptEnded(Exception):
    pass


class Script:
    """The script has the main thread, as it expects. `advance` is called on another."""

    def __init__(
        self,
        path: str,
        arguments: list[str],
        pace: Pace,
        after_step: Callable[[], None] | None,
    ) -> None:
        self.iterations = 0
        self._path, self._arguments, self._pace = path, arguments, pace
        self._after_step = after_step
        # Held through a pause, which stops the other threads at their next call.
        self._gate = threading.Lock()
        self._go: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._paused: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._ending: BaseException | None = None
        self._until = (0, 0.0)  # iterations, and the clock
        self._phase = Phase()
        self.calls = Calls(self._on_call)
        self._is_fork = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_is_fork", True))

    def run_on_this_thread(self) -> None:
        self._go.get()
        sys.argv[:] = [self._path, *self._arguments]
        sys.path.insert(0, os.path.dirname(self._path))
        ending: BaseException = ScriptEnded()
        try:
            # Its variables are kept, so that what they hold can be looked at after its end.
            self._variables = runpy.run_path(self._path, run_name="__main__")
        except BaseException as error:
            # A last input() only fails because we gave it no terminal.
            has_ended = isinstance(error, EOFError) and self.iterations
            if not (has_ended or (isinstance(error, SystemExit) and error.code in (None, 0))):
                ending = error
        if self._is_fork:
            os._exit(0)
        if isinstance(ending, ScriptEnded):
            threading._shutdown()  # type: ignore[attr-defined]  # waits for its threads, as an exit would
        self._paused.put(ending)

    def _on_call(self, is_run: bool) -> None:
        """After each run and each new session, failed or not, on whichever thread made it."""
        if self._is_fork:
            return
        if self._after_step:
            self._after_step()
        self._pace.wait()
        with self._gate:
            self.iterations += 1
            is_due = self.iterations >= self._until[0] or time.perf_counter() >= self._until[1]
            if is_due and self._phase.is_reached(is_run, self.iterations):
                self._paused.put(None)
                self._go.get()

    def advance(self, steps: int, seconds: float) -> int:
        """Raises ScriptEnded, or what the script raised."""
        before, began, rested = self.iterations, time.perf_counter(), self._pace.rested_s
        if self._ending is None:
            self._until = before + steps, began + seconds
            self._go.put(None)
            self._ending = self._paused.get()
        if self._ending:
            raise self._ending
        busy_s = time.perf_counter() - began - (self._pace.rested_s - rested)
        return max(1, round(busy_s / (self.iterations - before) * 1e9))

    def teardown(self) -> None:
        """A script has none that can be called."""
