"""A running program, as it is watched while ortdiff waits for it: its output, its limits and its end."""

import re
import time
from collections.abc import Callable

from ortdiff.measure.program.endings import (
    SCRIPT,
    WATCH_S,
    OutputWatcher,
    check_limits,
    failure_from,
    unexpected_end,
)
from ortdiff.measure.program.hub import Hub
from ortdiff.measure.source import Halted
from ortdiff.results.measurement import Limits
from ortdiff.results.recording import Stop
from ortdiff.results.signals import Signal
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.system.processes.supervisor import Child
from ortdiff.system.sampler import mappings_of, sample_tree
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.target import Kind

_LIBRARY = re.compile(r"\.(so|dll|pyd|node)(\.[\d.]+)?$")


class Program:
    def __init__(
        self,
        child: Child,
        spec: CellSpec,
        hub: Hub | None,
        lines: OutputWatcher,
        limits: Limits,
        deadline: float,
    ) -> None:
        self.child, self.lines, self.limits, self.deadline = child, lines, limits, deadline
        self.target, self.provider = (target := spec.target), spec.provider.name
        self.counts_lines = bool(target.command and target.command.count)
        self.is_server = bool(target.command and target.command.load)
        self.began = self._watched_at = time.monotonic()
        self.libraries: set[str] | None = None  # the paths of those that it loaded, if the platform can tell
        self.missed_python = False  # a process loaded ORT's module, and has no agent
        self.peak_bytes = 0  # of RSS, since it was last set to 0
        self.on_watch: Callable[[], None] = lambda: None
        self._hub, self._checkpoints = hub, 0
        self._without_agent: set[int] = set()

    def pids(self) -> list[int]:
        return self.child.tree.pids(self._hub.first.pid if self._hub and self._hub.first else None)

    def watch(self) -> bool:
        """False once time is up. Raises Halted if it has ended, or met a limit."""
        status = self.child.wait(0)
        if self._hub:
            self._hub.wait(0)
        self._check_for_an_end(status)
        self.on_watch()
        self.check_limits()
        return time.monotonic() < self.deadline

    def _check_for_an_end(self, status: int | None) -> None:
        first, kind = self._hub and self._hub.first, self.target.kind
        subject = {Kind.SCRIPT: SCRIPT, Kind.COMMAND: "The process"}.get(kind, "The scenario")
        # In a command, another program may have started that Python, and may go on without it.
        if first and (status or kind is not Kind.COMMAND):
            if first.seen.prompt and not self.target.takes_steps:
                raise Halted(Stop.ENDED)
            if error := first.seen.error:
                raise Halted(Stop(error.exhausted or Stop.FAILURE), failure_from(error, subject))
        if status == 0 and not (self.is_server or self.target.takes_steps):
            raise Halted(Stop.ENDED)
        if status is not None or (first and first.is_gone and self.target.takes_steps):
            raise unexpected_end(self.child, SCRIPT if kind is Kind.SCRIPT else "The process")

    def check_limits(self) -> None:
        if (now := time.monotonic()) >= self._watched_at + WATCH_S:
            self._watched_at, sample = now, sample_tree(self.pids())
            self.peak_bytes = max(self.peak_bytes, sample[Signal.RSS])
            check_limits(sample, self.limits)

    def note_libraries(self, anew: bool = False) -> bool:
        """Call it at each checkpoint. Listing mappings is slow, so it only does at each power of two."""
        self._checkpoints = 1 if anew else self._checkpoints + 1
        if self._checkpoints.bit_count() != 1:
            return False
        known = self._hub.first.pid if self._hub and self._hub.first and not self.target.command else None
        mapped = {
            pid: set(filter(_LIBRARY.search, mappings_of([pid]))) for pid in self.pids() if pid != known
        }
        if any(mapped.values()):
            self.libraries = (self.libraries or set()).union(*mapped.values())
        if self._hub:  # a new process has a moment without its agent, so it takes two looks
            pythons = {
                pid for pid, paths in mapped.items() if any("onnxruntime_pybind11" in p for p in paths)
            }
            without_agent = pythons - {peer.pid for peer in self._hub.peers}
            self.missed_python |= bool(without_agent & self._without_agent)
            self._without_agent = without_agent
        return True

    def failure_to_count(self) -> Failure | None:
        """Ask once time is up."""
        lines = self.lines
        if not self.counts_lines or self.is_server or not lines.is_stalled(self.deadline - self.began):
            return None
        last = f"after iteration {lines.count:,}" if lines.count else "at all"
        reason = f"No line matched --count {last}; the program hangs, or does not flush its output."
        return Failure(Verdict.TIMEOUT, reason, self.child.output or None)
