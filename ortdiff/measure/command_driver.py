"""Runs a command, or a server under rounds of load, and samples it from outside."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ortdiff.locks import held
from ortdiff.measure.course import KEPT_OUTPUT_CHARS, Course, append
from ortdiff.measure.gpu_watch import GpuWatch
from ortdiff.measure.lines import Lines
from ortdiff.measure.link import WATCH_S, Halted, check_limits, ending_of
from ortdiff.measure.sampler import activity_of, mappings_of, sample_tree
from ortdiff.measure.servers import is_ready
from ortdiff.measure.workspace import Workspace, free_port
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.cells import CellSpec
from ortdiff.plan.target import Command
from ortdiff.results.model import Device
from ortdiff.results.trace import Axis, Role, Sample, Signal, Stop, Trace
from ortdiff.settings import ALLOCATORS
from ortdiff.system.processes.supervisor import Child, Supervisor
from ortdiff.verdict.cross_checks.gpu import is_filling_up

_POLL_S = 0.01
_START_UP_S = 0.5  # stands in for the first step, where nothing marks it
_SAMPLE_SHARE = 1 / 150  # of the time so far
_LONGEST_GAP_S = 5.0
_TEARDOWN_S = 0.2  # before a program's end, its memory says nothing of its loop
_LIBRARY = re.compile(r"\.(so|dll|pyd|node)(\.[\d.]+)?$")


@dataclass
class CommandDriver:
    supervisor: Supervisor
    workspace: Workspace
    spec: CellSpec
    command: Command
    device: Device
    on_progress: Callable[[Role, int], None]
    pids: Callable[[], list[int]] = list  # of the tree that is running
    # From the latest trace:
    mapped: set[str] | None = None  # the libraries that it loaded, if the platform can tell
    fell_back: bool = False
    was_idle: bool = False

    @property
    def facts(self) -> dict[str, Any]:
        """As a worker would report them."""
        loaded = (name for name in ALLOCATORS for path in self.mapped or () if name in os.path.basename(path))
        return {"allocator": next(loaded, "glibc")} if self.mapped and sys.platform == "linux" else {}

    def record(self, course: Course) -> Trace:
        command, place, port = self.command, self.workspace, free_port()
        axis = Axis.ITERATION if command.count else Axis.ROUND if command.load else Axis.MILLISECOND
        trace = Trace(role=course.role, axis=axis, outside=True, marks={"imported": {Signal.RSS.value: 0}})
        ready = place.fill([command.ready], port=port)[0] if command.ready else None
        url = ready if ready and re.match("https?://", ready) else None
        lines = Lines(None if command.load else command.count, None if url else ready)
        with contextlib.ExitStack() as stack:
            if command.load and not command.mentions(
                "port"
            ):  # or the load would reach another build's server
                stack.enter_context(held("server.lock", self.supervisor.check))
            gpu = GpuWatch(self.device, course.role)
            words = place.fill(command.words, port=port)
            child = stack.enter_context(
                self.supervisor.start(words, place.variables, (), place.folder, lines.feed)
            )
            self.pids = lambda: child.tree.pids(None)
            moments = (
                self._rounds(child, lines, port, url, course)
                if command.load
                else self._moments(child, lines, course)
            )
            try:
                trace = replace(trace, stopped_by=self._loop(moments, gpu, trace, course))
                if command.load:
                    gpu.mark_idle(self.pids, trace, self.spec.limits.threshold_bytes)
            except Halted as halted:
                trace = _halted(trace, halted)
        self.fell_back = lines.fell_back
        return replace(trace, gpu_fault=gpu.fault, output=child.output[-KEPT_OUTPUT_CHARS:])

    def _loop(self, moments: Iterator[int], gpu: GpuWatch, trace: Trace, course: Course) -> Stop:
        began, activity = time.monotonic(), activity_of([])
        for at in moments:
            sample, seconds = self._sample() | gpu.sample(self.pids), time.monotonic() - began
            if not sample[Signal.RSS] or at <= trace.iterations:
                continue
            if trace.axis is not Axis.MILLISECOND:
                gap_s = seconds - (trace.seconds[-1] if trace.at else 0)
                sample[Signal.STEP_NS] = max(1, round(1e9 * gap_s / (at - trace.iterations)))
            append(trace, at, seconds, sample)
            if len(trace.at) & (len(trace.at) - 1) == 0:  # ever more rarely, since listing mappings is dear
                self._note_libraries()
                if trace.axis is Axis.MILLISECOND:
                    before, activity = activity, activity_of(self.pids())
                    self.was_idle = activity.is_idle_since(before)
            self.on_progress(course.role, 0 if trace.axis is Axis.MILLISECOND else at)
            check_limits(sample, self.spec.limits)
            if is_filling_up(trace, self.spec.limits.threshold_bytes):
                return Stop.GPU_MEMORY
            if course.iterations and trace.axis is not Axis.MILLISECOND and at >= course.iterations:
                return Stop.ITERATIONS
            if course.duration_s and seconds >= course.duration_s:
                return Stop.DURATION
            if stop := course.should_stop(trace):
                return stop
        return Stop.TIME

    def _sample(self) -> Sample:
        sample = sample_tree(self.pids(), None)
        del sample[Signal.RSS_CHILDREN]  # no process of it is more the program than another
        return sample

    def _moments(self, child: Child, lines: Lines, course: Course) -> Iterator[int]:
        """With a count, each is just after a line, when the count is known to be true."""
        began = due = watched = time.monotonic()
        due += 0 if self.command.count else _START_UP_S
        seen = lines.count
        while (now := time.monotonic()) < course.deadline:
            if child.wait(_POLL_S) is not None:
                raise ending_of(child, may_end=True)
            if now >= due and (lines.count != seen or not self.command.count):
                due = now + min((now - began) * _SAMPLE_SHARE, _LONGEST_GAP_S)
                yield lines.count if self.command.count else round(1000 * (now - began))
            elif now >= watched + WATCH_S:
                watched = now
                check_limits(self._sample(), self.spec.limits)
            seen = lines.count
        if self.command.count and lines.is_stalled(course.deadline - began):
            last = f"after iteration {lines.count:,}" if lines.count else "at all"
            reason = f"No line matched --count {last}; the program hangs, or does not flush its output."
            raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason, child.output or None))

    def _rounds(
        self, server: Child, lines: Lines, port: int, url: str | None, course: Course
    ) -> Iterator[int]:
        place, ready = self.workspace, self.command.ready
        while not (lines.is_ready if ready and not url else is_ready(self.pids(), url)):
            if not self._watch(server, server, course):
                reason = "The server was not ready when time ran out; check --ready, or raise --timeout."
                raise Halted(Stop.FAILURE, Failure(Verdict.TIMEOUT, reason, server.output or None))
        done = 0
        while True:
            counted, words = Lines(self.command.count, None), place.fill(self.command.load, port=port)
            with self.supervisor.start(words, place.variables, (), place.folder, counted.feed) as load:
                while load.wait(0) is None:
                    if not self._watch(load, server, course):
                        return
            if load.wait() != 0:
                self._watch(server, server, course)
                failure = ending_of(load).failure
                assert failure
                raise Halted(
                    Stop.FAILURE, replace(failure, reason=failure.reason.replace("process", "load command"))
                )
            done += counted.count if self.command.count else 1
            yield done

    def _watch(self, awaited: Child, server: Child, course: Course) -> bool:
        """Waits a moment. False once time is up."""
        awaited.wait(WATCH_S)
        if server.wait(0) is not None:
            raise ending_of(server)
        check_limits(self._sample(), self.spec.limits)
        return time.monotonic() < course.deadline

    def _note_libraries(self) -> None:
        if found := mappings_of(self.pids()):
            self.mapped = (self.mapped or set()) | set(filter(_LIBRARY.search, found))


def _halted(trace: Trace, halted: Halted) -> Trace:
    kept = len(trace.at)
    if halted.stop is Stop.ENDED and trace.axis is Axis.MILLISECOND and trace.at:
        kept = sum(seconds <= trace.seconds[-1] - _TEARDOWN_S for seconds in trace.seconds)
    elif halted.stop is Stop.ENDED:
        kept -= 1
    signals = {name: values[:kept] for name, values in trace.signals.items()}
    trace = replace(trace, at=trace.at[:kept], seconds=trace.seconds[:kept], signals=signals)
    return replace(trace, stopped_by=halted.stop, failure=halted.failure)
