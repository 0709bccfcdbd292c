"""The ways in which a child's run can end, and the lines of its output that mark its progress."""

import re
import time

from ortdiff.agents.excerpts import beginning
from ortdiff.agents.protocol import Error, exhausted_in
from ortdiff.measure.source import Halted
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Stop
from ortdiff.results.signals import Sample, Signal
from ortdiff.results.verdict import Failure, Verdict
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
_LONGEST_LINE = 4096
_FELL_BACK = re.compile(
    r"Falling back to \[|Failed to create \w+ExecutionProvider|is not in available provider"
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
    output = own_output(child)
    if subject == SCRIPT and status and not crashed:
        refusal, said = _ARGPARSE.search(output), output.strip().rpartition("\n")[2].strip().removesuffix(".")
        ending += f": {beginning(said, 400)}" if said else ""
        ending = f"refused its arguments: {refusal[1].strip()}; give them after --" if refusal else ending
    exhausted = exhausted_in(output[-3000:])
    failure = Failure(Verdict.CRASHED if crashed else Verdict.ERROR, f"{subject} {ending}.", output or None)
    return Halted(Stop(exhausted) if status and exhausted else Stop.FAILURE, failure)


def failure_from(error: Error, subject: str = "The scenario") -> Failure:
    summary = error.summary.removesuffix(".")
    if error.is_unsupported:
        verdict, reason = Verdict.UNSUPPORTED, f"This build does not support {subject.lower()}: {summary}."
    elif summary.startswith(_REJECTED):
        return Failure(Verdict.ERROR, f"The model rejected its inputs; {summary.removeprefix(_REJECTED)}.")
    else:
        verdict, reason = Verdict.ERROR, f"{subject} raised {summary}."
    return Failure(verdict, reason, error.traceback or None, error.missing_attribute)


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
