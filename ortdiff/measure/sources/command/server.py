"""One recorded run of a server, which is sampled after each round of load."""

import contextlib
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import psutil

from ortdiff.measure.sources.base import Halted
from ortdiff.measure.sources.command.output import OutputWatcher
from ortdiff.measure.sources.command.process import OutsideProcess
from ortdiff.measure.sources.endings import WATCH_S, check_limits, unexpected_end
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Stop
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.system.processes.supervisor import Child, OnOutput

_TIMEOUT_S = 2


@dataclass(frozen=True)
class Load:
    start: Callable[[OnOutput], AbstractContextManager[Child]]  # runs the load command once
    count: str | None  # the pattern for its lines that mark iterations; without one, a round is the unit
    ready_url: str | None


class ServerProcess(OutsideProcess):
    def __init__(
        self, child: Child, lines: OutputWatcher, limits: Limits, deadline: float, load: Load
    ) -> None:
        super().__init__(child, lines, limits, deadline)
        self._load = load
        self._done = 0
        self._has_been_ready = False

    def _wait_for_position(self) -> float:
        while not (self._has_been_ready or self._is_ready()):
            if not self._wait_a_moment(self._child):
                reason = "The server was not ready when time ran out; check --ready, or raise --timeout."
                raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason, self._child.output or None))
        self._has_been_ready = True
        counted = OutputWatcher(self._load.count, None)
        with self._load.start(counted.feed) as load:
            while load.wait(0) is None:
                if not self._wait_a_moment(load):
                    raise Halted(Stop.TIME)
        if load.wait() != 0:
            self._wait_a_moment(self._child)  # if the server has died, that is the cause to report
            raise unexpected_end(load, "The load command")
        self._done += counted.count if self._load.count else 1
        return self._done

    def _is_ready(self) -> bool:
        if self._lines.awaits_ready_line:
            return self._lines.is_ready
        # One of its own processes must listen, so that an answer from another program does not count.
        url = self._load.ready_url
        return any(map(_listens, self.pids())) and (url is None or _answers(url))

    def _wait_a_moment(self, awaited: Child) -> bool:
        """Meanwhile watches the server and its limits. False once time is up."""
        awaited.wait(WATCH_S)
        if self._child.wait(0) is not None:
            raise unexpected_end(self._child)
        check_limits(self._sample(), self._limits)
        return time.monotonic() < self._deadline


def _listens(pid: int) -> bool:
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
