"""Runs a target to its end under LeakSanitizer, and reads its log."""

import contextlib
import ctypes.util
import functools
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ortdiff.agents.protocol import PythonAgent
from ortdiff.errors import OrtdiffError
from ortdiff.measure.program.endings import unexpected_end
from ortdiff.measure.program.process import AgentProcess
from ortdiff.measure.program.starter import Starter
from ortdiff.measure.source import Halted
from ortdiff.results.measurement import Loss
from ortdiff.results.recording import Stop
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.supervisor import Child
from ortdiff.targets.launch.workspace import Workspace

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


def lost_by(
    starter: Starter, workspace: Workspace, words: Sequence[str], timeout_s: float
) -> tuple[int, int]:
    """The bytes and the blocks. Raises Halted."""

    def run() -> tuple[Child, int | None, str]:
        with starter.start(Launch(words, workspace.variables | log.variables, workspace.folder)) as start:
            status = start.child.wait(timeout_s)
        return start.child, status, log.take()

    with sanitizer_log() as log:
        child, status, text = run()
        if "ASan runtime does not come first" in text + child.output:  # it was built with a sanitizer
            del log.variables["LD_PRELOAD"]
            child, status, text = run()
    if status is None:
        reason = "The run under LeakSanitizer did not end in time; raise --timeout."
        raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason))
    if status != 0:
        raise unexpected_end(child)
    return lost_in(text)


def lost_in_python(process: AgentProcess, log: SanitizerLog, iterations: int) -> Loss:
    """Net of what Python and the imports have lost before the target starts. Raises Halted, or Gone."""

    def lost() -> tuple[int, int]:
        assert process.hub.first
        process.hub.first.call(process.deadline, PythonAgent.check_for_losses)
        return lost_in(log.take())

    process.set_up()
    before = lost()
    process.go_to(iterations)
    if process.program.target.takes_steps:
        process.tear_down()
    size, blocks = (max(0, b - a) for a, b in zip(before, lost(), strict=True))
    return Loss(process.position, size, blocks)
