"""The agent's connection to the hub. It takes the socket's C module, which gevent does not patch."""

from __future__ import annotations

import _socket
import contextlib
import os
from _thread import RLock
from typing import Iterator

_NO_SIGNAL = getattr(_socket, "MSG_NOSIGNAL", 0)


class Channel:
    def __init__(self, port: int, token: str) -> None:
        self._socket, self._lock = _socket.socket(), RLock()
        self._socket.setblocking(True)
        self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self._name = None
        with contextlib.suppress(OSError):  # it then has no lines
            self._socket.connect(("127.0.0.1", port))
            self._name = self._socket.getsockname()
        self.send(f"{token} {os.getpid()}")

    def _is_ours(self) -> bool:
        """The program may close every descriptor, and then open a file of its own under our number."""
        return bool(self._socket.getsockname() == self._name)

    def lines(self) -> Iterator[bytes]:
        rest = b""
        with contextlib.suppress(OSError):
            while self._is_ours() and (chunk := self._socket.recv(4096)):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines

    def send(self, line: str) -> bool:
        with self._lock, contextlib.suppress(OSError):
            if self._is_ours():
                self._socket.sendall(line.encode() + b"\n", _NO_SIGNAL)
                return True
        return False

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self._is_ours():
                self._socket.close()
        self._socket.detach()
