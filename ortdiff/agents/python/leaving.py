"""At its exit, Python waits for the program's threads. Those that never end would have it killed."""

from __future__ import annotations

import signal
import sys
from _thread import interrupt_main
from time import sleep
from typing import Callable

_LOOK_S = 0.25
_IDLE_S, _BUSY_S = 7.0, 1.0  # how long threads get that may be cleaning up, and those that go on calling ORT


def interrupt_endless_wait(main_thread: int, iterations: Callable[[], int] | None) -> None:
    """Once it has been stopped, gives that wait the second Ctrl-C that a user would. Files then get flushed.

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
