"""The agent in a Python that a command started. It answers on a thread of its own, in each process."""

from __future__ import annotations

import _socket
import contextlib
import faulthandler
import json
import os
import signal
import sys
from _thread import get_ident, start_new_thread
from typing import Any, Iterator

from ..protocol import Activity, Allocations, Attached, Progress, Reply, TracedStack
from .calls import Calls
from .failures import describe_failure
from .gate import Gate
from .heap import disable_huge_pages
from .imports import after_import
from .inspector import Inspector
from .leaving import interrupt_endless_wait

assert sys.platform != "win32"


class AttachedAgent(Inspector, Attached):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self._config = config
        self._calls = Calls(self._on_call)
        self._settled_heap: int | None = None
        after_import("onnxruntime", self._on_import)
        self._connect(config["holds"])
        os.register_at_fork(after_in_child=self._on_fork)

    def _on_import(self, ort: Any) -> None:
        self._watch_sessions(ort, self._config["provider"], self._config["session"])
        if providers := self._config["providers"]:
            self._hook.forced_providers = [
                each if isinstance(each, str) else tuple(each) for each in providers
            ]
        self._calls.watch(self._hook, ort.InferenceSession)

    def _on_call(self, is_run: bool, session: Any) -> None:
        if self._after_step:
            self._after_step()
        self._gate.pass_through(is_run)

    def _on_fork(self) -> None:
        self._channel.close()
        self._calls.reset()
        self._connect(self._config["holds"])

    def _connect(self, holds: bool) -> None:
        self._main_thread, self._is_stopping = get_ident(), False
        self._channel = channel = _Channel(self._config["socket"])
        self._gate = Gate(lambda: channel.send(b"held\n"), holds)
        start_new_thread(self._serve, (channel,))

    def _serve(self, channel: _Channel) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the program's threads
        try:
            for line in channel.lines():
                self._answer(channel, *json.loads(line))
        finally:
            self._gate.resume()
        if self._is_stopping:
            interrupt_endless_wait(self._main_thread, lambda: self._gate.iterations)

    def _answer(self, channel: _Channel, name: str, args: list[Any], keywords: dict[str, Any]) -> None:
        try:
            value, error = getattr(self, name)(*args, **keywords), None
        except Exception as raised:
            value, error = None, describe_failure(raised)
        if name not in ("resume", "stopping"):
            self._calls.report_to(self.seen)
            reply = Reply(os.getpid(), self.seen, value, error, False)
            channel.send(json.dumps(reply, default=vars).encode() + b"\n")

    def resume(self, steps: int, milliseconds: int, tidy: bool) -> None:
        self._gate.resume(steps, milliseconds)

    def stopping(self) -> None:
        self._is_stopping = True

    def activity(self) -> Activity:
        return Activity(self._gate.iterations, self._calls.in_flight > 0)

    def checkpoint(self, collect: bool, trim: bool) -> Progress:
        self._gate.hold(lambda: self._calls.in_flight)
        signals = self.read_heap(collect=False, trim=trim and not collect)
        # Nothing is frozen in a command, so a collection is slow. An idle process needs none.
        if collect and signals.get("heap", -1) != self._settled_heap:
            signals = self.read_heap(collect=True, trim=trim)
            self._settled_heap = signals.get("heap")
        elif collect and trim:
            self._heap.trim()
        return Progress(self._gate.iterations, {**signals, "shapes": self._shapes.count()}, 0)

    def start_tracing(self, path: str) -> None:
        from .allocations import Tracing

        self._tracing = Tracing(path, self._gate.iterations)

    def traced_blocks(self) -> list[TracedStack]:
        return []

    def traced_allocations(self) -> Allocations:
        return self._tracing.stop(self._gate.iterations)


class _Channel:
    """The program may close every descriptor, and then open a file of its own under our number."""

    def __init__(self, name: str) -> None:
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        self._inode = os.fstat(self._socket.fileno()).st_ino
        self._socket.setblocking(True)
        with contextlib.suppress(OSError):  # it then has no lines
            self._socket.connect(f"\0{name}")

    def _is_ours(self) -> bool:
        return os.fstat(self._socket.fileno()).st_ino == self._inode

    def lines(self) -> Iterator[bytes]:
        rest = b""
        with contextlib.suppress(OSError):
            while self._is_ours() and (chunk := self._socket.recv(4096)):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines

    def send(self, line: bytes) -> None:
        with contextlib.suppress(OSError):
            if self._is_ours():
                self._socket.sendall(line, _socket.MSG_NOSIGNAL)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            if self._is_ours():
                self._socket.close()
        self._socket.detach()


def main(config_text: str) -> None:
    config = json.loads(config_text)
    if config["no_huge_pages"]:
        disable_huge_pages()
    with contextlib.suppress(Exception):  # as without a stderr
        faulthandler.enable()  # a worker's crash then shows in the output
    AttachedAgent(config)
