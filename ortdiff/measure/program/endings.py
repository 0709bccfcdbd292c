"""The ways in which a child's run can end before the recorder stops it."""

import re

from ortdiff.agents.excerpts import beginning
from ortdiff.agents.protocol import EXHAUSTED, Error
from ortdiff.measure.source import Halted
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Stop
from ortdiff.model.signals import Sample, Signal
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.system.platforms import PLATFORM
from ortdiff.system.processes.supervisor import Child, describe_exit

WATCH_S = 0.05  # between looks at the limits; a process touches about 100 MB in this time
SCRIPT = "The script"
MAX_THREADS = 6000  # above any pool, and far enough below the machine's limit to spare the other cells
# Our own part of what faulthandler prints at a crash, and the JVM's echo of the options that we gave it.
_OUR_LINES = re.compile(
    r'^(  File ".*[/\\]ortdiff[/\\]agents[/\\].*|Extension modules: .*|Picked up JAVA_TOOL_OPTIONS: .*)\n?',
    re.MULTILINE,
)
_REJECTED = "RejectedInputs: "  # the exception that the scenario of a model target raises
_ARGPARSE = re.compile(r"^\S+: error: (.+)", re.MULTILINE)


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
    output = own_output(child)
    if subject == SCRIPT and status and not crashed:
        refusal, said = _ARGPARSE.search(output), output.strip().rpartition("\n")[2].strip().removesuffix(".")
        ending += f": {beginning(said, 400)}" if said else ""
        ending = f"refused its arguments: {refusal[1].strip()}; give them after --" if refusal else ending
    exhausted = next(
        (Stop(name) for name, words in EXHAUSTED.items() if re.search(words, output[-3000:])), None
    )
    failure = Failure(Verdict.CRASHED if crashed else Verdict.ERROR, f"{subject} {ending}.", output or None)
    return Halted((status and exhausted) or Stop.FAILURE, failure)


def failure_from(error: Error, subject: str = "The scenario") -> Failure:
    summary = error.summary.removesuffix(".")
    if error.is_unsupported:
        verdict, reason = Verdict.UNSUPPORTED, f"This build does not support {subject.lower()}: {summary}."
    elif summary.startswith(_REJECTED):
        return Failure(Verdict.ERROR, f"The model rejected its inputs; {summary.removeprefix(_REJECTED)}.")
    else:
        verdict, reason = Verdict.ERROR, f"{subject} raised {summary}."
    return Failure(verdict, reason, error.traceback or None, error.missing_attribute)
