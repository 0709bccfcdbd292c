"""Runs an unmodified script, and holds it inside ORT's calls, so that it can be stepped as a scenario is."""

from __future__ import annotations

import builtins
import os
import queue
import sys
import threading
import time
import traceback
from types import FrameType, ModuleType
from typing import Any, Callable

from ..protocol import Frame
from .calls import Calls, Phase
from .containers import local_variables
from .pace import Pace
from .sites import Sites, frames_in, main_frame


def _undecorated(function: Any = None, *args: Any, **keywords: Any) -> Any:
    return function or _undecorated


class ScriptEnded(Exception):
    pass


class Script:
    """The script has the main thread, as it expects. `advance` is called on another."""

    def __init__(
        self, path: str, arguments: list[str], pace: Pace, after_step: Callable[[], None] | None
    ) -> None:
        self.iterations = 0
        self._path, self._arguments, self._pace = path, arguments, pace
        self._after_step = after_step
        # Held through a pause, which stops the other threads at their next call.
        self._gate = threading.Lock()
        self._go: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._paused: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
        self._released = threading.Semaphore(0)
        self._ending: BaseException | None = None
        self._until = (0, 0.0)  # iterations, and the clock
        self._phase = Phase()
        self.calls = Calls(self._on_call)
        self.failed = threading.Event()  # or was interrupted
        self.sites = Sites(path)
        self.prompt: list[Frame] | None = None  # where it ended for want of input
        self._paused_frame: FrameType | None = None
        self._is_free = False  # nothing holds it any more
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_is_free", True))

    def run_on_this_thread(self) -> None:
        """Raises what the script raises, but only once it is let go."""
        self._go.get()
        if self._is_free:
            return
        sys.argv[:] = [self._path, *self._arguments]
        sys.path.insert(0, os.path.dirname(self._path))
        try:
            with open(self._path, "rb") as file:
                code = compile(file.read(), self._path, "exec", dont_inherit=True)
            exec(code, vars(self._new_main()))
        except BaseException as error:
            is_prompt = type(error) is EOFError and str(error) in ("EOF when reading a line", "")
            if is_prompt:
                stack = traceback.walk_tb(error.__traceback__)
                self.prompt = [
                    Frame(line, {}) for frame, line in stack if frame.f_code.co_filename == self._path
                ]
            has_ended = is_prompt or (isinstance(error, SystemExit) and error.code in (None, 0))
            if not has_ended:
                self.failed.set()
            self._wait_at_the_end(ScriptEnded() if has_ended else error)
            raise
        self._wait_at_the_end(ScriptEnded())

    def _wait_at_the_end(self, ending: BaseException) -> None:
        """So that what its variables hold can still be looked at."""
        if isinstance(ending, ScriptEnded) and not self._is_free:
            threading._shutdown()  # type: ignore[attr-defined]  # waits for its threads, as an exit would
        if not self._is_free:
            self._paused.put(ending)
            self._released.acquire()

    def let_go(self) -> None:
        self._is_free, self._ending = True, None
        while not self._paused.empty():  # an exception there holds the script's variables, and so its files
            self._paused.get()
        self._go.put(None)
        self._released.release()

    def _new_main(self) -> ModuleType:
        self._our_main, main = sys.modules["__main__"], ModuleType("__main__")
        sys.modules["__main__"] = main
        vars(main).update(__file__=self._path, __builtins__=builtins)
        # memory_profiler and kernprof provide `profile` to a script that they run.
        vars(builtins).update(profile=_undecorated)
        return main

    def frames(self) -> list[Frame]:
        stacks = (frames_in(self._path, frame) for frame in (main_frame(), self._paused_frame))
        return [
            Frame(
                frame.f_lineno,
                {
                    name: value
                    for name, value in {**frame.f_globals, **local_variables(frame)}.items()
                    if type(value) is int and abs(value) < 2**63
                },
            )
            for frame in dict.fromkeys(frame for stack in stacks for frame in stack)
        ]

    def _on_call(self, is_run: bool, session: Any) -> None:
        """After each run and each new session, failed or not, on whichever thread made it."""
        if self._is_free:
            self.iterations += 1
            return
        if self._after_step:
            self._after_step()
        self._pace.wait()
        with self._gate:
            self.iterations += 1
            self.sites.note(is_run, session, self.iterations)
            in_this_phase = self.iterations - self.sites.newest_at + 1
            if in_this_phase == 1:  # which may be a new one, and then needs checkpoints of its own
                self._until, self._phase = (0, 0.0), Phase()
            is_due = self.iterations >= self._until[0] or time.perf_counter() >= self._until[1]
            if is_due and not self._is_free and self._phase.is_reached(is_run, in_this_phase):
                self._paused_frame = sys._getframe(1)
                self._paused.put(None)
                self._go.get()
                self._paused_frame = None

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
