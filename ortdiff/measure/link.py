"""The parent's end of one worker: sends it commands, and watches its limits while it obeys."""

import contextlib
import json
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ortdiff.measure.sampler import sample_tree
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.target import Target
from ortdiff.results.model import Limits
from ortdiff.results.trace import Sample, Signal, Stop
from ortdiff.system.platforms import PLATFORM
from ortdiff.system.processes.channel import Channel
from ortdiff.system.processes.launch import worker_command
from ortdiff.system.processes.supervisor import Child, Supervisor, describe_exit

WATCH_S = 0.05  # a process touches about 100 MB in this time
MAX_THREADS = 6000  # above any pool, and far enough below the machine's limit to spare the other cells
# Of what faulthandler prints at a crash.
_OUR_LINES = re.compile(r'^(  File ".*[/\\]ortdiff[/\\]agents[/\\].*|Extension modules: .*)\n?', re.MULTILINE)
_REJECTED = "RejectedInputs: "  # by the scenario of a model target

Reply = dict[str, Any]


class Halted(Exception):
    """The worker cannot go on. Without a failure, a limit stopped it and its trace can still be judged."""

    def __init__(self, stop: Stop, failure: Failure | None = None) -> None:
        self.stop = stop
        self.failure = failure


class Link:
    def __init__(self, child: Child, channel: Channel, limits: Limits) -> None:
        self.child = child
        self.facts: dict[str, Any] = {}  # the latest that the worker's session hook reported
        self._channel = channel
        self._limits = limits
        self._pid: int | None = None

    def call(self, command: str, deadline: float, **arguments: object) -> Reply:
        """Raises Halted. `deadline` is on the monotonic clock."""
        if self._limits.stall_s:
            deadline = min(deadline, time.monotonic() + self._limits.stall_s)
        self._channel.send(json.dumps([command, arguments]).encode() + b"\n")
        reply: Reply = json.loads(self._read_line(deadline))
        self._pid = reply["pid"]
        self.facts = reply.get("facts", self.facts)
        if failure := reply.get("failure"):
            raise raised(failure)
        if "ended" in reply:
            raise Halted(Stop.ENDED)
        return reply

    def sample(self, reply: Reply) -> Sample:
        """The worker is idle after a reply, so its own signals and ours describe the same moment."""
        sample = sample_tree(self.pids(), self._pid)
        if not sample[Signal.RSS]:
            raise ending_of(self.child)
        return {**sample, **reply["signals"]}

    def pids(self) -> list[int]:
        return self.child.tree.pids(self._pid)

    def _read_line(self, deadline: float) -> bytes:
        while (line := self._channel.receive(WATCH_S)) is None:
            check_limits(sample_tree(self.pids(), self._pid), self._limits)
            if time.monotonic() > deadline:
                raise Halted(Stop.TIME)
        if not line:
            raise ending_of(self.child)
        return line


def check_limits(sample: Sample, limits: Limits) -> None:
    if sample[Signal.RSS] > limits.max_memory_bytes:
        raise Halted(Stop.MEMORY)
    if sample.get(Signal.THREADS, 0) > MAX_THREADS:
        raise Halted(Stop.THREADS)


def ending_of(child: Child, may_end: bool = False) -> Halted:
    status = child.wait()
    if may_end and status == 0:
        return Halted(Stop.ENDED)
    # On Windows abort() is only an exit status of 3.
    crashed = status and (PLATFORM.crash(status) or "Fatal Python error" in child.output)
    ending = "closed its channel to ortdiff" if status is None else describe_exit(status)
    output = _OUR_LINES.sub("", child.output) or None
    return Halted(
        Stop.FAILURE, Failure(Verdict.CRASHED if crashed else Verdict.ERROR, f"The process {ending}.", output)
    )


def raised(failure: dict[str, Any]) -> Halted:
    summary = failure["summary"].removesuffix(".")
    if failure["unsupported"]:
        verdict, reason = Verdict.UNSUPPORTED, f"This build does not support the scenario: {summary}."
    elif summary.startswith(_REJECTED):
        verdict, reason = Verdict.ERROR, f"The model rejected its inputs; {summary.removeprefix(_REJECTED)}."
    else:
        verdict, reason = Verdict.ERROR, f"The scenario raised {summary}."
    stop = Stop(failure["exhausted"] or Stop.FAILURE)
    return Halted(stop, Failure(verdict, reason, failure["traceback"], failure["missing_attribute"]))


@contextlib.contextmanager
def start_worker(
    supervisor: Supervisor, python: Path, env: Mapping[str, str], target: Target, limits: Limits
) -> Iterator[Link]:
    with contextlib.closing(Channel()) as channel:
        command = worker_command(python, "serve", *map(str, channel.handles), target.kind)
        with supervisor.start(
            command, env, channel.handles, Path(target.folder) if target.folder else None
        ) as child:
            channel.hand_over()
            yield Link(child, channel, limits)
