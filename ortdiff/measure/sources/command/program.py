"""A running command, as it is watched while ortdiff waits for it: its output, its limits and its end."""

import re
import time
from collections.abc import Callable

from ortdiff.measure.sources.base import Halted
from ortdiff.measure.sources.command.output import OutputWatcher
from ortdiff.measure.sources.endings import WATCH_S, check_limits, unexpected_end
from ortdiff.model.measurement import Limits
from ortdiff.model.recording import Stop
from ortdiff.model.verdict import Failure, Verdict
from ortdiff.plan.target import Command
from ortdiff.system.processes.supervisor import Child
from ortdiff.system.sampler import mappings_of, sample_tree

_LIBRARY = re.compile(r"\.(so|dll|pyd|node)(\.[\d.]+)?$")


class Program:
    def __init__(
        self, child: Child, command: Command, lines: OutputWatcher, limits: Limits, deadline: float
    ) -> None:
        self.child, self.lines, self.limits, self.deadline = child, lines, limits, deadline
        self.counts_lines = bool(command.count)
        self.began = self._watched_at = time.monotonic()
        self.libraries: set[str] | None = None  # the paths of those that it loaded, if the platform can tell
        self.on_watch: Callable[[], None] = lambda: None
        self.is_server = bool(command.load)
        self._checkpoints = 0

    def pids(self) -> list[int]:
        return self.child.tree.pids(None)

    def watch(self) -> bool:
        """False once time is up. Raises Halted if it has ended, or met a limit."""
        if (status := self.child.wait(0)) is not None:
            raise Halted(Stop.ENDED) if status == 0 and not self.is_server else unexpected_end(self.child)
        self.on_watch()
        if (now := time.monotonic()) >= self._watched_at + WATCH_S:
            self._watched_at = now
            check_limits(sample_tree(self.pids()), self.limits)
        return now < self.deadline

    def note_libraries(self, anew: bool = False) -> bool:
        """Call it at each checkpoint. Listing mappings is slow, so it only does at each power of two."""
        self._checkpoints = 1 if anew else self._checkpoints + 1
        if (is_due := self._checkpoints.bit_count() == 1) and (mapped := mappings_of(self.pids())):
            self.libraries = (self.libraries or set()) | set(filter(_LIBRARY.search, mapped))
        return is_due

    def failure_to_count(self) -> Failure | None:
        """Ask once time is up."""
        lines = self.lines
        if not self.counts_lines or self.is_server or not lines.is_stalled(self.deadline - self.began):
            return None
        last = f"after iteration {lines.count:,}" if lines.count else "at all"
        reason = f"No line matched --count {last}; the program hangs, or does not flush its output."
        return Failure(Verdict.TIMEOUT, reason, self.child.output or None)
