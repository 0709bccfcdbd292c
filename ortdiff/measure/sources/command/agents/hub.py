"""ortdiff's end of the protocol for a command: one socket, to which the agent in each process connects."""

import contextlib
import selectors
import socket
import struct
import time
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from ortdiff.agents.protocol import Attached, Seen
from ortdiff.measure.sources.base import Halted
from ortdiff.measure.sources.endings import WATCH_S
from ortdiff.measure.sources.messages import decode_reply, encode_request, value_of
from ortdiff.model.recording import Stop
from ortdiff.model.verdict import Failure, Verdict

_AF_UNIX, _SO_PEERCRED = 1, 17  # which the socket module lacks on other platforms
_CREDENTIALS = struct.Struct("3i")  # a pid, a user and a group

P = ParamSpec("P")
R = TypeVar("R")


class Gone(Exception):
    """The agent's process has ended, or has become another program."""


class Peer:
    """One agent. What it last said stays here after it has gone."""

    def __init__(self, hub: "Hub", connection: socket.socket, pid: int) -> None:
        self.pid = pid
        self.seen = Seen()
        self.iterations = 0
        self.is_held = self.is_gone = False
        self._hub, self._connection = hub, connection
        self._replies: deque[bytes] = deque()
        self._partial = b""

    @property
    def is_python(self) -> bool:
        return self.seen.runtime == "python"

    def receive(self) -> None:
        chunk = b""
        with contextlib.suppress(OSError):
            chunk = self._connection.recv(1 << 20)
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        self._replies += (line for line in lines if line not in (b"held", b"crashed"))
        self._hub.crashes += lines.count(b"crashed")
        self.is_gone = not chunk
        self.is_held = (self.is_held or b"held" in lines) and not self.is_gone

    def send(
        self, request: Callable[Concatenate[Any, P], object], *args: P.args, **keywords: P.kwargs
    ) -> None:
        with contextlib.suppress(OSError):  # its end shows as the end of its replies
            self._connection.sendall(encode_request(request, args, keywords))

    def answer(self, deadline: float, request: Callable[..., R]) -> R:
        """To the request that was sent last. Raises Gone, or Halted."""
        while not self._replies:
            if self.is_gone:
                raise Gone
            if time.monotonic() > deadline:
                reason = "A process of the command did not answer in time."
                raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason))
            self._hub.wait(WATCH_S)
        reply = decode_reply(self._replies.popleft())
        self.seen = reply.seen
        if error := reply.error:
            reason = f"The agent in the command raised {error.summary.removesuffix('.')}."
            raise Halted(Stop.FAILURE, Failure(Verdict.ERROR, reason, error.traceback))
        return value_of(reply, request)

    def call(
        self, deadline: float, request: Callable[Concatenate[Any, P], R], *args: P.args, **keywords: P.kwargs
    ) -> R:
        self.send(request, *args, **keywords)
        return self.answer(deadline, request)

    def resume(self, steps: int = -1, milliseconds: int = -1, tidy: bool = False) -> None:
        self.is_held = False
        self.send(Attached.resume, steps, milliseconds, tidy)


class Hub:
    def __init__(self) -> None:
        self.name = f"ortdiff-{uuid.uuid4().hex}"  # abstract, so that no folder's length or rights matter
        self.peers: list[Peer] = []
        self.crashes = 0  # that the probe has reported
        self.tree: Callable[[], list[int]] = list  # only these processes may connect
        self._listener = socket.socket(_AF_UNIX)
        self._listener.bind(f"\0{self.name}")
        self._listener.listen(socket.SOMAXCONN)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    @property
    def live(self) -> list[Peer]:
        return [peer for peer in self.peers if not peer.is_gone]

    @property
    def iterations(self) -> int:
        return sum(peer.iterations for peer in self.peers)

    def wait(self, timeout_s: float) -> None:
        """Takes in whatever comes first: a new agent, a line, or the end of one."""
        for key, _ in self._selector.select(timeout_s):
            if key.data is None:
                self._accept()
                continue
            key.data.receive()
            if key.data.is_gone:
                self._close(key)
                if not key.data.iterations:
                    self.peers.remove(key.data)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        credentials = connection.getsockopt(socket.SOL_SOCKET, _SO_PEERCRED, _CREDENTIALS.size)
        if (pid := _CREDENTIALS.unpack(credentials)[0]) not in self.tree():
            connection.close()
            return
        self.peers.append(Peer(self, connection, pid))
        self._selector.register(connection, selectors.EVENT_READ, self.peers[-1])

    def ask_all(
        self, deadline: float, request: Callable[Concatenate[Any, P], R], *args: P.args, **keywords: P.kwargs
    ) -> dict[Peer, R]:
        """They work on it at the same time. One that ends meanwhile is left out."""
        self.wait(0)
        asked, answers = self.live, {}
        for peer in asked:
            peer.send(request, *args, **keywords)
        for peer in asked:
            with contextlib.suppress(Gone):
                answers[peer] = peer.answer(deadline, request)
        return answers

    def update(self, deadline: float) -> bool:
        """Brings each agent's count up to date. Returns whether any is inside a call of ORT."""
        activities = self.ask_all(deadline, Attached.activity)
        for peer, activity in activities.items():
            peer.iterations = activity.iterations
        return any(activity.is_in_a_call for activity in activities.values())

    def _close(self, key: selectors.SelectorKey) -> None:
        self._selector.unregister(key.fileobj)
        assert isinstance(key.fileobj, socket.socket)
        key.fileobj.close()

    def release(self, is_interrupted: bool) -> None:
        """Lets every process run free, and any that is yet to start."""
        with contextlib.suppress(KeyError, ValueError):
            self._close(self._selector.get_key(self._listener))
        for peer in self.live:
            peer.resume()
            if is_interrupted and peer.is_python:
                peer.send(Attached.stopping)
        if is_interrupted:
            self.close()

    def close(self) -> None:
        for key in list((self._selector.get_map() or {}).values()):
            self._close(key)
        self._selector.close()
