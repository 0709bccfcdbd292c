"""Follows a command's output for the lines that mark iterations, readiness and a fallback."""

import re
import time

_LONGEST_LINE = 4096
_FELL_BACK = re.compile(
    r"Falling back to \[|Failed to create \w+ExecutionProvider|is not in available provider"
)


class OutputWatcher:
    def __init__(self, count: str | None, ready: str | None) -> None:
        self._count, self._ready = (re.compile(text) if text else None for text in (count, ready))
        self._partial = b""
        self._counted_at = float("-inf")
        self.count = self.crashes = 0  # the latter as faulthandler reports them
        self.awaits_ready_line = bool(ready)
        self.is_ready = self.fell_back = False

    def feed(self, chunk: bytes) -> None:
        *lines, rest = re.split(rb"\r\n?|\n", self._partial + chunk)
        self._partial = rest[-_LONGEST_LINE:]
        for line in (raw[:_LONGEST_LINE].decode(errors="replace") for raw in lines):
            self.is_ready |= bool(self._ready and self._ready.search(line))
            self.crashes += line.startswith("Fatal Python error: ")
            self.fell_back |= bool(_FELL_BACK.search(line))
            if found := self._count and self._count.search(line):
                # A number in the first group is the count so far. Otherwise the line is one more.
                number = (found[1] or "").replace(",", "") if found.re.groups else ""
                self.count = max(self.count, int(number)) if number.isdecimal() else self.count + 1
                self._counted_at = time.monotonic()

    def is_stalled(self, run_s: float) -> bool:
        return time.monotonic() - self._counted_at > run_s / 3
