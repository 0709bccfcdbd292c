"""Standard output and error that can be closed at any time, as by `| head`, without ending a run."""

import errno
import io
import os
import sys
from typing import Any, TextIO

# The reader has left, the descriptor is not open for writing, or the terminal has hung up.
# Windows reports a closed pipe as EINVAL.
_NO_READER = (errno.EPIPE, errno.ECONNRESET, errno.EBADF, errno.EIO, errno.EINVAL)


class _Outlet(io.RawIOBase):
    """After one failure, whatever is written is dropped."""

    def __init__(self, stream: TextIO, is_essential: bool) -> None:
        self._stream = stream  # which would close its file if it were collected
        self._raw: Any = getattr(stream.buffer, "raw", stream.buffer)
        self._is_essential = is_essential
        self._has_failed = False

    def write(self, content: Any) -> int | None:
        try:
            if not self._has_failed:
                written: int | None = self._raw.write(content)
                return written
        except OSError as error:
            self._has_failed = True
            if self._is_essential and error.errno not in _NO_READER:  # a full disk loses a wanted report
                raise OSError(f"cannot write to standard output: {error.strerror}") from error
        return len(content)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()


def guard_streams() -> None:
    _fill_closed_descriptors()
    sys.stdout = _guarded(sys.stdout, is_essential=True)
    sys.stderr = _guarded(sys.stderr, is_essential=False)


def _fill_closed_descriptors() -> None:
    """Otherwise the next file or pipe would get the number 0, 1 or 2, and be taken for that stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _guarded(stream: TextIO | None, is_essential: bool) -> TextIO:
    if stream is None:
        return open(os.devnull, "w", encoding="utf-8", errors="backslashreplace")
    outlet = io.BufferedWriter(_Outlet(stream, is_essential))
    return io.TextIOWrapper(outlet, stream.encoding, "backslashreplace", line_buffering=True)
