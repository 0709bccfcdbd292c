"""Waits until a server is ready, and then runs the load command against it, round after round."""

import contextlib
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import psutil

from ortdiff.measure.program.endings import WATCH_S, OutputWatcher, unexpected_end
from ortdiff.measure.program.watched import Program
from ortdiff.measure.source import Halted
from ortdiff.results.recording import Stop
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.system.processes.supervisor import Child, OnOutput
from ortdiff.system.sampler import sample_tree

_TIMEOUT_S = 2
_REST_S = 0.1


@dataclass(frozen=True)
class Load:
    start: Callable[[OnOutput], AbstractContextManager[Child]]  # runs the load command once
    count: str | None  # the pattern for its lines that mark iterations
    ready_url: str | None


class Rounds:
    """Any method may raise Halted."""

    def __init__(self, server: Program, load: Load) -> None:
        self.is_ready = False
        self.finished = 0
        self._server, self._load = server, load
        self._stack = contextlib.ExitStack()
        self._child: Child | None = None
        self._lines = OutputWatcher(load.count, None)
        self._counted_before = 0
        self._began = 0.0
        self._descriptors = 0  # after the round before

    @property
    def counted(self) -> int:
        return self._counted_before + self._lines.count

    @property
    def seconds_in_this_one(self) -> float:
        """0 between two rounds."""
        return time.monotonic() - self._began if self._child else 0

    def wait_until_ready(self) -> None:
        while not (self.is_ready or self._answers()):
            self._server.child.wait(WATCH_S)
            if not self._server.watch():
                reason = "The server was not ready when time ran out; check --ready, or raise --timeout."
                raise Halted(
                    Stop.FAILURE, Failure(Verdict.TIMEOUT, reason, self._server.child.output or None)
                )
        self.is_ready = True

    def go_on(self) -> bool:
        """Starts a round if none is under way, and waits a moment. True if it has ended."""
        if self._child is None:
            self._counted_before, self._lines = self.counted, OutputWatcher(self._load.count, None)
            self._child = self._stack.enter_context(self._load.start(self._lines.feed))
            self._began = time.monotonic()
        if (status := (load := self._child).wait(WATCH_S)) is None:
            return False
        self.close()
        if status != 0:
            if self._server.child.wait(WATCH_S) is not None:  # if the server has died, that is the cause
                raise unexpected_end(self._server.child)
            raise unexpected_end(load, "The load command")
        self.finished += 1
        self._wait_for_rest()
        return True

    def _wait_for_rest(self) -> None:
        """The load can end before the server has closed its last connections."""
        until = time.monotonic() + _REST_S
        while (count := sample_tree(self._server.pids()).get(Signal.DESCRIPTORS, 0)) > self._descriptors:
            if time.monotonic() > until:
                break
            time.sleep(_REST_S / 25)
        self._descriptors = count

    def close(self) -> None:
        self._child = None
        self._stack.close()

    def _answers(self) -> bool:
        if self._server.lines.awaits_ready_line:
            return self._server.lines.is_ready
        # One of its own processes must listen, so that an answer from another program does not count.
        url = self._load.ready_url
        return any(map(listens, self._server.pids())) and (url is None or _answers(url))


def listens(pid: int) -> bool:
    with contextlib.suppress(OSError, psutil.Error):
        return any(each.status == psutil.CONN_LISTEN for each in psutil.Process(pid).net_connections("tcp"))
    return False


def _answers(url: str) -> bool:
    import http.client
    import urllib.request

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(url, timeout=_TIMEOUT_S).close()
    except (OSError, ValueError, http.client.HTTPException):
        return False
    return True
