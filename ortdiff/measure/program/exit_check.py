"""Runs a target to its end under LeakSanitizer."""

from collections.abc import Sequence

from ortdiff.agents.protocol import PythonAgent
from ortdiff.launch.workspace import Workspace
from ortdiff.measure.program.endings import unexpected_end
from ortdiff.measure.program.process import AgentProcess
from ortdiff.measure.program.sanitizer import SanitizerLog, lost_in, sanitizer_log
from ortdiff.measure.program.starter import Starter
from ortdiff.measure.source import Halted
from ortdiff.model.measurement import Loss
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
