"""Sees each call of ORT that is one iteration of an unmodified program: a run, or a new session."""

from __future__ import annotations

import functools
import os
import sys
from _thread import allocate_lock
from typing import Any, Callable

from ..protocol import Error, Seen
from .failures import describe_failure
from .hook import SessionHook

_MOST_CALLS_IN_A_LOOP = 64
_RUNS = ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector", "run_async")


class Calls:
    def __init__(self, on_call: Callable[[bool, Any], None]) -> None:
        """`on_call` follows each on its thread, failed or not, with whether it was a run, and its session."""
        self._on_call = on_call
        self.reset()

    def reset(self) -> None:
        self.runs = self.failed_runs = self.in_flight = self._count = 0
        self._lock = allocate_lock()
        # Each by whether it was a run.
        self._succeeded_at = {True: 0, False: 0}
        self._errors: dict[bool, Error | None] = {True: None, False: None}

    def watch(self, hook: SessionHook, session_class: Any) -> None:
        def counting(run: Callable[..., Any]) -> Any:
            @functools.wraps(run)
            def counted(*args: Any, **keywords: Any) -> Any:
                return self._make(True, args[0], run, args, keywords)

            return counted

        hook.add(lambda new, create: self._make(False, new.session, create, (), {}))
        for name in _RUNS:
            if run := getattr(session_class, name, None):
                setattr(session_class, name, counting(run))

    def _make(self, is_run: bool, session: Any, call: Callable[..., Any], args: Any, keywords: Any) -> Any:
        with self._lock:
            self.in_flight += 1
        try:
            result = call(*args, **keywords)
            self._succeeded_at[is_run] = self._count + 1
            return result
        except Exception as error:
            # Only the first is described, and none is kept, since it holds the call's inputs.
            self._errors[is_run] = self._errors[is_run] or describe_failure(error)
            self.failed_runs += is_run
            raise
        finally:
            with self._lock:
                self.in_flight -= 1
                self._count += 1
                self.runs += is_run
            self._on_call(is_run, session)

    def report_to(self, seen: Seen) -> None:
        seen.runs, seen.failed_runs, seen.caught_error = self.runs, self.failed_runs, self._lasting_error()

    def _lasting_error(self) -> Error | None:
        """What ORT raised, if the program caught it and has done no work in the second half of its calls."""
        is_run = bool(self.runs)
        has_worked = self._succeeded_at[is_run] >= self._count / 2
        return None if has_worked else self._errors[is_run] or self._errors[False]


class Phase:
    """Pausing at one place in the loop keeps what a single pass allocates out of the samples."""

    def __init__(self) -> None:
        self._site: object = None
        self._calls_overdue = 0

    def is_reached(self, is_run: bool, iterations: int) -> bool:
        """Ask on the thread that made the call, whenever a pause is due."""
        frame: Any = sys._getframe(1)
        while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
            frame = frame.f_back
        site = frame.f_code, frame.f_lasti
        if self._site is None:  # the first step lasts to the first run
            in_phase = is_run or iterations > 1
        else:
            in_phase = site == self._site or self._calls_overdue >= min(
                _MOST_CALLS_IN_A_LOOP, iterations // 4
            )
        self._site, self._calls_overdue = (site, 0) if in_phase else (self._site, self._calls_overdue + 1)
        return in_phase
