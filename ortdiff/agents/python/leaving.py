"""How a Python process ends."""

from __future__ import annotations

import os
import signal
import sys
from _thread import interrupt_main
from time import sleep
from typing import Any, Callable

from .imports import after_import

_LOOK_S = 0.25
_IDLE_S, _BUSY_S = 7.0, 1.0  # how long threads get that may be cleaning up, and those that go on calling ORT


def watch_exits(on_exit: Callable[[int], None]) -> None:
    """For the exits that atexit does not see, or whose status it is not told."""
    usual = os._exit

    def _exit(status: int) -> Any:
        try:
            on_exit(status)
        finally:
            usual(status)

    def watch_workers(module: Any) -> None:
        run = module.BaseProcess._bootstrap

        def _bootstrap(*args: Any, **keywords: Any) -> Any:
            if status := run(*args, **keywords):
                on_exit(status)
            return status

        module.BaseProcess._bootstrap = _bootstrap

    os._exit = _exit
    after_import("multiprocessing.process", watch_workers)


def interrupt_endless_wait(main_thread: int, iterations: Callable[[], int] | None) -> None:
    """At its exit, Python waits for the program's threads. Gives that wait the Ctrl-C that a user would.

    Without `iterations`, the program has cleaned up already.
    """
    waited = 0.0
    while waited < 1:
        before = iterations() if iterations else None
        sleep(_LOOK_S)
        frame = sys._current_frames().get(main_thread)
        while frame and frame.f_back:
            frame = frame.f_back
        if frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("threading", "_shutdown"):
            waited += _LOOK_S / (_IDLE_S if iterations and iterations() == before else _BUSY_S)
        del frame
    if sys.platform == "win32":
        interrupt_main()
    else:
        signal.pthread_kill(main_thread, signal.SIGINT)
