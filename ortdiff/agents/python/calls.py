"""Sees each call of ORT that is one iteration of an unmodified program: a run, or a new session."""

from __future__ import annotations

import functools
from _thread import RLock
from typing import Any, Callable

from ..protocol import Error, Seen
from .failures import describe_failure
from .hook import SessionHook

_RUNS = ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector", "run_async")


class Calls:
    def __init__(self, on_call: Callable[[bool, Any], None]) -> None:
        """`on_call` follows each on its thread, failed or not, with whether it was a run, and its session."""
        self._on_call = on_call
        self.reset()

    def reset(self) -> None:
        self.runs = self.failed_runs = self.in_flight = self._count = 0
        self._lock = RLock()  # a signal handler may make a Run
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

    def watch_others(self, ort: Any, on_other: Callable[[], None]) -> None:
        """For a loop that makes options, values or bindings, and no Run."""

        def noting(init: Callable[..., None]) -> Any:
            @functools.wraps(init)
            def noted(*args: Any, **keywords: Any) -> None:
                init(*args, **keywords)
                if not self.in_flight:
                    on_other()

            return noted

        for name in ("SessionOptions", "RunOptions", "OrtValue", "IOBinding"):
            if kind := getattr(ort, name, None):
                kind.__init__ = noting(kind.__init__)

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
        """What ORT raised, if the program caught it in most of its Runs, or in all of its later calls."""
        is_run = bool(self.runs)
        has_worked = self._succeeded_at[is_run] >= self._count / 2 and 2 * self.failed_runs <= self.runs
        return None if has_worked else self._errors[is_run] or self._errors[False]
