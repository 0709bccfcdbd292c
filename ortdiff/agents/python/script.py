"""Runs an unmodified script, and holds it inside ORT's calls, so that it can be stepped as a scenario is."""

from __future__ import annotations

import functools
import os
import queue
import runpy
import sys
import threading
import time
from typing import Any, Callable

from .hook import NewSession
from .pace import Pace

_MOST_CALLS_IN_A_LOOP = 64
_RUNS = ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector", "run_async")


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
        self._site: object = None
        self._calls_overdue = 0
        # Each by whether it was a run.
        self._succeeded_at = {True: 0, False: 0}
        self._errors: dict[bool, Exception | None] = {True: None, False: None}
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

    def around_session(self, new: NewSession, create: Callable[[], None]) -> None:
        self._count(False, create, (), {})

    def count_runs(self, session_class: Any) -> None:
        def counting(run: Callable[..., Any]) -> Any:
            @functools.wraps(run)
            def counted(*args: Any, **keywords: Any) -> Any:
                return self._count(True, run, args, keywords)

            return counted

        for name in _RUNS:
            if run := getattr(session_class, name, None):
                setattr(session_class, name, counting(run))

    def _count(self, is_run: bool, call: Callable[..., Any], args: Any, keywords: Any) -> Any:
        """Makes a call that is one iteration: a run, or the creation of a session."""
        try:
            result = call(*args, **keywords)
            self._succeeded_at[is_run] = self.iterations + 1
            return result
        except Exception as error:
            self._errors[is_run] = error
            raise
        finally:
            self._on_call(is_run)

    def lasting_error(self) -> Exception | None:
        """What ORT raised, if the script caught it and has done no work in the second half of its calls."""
        is_run = bool(self._succeeded_at[True] or self._errors[True])
        return (
            self._errors[is_run] or self._errors[False]
            if self._succeeded_at[is_run] < self.iterations / 2
            else None
        )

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
            if is_due and self._is_in_phase(is_run):
                self._paused.put(None)
                self._go.get()

    def _is_in_phase(self, is_run: bool) -> bool:
        """Pausing at one place in the loop keeps what a single pass allocates out of the samples."""
        frame: Any = sys._getframe(1)
        while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
            frame = frame.f_back
        site = frame.f_code, frame.f_lasti
        if self._site is None:  # the first step lasts to the first run
            in_phase = is_run or self.iterations > 1
        else:
            in_phase = site == self._site or self._calls_overdue >= min(
                _MOST_CALLS_IN_A_LOOP, self.iterations // 4
            )
        self._site, self._calls_overdue = (site, 0) if in_phase else (self._site, self._calls_overdue + 1)
        return in_phase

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
