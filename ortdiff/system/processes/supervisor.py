"""Starts every child of ortdiff, and can stop them all at once."""

import contextlib
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ortdiff.agents.excerpts import ending
from ortdiff.system.platforms import PLATFORM
from ortdiff.system.platforms.interface import GRACE_S, Launch

OUTPUT_TAIL_BYTES = 16 * 1024  # holds a traceback; a child that floods its output costs no more
_CLEANUP_S = 10  # a tree ends within milliseconds, unless the kernel is still freeing gigabytes

OnOutput = Callable[[bytes], None]


class Cancelled(BaseException):
    """Unwinds a thread whose children were stopped. Not an Exception, so that no cell records it."""


class Child:
    """A running command, with all that it starts."""

    def __init__(self, launch: Launch, on_output: OnOutput | None) -> None:
        self.tree = PLATFORM.start(launch)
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

    def wait(self, timeout_s: float = _CLEANUP_S) -> int | None:
        """The command's exit status; None if it is still running."""
        self.is_over(timeout_s)
        return self.tree.status()

    def is_over(self, timeout_s: float) -> bool:
        """Whether all that the command started has ended too."""
        self._reader.join(timeout_s)  # wakes at once, where Popen.wait would poll
        if not self._reader.is_alive():
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout_s)
        return self._process.returncode is not None and not self._reader.is_alive()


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
    def launch(self, launch: Launch, on_output: OnOutput | None = None) -> Iterator[Child]:
        """What still runs at the end of the block is stopped as by Ctrl-C."""
        with self._lock:
            self.check()
            child = Child(launch, on_output)
            self._children.add(child)
        try:
            yield child
        finally:
            if child.tree.status() is None:
                child.tree.interrupt()
            child.is_over(GRACE_S + _CLEANUP_S)
            with self._lock:
                self._children.discard(child)
            self.check()  # a child that we stopped must not pass for one that crashed

    def run(
        self, command: Sequence[str], env: Mapping[str, str], timeout_s: float, folder: Path | None = None
    ) -> Finished:
        with self.launch(Launch(command, env, folder)) as child:
            status = child.wait(timeout_s)
        return Finished(status, child.output)

    def check(self) -> None:
        if self._cancelled:
            raise Cancelled

    def cancel(self) -> None:
        """Stops every child as Ctrl-C would. A second call kills them."""
        with self._lock:
            for child in self._children:
                (child.tree.kill if self._cancelled else child.tree.interrupt)()
            self._cancelled = True


def describe_exit(status: int | None) -> str:
    if status is None:
        return "did not end in time"
    crash = PLATFORM.crash(status)
    return f"was killed by {crash}" if crash else f"exited with status {status}"
