"""ortdiff's end of the protocol: one socket, to which the agent in each process connects."""

import contextlib
import functools
import json
import secrets
import selectors
import socket
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

import msgspec

from ortdiff.agents.protocol import Agent, PythonAgent, Reply, Seen
from ortdiff.measure.program.endings import WATCH_S, failure_from
from ortdiff.measure.source import Halted
from ortdiff.results.recording import Stop

_LONGEST_GREETING = 200
_IS_EXITING = 0x4  # among the kernel's flags of a process

P = ParamSpec("P")
R = TypeVar("R")
_hints = functools.cache(get_type_hints)


class Gone(Exception):
    """The agent's process has ended, or has become another program."""


class Peer:
    """One agent. What it last said stays here after it has gone."""

    def __init__(self, hub: "Hub", connection: socket.socket) -> None:
        self.pid = 0  # until it has greeted
        self.seen = Seen()
        self.is_held = self.is_gone = False
        self.has_exited = False  # and so did not just close its connection
        self.others_before = 0  # the iterations of all the others, when it went
        self._hub, self._connection = hub, connection
        self._replies: deque[bytes] = deque()
        self._partial = b""

    @property
    def is_python(self) -> bool:
        return self.seen.runtime == "python"

    @property
    def iterations(self) -> int:
        return self.seen.iterations

    def receive(self) -> None:
        chunk = b""
        with contextlib.suppress(OSError):
            chunk = self._connection.recv(1 << 20)
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        if lines and not self.pid:
            self.pid = self._hub.greet(self, lines.pop(0))
        if not (chunk and (self.pid or len(self._partial) < _LONGEST_GREETING)) or self.pid < 0:
            self.is_gone, self.is_held = True, False
            return
        for line in lines:
            if line.startswith(b"seen "):
                self.seen = _decoded(line.removeprefix(b"seen "), Seen)
            elif line != b"held":
                self._replies.append(line)
            elif self.seen.status is None:
                self.is_held = True
            else:
                self._hub.on_ending(self)
                self.send(PythonAgent.release, False)

    def send(
        self, request: Callable[Concatenate[Any, P], object], *args: P.args, **keywords: P.kwargs
    ) -> None:
        with contextlib.suppress(OSError):  # its end shows as the end of its replies
            self._connection.sendall(json.dumps([request.__name__, args, keywords]).encode() + b"\n")

    def answer(self, deadline: float, request: Callable[..., R]) -> R:
        """To the request that was sent last. Raises Gone, or Halted."""
        while not self._replies:
            if self.is_gone:
                raise Gone
            if time.monotonic() > deadline:
                raise Halted(Stop.TIME)
            self._hub.wait(WATCH_S)
            self._hub.on_wait()
        reply = _decoded(self._replies.popleft(), Reply)
        self.seen = reply.seen if self.seen.status is None else self.seen
        if reply.error:
            raise Halted(Stop.FAILURE, failure_from(reply.error, "ortdiff's agent"))
        value: R = msgspec.convert(reply.value, _hints(request)["return"])
        return value

    def call(
        self, deadline: float, request: Callable[Concatenate[Any, P], R], *args: P.args, **keywords: P.kwargs
    ) -> R:
        self.send(request, *args, **keywords)
        return self.answer(deadline, request)

    def resume(self, steps: int = -1, milliseconds: int = -1, cleans_up: bool = False) -> None:
        self.is_held = False
        self.send(Agent.resume, steps, milliseconds, cleans_up)


def _decoded(line: bytes, kind: type[R]) -> R:
    """The probe passes on paths and ORT's messages as the bytes that they are."""
    return msgspec.convert(json.loads(line.decode(errors="replace")), kind)


class Hub:
    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.port, self.token = self._listener.getsockname()[1], secrets.token_hex(16)
        self.peers: list[Peer] = []  # in the order in which they came, less those that went without using ORT
        self.first: Peer | None = None
        self.statuses: dict[int, int] = {}  # by pid, as the probe has told them
        self.on_wait: Callable[[], None] = lambda: None  # it may raise Halted
        self.on_ending: Callable[[Peer], None] = lambda peer: None  # it rests, just before its exit
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    @property
    def live(self) -> list[Peer]:
        return [peer for peer in self.peers if not peer.is_gone]

    @property
    def iterations(self) -> int:
        return sum(peer.iterations for peer in self.peers)

    def wait(self, timeout_s: float) -> None:
        """Waits for a new agent, a line or the end of one, and takes in all that has come."""
        while events := self._selector.select(timeout_s):
            timeout_s = 0
            for key, _ in events:
                if key.data is None:
                    self._accept()
                    continue
                key.data.receive()
                if key.data.is_gone:
                    self._close(key)
                    self._note_gone(key.data)

    def _accept(self) -> None:
        with contextlib.suppress(ConnectionError):
            connection, _ = self._listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._selector.register(connection, selectors.EVENT_READ, Peer(self, connection))

    def greet(self, peer: Peer, line: bytes) -> int:
        """Returns the pid of an agent that is here to stay, and otherwise -1."""
        token, *numbers = line.split() or [b""]
        if not secrets.compare_digest(token, self.token.encode()):
            return -1
        pid, *ending = map(int, numbers)
        if not ending:
            self.peers.append(peer)
            self.first = self.first or peer
            return pid
        self.statuses[pid] = ending[0]
        for each in (each for each in self.peers if each.pid == pid and not each.is_python):
            each.seen.iterations = ending[1]
            if ending[2]:
                self.on_ending(each)
        return -1

    def _note_gone(self, peer: Peer) -> None:
        if peer in self.peers and not (
            peer.iterations or peer.seen.version or peer.seen.error or peer is self.first
        ):
            self.peers.remove(peer)
        peer.others_before = self.iterations - peer.iterations
        peer.has_exited = peer.pid > 0 and _is_exiting(peer.pid)

    def ask_all(
        self, deadline: float, request: Callable[Concatenate[Any, P], R], *args: P.args, **keywords: P.kwargs
    ) -> dict[Peer, R]:
        """They work on it at the same time. One that ends meanwhile is left out."""
        self.wait(0)
        asked, answers = [peer for peer in self.live if peer.seen.status is None], {}
        for peer in asked:
            peer.send(request, *args, **keywords)
        for peer in asked:
            with contextlib.suppress(Gone):
                answers[peer] = peer.answer(deadline, request)
        return answers

    def update(self, deadline: float) -> bool:
        """Brings each agent's count up to date. Returns whether any is inside a call of ORT."""
        return any(self.ask_all(deadline, Agent.is_in_a_call).values())

    def _close(self, key: selectors.SelectorKey) -> None:
        self._selector.unregister(key.fileobj)
        assert isinstance(key.fileobj, socket.socket)
        key.fileobj.close()

    def release(self, is_interrupted: bool) -> None:
        """Lets every process run free, and any that is yet to start."""
        for key in list(self._selector.get_map().values()):
            if key.data and key.data.is_python:  # which may yet need to hear of a Ctrl-C
                key.data.send(PythonAgent.release, is_interrupted)
            else:
                self._close(key)

    def close(self) -> None:
        for key in list(self._selector.get_map().values()):
            self._close(key)
        self._selector.close()


def _is_exiting(pid: int) -> bool:
    try:
        return bool(int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[6]) & _IS_EXITING)
    except OSError:
        return True
