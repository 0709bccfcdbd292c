"""Every start of the user's program goes through here, and so does its end."""

import contextlib
import dataclasses
import tempfile
import time
from collections.abc import Callable, Iterator

from ortdiff.measure.program.endings import WATCH_S
from ortdiff.results.measurement import Limits
from ortdiff.results.signals import Signal
from ortdiff.system.platforms.interface import GRACE_S, Launch
from ortdiff.system.processes.supervisor import Child, OnOutput, Supervisor
from ortdiff.system.sampler import sample_tree
from ortdiff.targets.target import Target

_LINGER_S = 2.0  # for the first start of a command to show that it ends by itself
_SLOWER = 3  # than its longest start so far, that a program may be and still get to its end
_MEMORY_MARGIN = 1.25  # over the limit, for cleaning up


@dataclasses.dataclass
class Start:
    """Whoever measures it says how it is to end."""

    child: Child
    variables: dict[str, str]  # that name its temporary folder
    release: Callable[[bool], None] = lambda is_interrupted: None  # lets it run free, if it is held
    may_finish: bool = False  # it was sound when the measuring ended, and could run to an end
    is_ending: bool = False  # it has only its teardown or its exit left


@dataclasses.dataclass
class Habits:
    """What the starts of one program have shown so far, in any cell."""

    lifetime_s: float | None = None  # of the longest that ended by itself
    may_end_soon: bool = True  # false once one has had to be stopped
    writes_files: bool | None = None  # in its folder; None until a cell has been judged


class Starter:
    def __init__(self, supervisor: Supervisor, target: Target, limits: Limits, habits: Habits) -> None:
        self.supervisor, self.count = supervisor, 0
        self._target, self._limits, self._habits = target, limits, habits

    @contextlib.contextmanager
    def start(self, launch: Launch, on_output: OnOutput | None = None) -> Iterator[Start]:
        with tempfile.TemporaryDirectory(prefix="ortdiff-", ignore_cleanup_errors=True) as folder:
            own, began = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), folder), time.monotonic()
            java = f'"-Djava.io.tmpdir={folder}" {launch.variables.get("JAVA_TOOL_OPTIONS", "")}'.strip()
            variables = {**launch.variables, **own, "JAVA_TOOL_OPTIONS": java}
            launch = dataclasses.replace(launch, variables=variables, stdin=self._target.stdin)
            with self.supervisor.launch(launch, on_output) as child:
                self.count += 1
                start = Start(child, own)
                try:
                    yield start
                finally:
                    self._end(start, began)

    def _end(self, start: Start, began: float) -> None:
        child, habits, most_bytes = start.child, self._habits, self._limits.max_memory_bytes
        if patience_s := self._patience_s(start):
            start.release(False)
            _wait(child, patience_s, most_bytes * (_MEMORY_MARGIN if start.is_ending else 1))
        if child.tree.status() is None:
            habits.may_end_soon = False
            child.tree.interrupt()
            start.release(True)
            if not _wait(child, GRACE_S, _MEMORY_MARGIN * max(most_bytes, _rss_of(child))):
                child.tree.kill()
        elif child.tree.status() == 0:
            habits.lifetime_s = max(habits.lifetime_s or 0, time.monotonic() - began)

    def _patience_s(self, start: Start) -> float:
        """A program that ends by itself gets to do so each time, or it would leave half of its output."""
        if start.is_ending:
            return max(GRACE_S, self._limits.stall_s or self._limits.timeout_s)
        if not start.may_finish:
            return 0
        if self._habits.lifetime_s:
            return GRACE_S + _SLOWER * self._habits.lifetime_s
        return _LINGER_S if self._habits.may_end_soon and self._target.command else 0


def _rss_of(child: Child) -> int:
    return sample_tree(child.tree.pids(None))[Signal.RSS]


def _wait(child: Child, seconds: float, most_bytes: float) -> bool:
    """Returns whether all of it has ended, within both limits."""
    deadline = time.monotonic() + seconds
    while not child.is_over(WATCH_S):
        if time.monotonic() > deadline or _rss_of(child) > most_bytes:
            return False
    return True
