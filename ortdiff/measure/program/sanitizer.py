"""LeakSanitizer: how to preload it, and how to read what it found unreachable."""

import contextlib
import ctypes.util
import functools
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ortdiff.errors import OrtdiffError
from ortdiff.measure.source import Halted
from ortdiff.model.recording import Stop
from ortdiff.model.verdict import Failure, Verdict

_SUMMARY = re.compile(r"SUMMARY: \w+Sanitizer: (\d+) byte\(s\) leaked in (\d+) allocation")
_DID_CHECK = "Processing thread"


@functools.cache
def find_sanitizer() -> str:
    found = ctypes.util.find_library("lsan") if sys.platform == "linux" else None
    if found is None:
        cure = "install it, as by 'apt install liblsan0' or 'dnf install liblsan'"
        raise OrtdiffError(f"--exit-check needs LeakSanitizer, on Linux; {cure}")
    return found


class SanitizerLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = f"log_path='{folder}/log':exitcode=0:log_threads=1"
        self.variables = {"LSAN_OPTIONS": options, "ASAN_OPTIONS": options, "LD_PRELOAD": find_sanitizer()}

    def take(self) -> str:
        """What was logged since the last call."""
        texts = []
        for path in self._folder.iterdir():
            texts.append(path.read_text(errors="replace"))
            path.write_bytes(b"")
        return "\n".join(texts)


@contextlib.contextmanager
def sanitizer_log() -> Iterator[SanitizerLog]:
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as name:
        yield SanitizerLog(Path(name))


def lost_in(text: str) -> tuple[int, int]:
    """The bytes and the blocks that a log says were lost. Raises Halted."""
    if _DID_CHECK not in text:  # silence must not pass for no loss
        causes = "the program is static, ends by _exit, or may not use ptrace"
        raise Halted(
            Stop.FAILURE, Failure(Verdict.ERROR, f"LeakSanitizer made no check: {causes}.", text or None)
        )
    found = _SUMMARY.findall(text)
    return sum(int(size) for size, _ in found), sum(int(blocks) for _, blocks in found)
