"""Starts every child of ortdiff, and can stop them all at once."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ortdiff.agents.excerpts import ending
from ortdiff.system.platforms import PLATFORM

OUTPUT_TAIL_BYTES = 16 * 1024  # holds a traceback; a child that floods its output costs no more
_CLEANUP_S = 10  # a tree ends within milliseconds, unless the kernel is still freeing gigabytes

OnOutput = Callable[[bytes], None]


class Cancelled(BaseException):
    """Unwinds a thread whose children were stopped. Not an Exception, so that no cell records it."""


class Child:
    """A running command, with all that it starts."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        handles: Sequence[int],
        folder: Path | None,
        on_output: OnOutput | None,
    ) -> None:
        self.tree = PLATFORM.start(command, env, handles, folder)
        self._on_output = on_output
        self._process = self.tree.process
        self._tail = b""
        self._reader = threading.Thread(target=self._drain, daemon=True)
        self._reader.start()

    def _drain(self) -> None:
        assert self._process.stdout
        with self._process.stdout as stream:
            while chunk := stream.read(65536):
                # On Windows ORT logs in UTF-16, among lines that are not. Without NULs, both read alike.
                chunk = chunk.replace(b"\0", b"")
                self._tail = (self._tail + chunk)[-OUTPUT_TAIL_BYTES:]
                if self._on_output:
                    self._on_output(chunk)

    @property
    def output(self) -> str:
        text = self._tail.decode(errors="replace")
        return text if len(self._tail) < OUTPUT_TAIL_BYTES else ending(text, len(text) - 1)

    def kill(self) -> None:
        self.tree.kill()

    def wait(self, timeout_s: float = _CLEANUP_S) -> int | None:
        """The exit status; None if it is still running."""
        self._reader.join(timeout_s)  # wakes at once, where Popen.wait would poll
        if self._reader.is_alive():
            return self._process.poll() if timeout_s >= _CLEANUP_S else None
        return self._process.wait()


@dataclass(frozen=True)
class Finished:
    status: int | None  # None if it ran out of time
    output: str


class Supervisor:
    def __init__(self) -> None:
        self._children: set[Child] = set()
        self._lock = threading.Lock()
        self._cancelled = False

    @contextlib.contextmanager
    def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        handles: Sequence[int] = (),
        folder: Path | None = None,
        on_output: OnOutput | None = None,
    ) -> Iterator[Child]:
        with self._lock:
            self.check()
            child = Child(command, env, handles, folder, on_output)
            self._children.add(child)
        try:
            yield child
        finally:
            with self._lock:
                self._children.discard(child)
                child.kill()
            child.wait()
            self.check()  # a child that we killed must not pass for one that crashed

    def run(
        self, command: Sequence[str], env: Mapping[str, str], timeout_s: float, folder: Path | None = None
    ) -> Finished:
        with self.start(command, env, (), folder) as child:
            status = child.wait(timeout_s)
        return Finished(status, child.output)

    def check(self) -> None:
        if self._cancelled:
            raise Cancelled

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            for child in self._children:
                child.kill()


def describe_exit(status: int | None) -> str:
    if status is None:
        return "did not end in time"
    crash = PLATFORM.crash(status)
    return f"was killed by {crash}" if crash else f"exited with status {status}"
