"""The ways in which a child's run can end before the recorder stops it."""

import re

from ortdiff.measure.sources.base import Halted
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Stop
from ortdiff.model.signals import Sample, Signal
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.system.platforms import PLATFORM
from ortdiff.system.processes.supervisor import Child, describe_exit

WATCH_S = 0.05  # between looks at the limits; a process touches about 100 MB in this time
MAX_THREADS = 6000  # above any pool, and far enough below the machine's limit to spare the other cells
# Our own part of what faulthandler prints at a crash, and the JVM's echo of the options that we gave it.
_OUR_LINES = re.compile(
    r'^(  File ".*[/\\]ortdiff[/\\]agents[/\\].*|Extension modules: .*|Picked up JAVA_TOOL_OPTIONS: .*)\n?',
    re.MULTILINE,
)


def own_output(child: Child) -> str:
    return _OUR_LINES.sub("", child.output)


def check_limits(sample: Sample, limits: Limits) -> None:
    if sample.get(Signal.RSS, 0) > limits.max_memory_bytes:
        raise Halted(Stop.MEMORY)
    if sample.get(Signal.THREADS, 0) > MAX_THREADS:
        raise Halted(Stop.THREADS)


def unexpected_end(child: Child, subject: str = "The process") -> Halted:
    status = child.wait()
    # On Windows abort() is only an exit status of 3.
    crashed = status and (PLATFORM.crash(status) or "Fatal Python error" in child.output)
    ending = "closed its channel to ortdiff" if status is None else describe_exit(status)
    output = own_output(child) or None
    return Halted(
        Stop.FAILURE, Failure(Verdict.CRASHED if crashed else Verdict.ERROR, f"{subject} {ending}.", output)
    )
