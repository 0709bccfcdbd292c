"""Lines to and from a child, on pipes of their own: ORT prints to stdout, and so do scenarios."""

import contextlib
import os
import queue
import threading

from ortdiff.system.platforms import PLATFORM


class Channel:
    def __init__(self) -> None:
        (their_input, self._output), (our_input, their_output) = os.pipe(), os.pipe()
        self._theirs = [their_input, their_output]
        self.handles = [PLATFORM.inheritable(descriptor) for descriptor in self._theirs]
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # A thread, because Windows cannot wait for a pipe with a time limit.
        threading.Thread(target=self._read, args=(our_input,), daemon=True).start()

    def _read(self, descriptor: int) -> None:
        with contextlib.suppress(OSError), open(descriptor, "rb") as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put(b"")

    def hand_over(self) -> None:
        """Call this once the child has its ends, so that its death is the end of the lines."""
        while self._theirs:
            os.close(self._theirs.pop())

    def send(self, line: bytes) -> None:
        with contextlib.suppress(OSError):  # a child that has died shows as the end of its replies
            while line:
                line = line[os.write(self._output, line) :]

    def receive(self, timeout_s: float) -> bytes | None:
        """None if no line came in time, and empty if none ever will."""
        try:
            line = self._lines.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if line.endswith(b"\n"):
            return line
        self._lines.put(b"")
        return b""

    def close(self) -> None:
        self.hand_over()
        if self._output >= 0:
            os.close(self._output)
        self._output = -1
