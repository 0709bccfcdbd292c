"""Runs a command to its end under LeakSanitizer."""

from collections.abc import Sequence

from ortdiff.measure.sources.base import Halted
from ortdiff.measure.sources.command.workspace import Workspace
from ortdiff.measure.sources.endings import unexpected_end
from ortdiff.measure.sources.sanitizer import lost_in, sanitizer_log
from ortdiff.measure.starter import Starter
from ortdiff.model.recording import Stop
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.supervisor import Child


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
