"""ortdiff's end of the protocol: sends requests to one worker, and watches its limits while it answers."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from ortdiff.agents.protocol import Agent, Error, Seen
from ortdiff.measure.sources.base import Halted
from ortdiff.measure.sources.endings import WATCH_S, check_limits, unexpected_end
from ortdiff.measure.sources.messages import decode_reply, encode_request, value_of
from ortdiff.measure.starter import Starter
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Stop
from ortdiff.model.signals import Sample, Signal
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.target import Kind, Target
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.channel import Channel
from ortdiff.system.processes.launch import worker_command
from ortdiff.system.processes.supervisor import Child
from ortdiff.system.sampler import sample_tree

_REJECTED = "RejectedInputs: "  # the exception that the scenario of a model target raises

P = ParamSpec("P")
R = TypeVar("R")


class Connection:
    def __init__(self, child: Child, channel: Channel, limits: Limits) -> None:
        self.child = child
        self.seen = Seen()  # as of the latest reply
        self.is_resting = self.has_ended = False  # the latter, of a script
        self._channel = channel
        self._limits = limits
        self._pid: int | None = None
        self.on_wait: Callable[[float], None] = lambda seconds: None  # it may raise Halted

    def call(
        self,
        deadline: float,
        request: Callable[Concatenate[Agent, P], R],
        *args: P.args,
        **keywords: P.kwargs,
    ) -> R:
        """`request` is a method of `Agent`, and `deadline` is on the monotonic clock. Raises Halted."""
        if self._limits.stall_s:
            deadline = min(deadline, time.monotonic() + self._limits.stall_s)
        self._channel.send(encode_request(request, args, keywords))
        self.is_resting = False
        reply = decode_reply(self._read_line(deadline))
        self._pid, self.seen, self.is_resting = reply.pid, reply.seen, True
        self.has_ended |= reply.script_ended or bool(reply.error)
        if reply.error:
            raise Halted(Stop(reply.error.exhausted or Stop.FAILURE), failure_from(reply.error))
        if reply.script_ended:
            raise Halted(Stop.ENDED)
        return value_of(reply, request)

    def sample(self, own_signals: Sample) -> Sample:
        """The worker rests after a reply, so its own signals and ours describe the same moment."""
        sample = sample_tree(self.pids(), [self._pid])
        if not sample[Signal.RSS]:
            raise unexpected_end(self.child)
        return sample | own_signals

    @property
    def pid(self) -> int | None:
        """The interpreter's own, once it has replied."""
        return self._pid

    def pids(self) -> list[int]:
        return self.child.tree.pids(self._pid)

    def _read_line(self, deadline: float) -> bytes:
        began = time.monotonic()
        while (line := self._channel.receive(WATCH_S)) is None:
            check_limits(sample_tree(self.pids(), [self._pid]), self._limits)
            self.on_wait(time.monotonic() - began)
            if time.monotonic() > deadline:
                raise Halted(Stop.TIME)
        if not line:
            raise unexpected_end(self.child)
        return line


def failure_from(error: Error) -> Failure:
    summary = error.summary.removesuffix(".")
    if error.is_unsupported:
        verdict, reason = Verdict.UNSUPPORTED, f"This build does not support the scenario: {summary}."
    elif summary.startswith(_REJECTED):
        return Failure(Verdict.ERROR, f"The model rejected its inputs; {summary.removeprefix(_REJECTED)}.")
    else:
        verdict, reason = Verdict.ERROR, f"The scenario raised {summary}."
    return Failure(verdict, reason, error.traceback, error.missing_attribute)


@contextlib.contextmanager
def connect(
    starter: Starter, python: Path, env: Mapping[str, str], target: Target, limits: Limits
) -> Iterator[Connection]:
    """Starts a worker, which ends with the block."""
    with contextlib.closing(Channel()) as channel:
        command = worker_command(python, "serve", *map(str, channel.handles), target.kind)
        folder = Path(target.folder) if target.folder else None
        with starter.start(Launch(command, env, folder, channel.handles)) as start:
            channel.hand_over()
            connection, start.release = Connection(start.child, channel, limits), lambda _: channel.close()
            try:
                yield connection
            finally:
                start.may_finish = connection.is_resting
                is_between_steps = connection.has_ended or target.kind is not Kind.SCRIPT
                start.is_ending = connection.is_resting and is_between_steps
