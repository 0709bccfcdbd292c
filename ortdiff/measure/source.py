"""What the recorder needs of a source: a program that ortdiff starts, or a process that it watches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ortdiff.results.facts import Facts
from ortdiff.results.finding import Finding
from ortdiff.results.measurement import Checks, Device, IneffectiveSetting, Limits, Loss
from ortdiff.results.recording import Axis, Capability, Recording, Role, Stop
from ortdiff.results.signals import Meter, Sample
from ortdiff.results.verdict import Failure, Verdict
from ortdiff.verdict.rise import HORIZON_SHARE


class Halted(Exception):
    """The target cannot go on. Without a failure, a limit stopped it, and it can still be judged."""

    def __init__(self, stop: Stop, failure: Failure | None = None) -> None:
        self.stop = stop
        self.failure = failure


class Restarted(Exception):
    """From here on the target can be measured better, so its recording starts again."""

    def __init__(self, axis: Axis, capabilities: frozenset[Capability]) -> None:
        self.axis = axis
        self.capabilities = capabilities


@dataclass(frozen=True)
class RunPlan:
    """How one process is to be run, and when it ends."""

    role: Role
    deadline: float  # on the monotonic clock
    should_stop: Callable[[Recording], Stop | None]  # asked at each checkpoint
    earliest_end: int = 1  # in iterations, unless a limit comes first; checkpoints far before it are spared
    iterations: int | None = None
    duration_s: float | None = None
    rate_per_s: float | None = None
    compares_from: float | None = None  # from here on it need only show again, or rule out, a known leak
    limits: Limits | None = None  # in place of the cell's
    is_traced: bool = False  # by another tool, which must see each call of malloc
    as_in_production: bool = False  # no collection, no trim, and the user's own allocator


@dataclass(frozen=True)
class Checkpoint:
    position: float  # on the source's axis; greater than the one before
    sample: Sample  # a signal that could not be read is left out
    may_be_last: bool = True  # of a run of a fixed number of iterations


class Process(ABC):
    """One run of a target. Any method may raise Halted."""

    def set_up(self) -> Sample:
        """Gets the target ready for its first step. Returns the readings from before it did anything."""
        return {}

    @abstractmethod
    def advance(self, so_far: Recording, seconds_left: float) -> Checkpoint:
        """Lets the target run to its next checkpoint, and samples it there."""

    def pids(self) -> list[int]:
        """Of its whole process tree, whose GPU memory the recorder reads."""
        return []

    def wait_for_gpu(self) -> list[str]:
        """Waits until the GPUs that it uses are idle, if that can be known, and returns their UUIDs."""
        return []

    def should_stop(self, recording: Recording, rule: Callable[[Recording], Stop | None]) -> Stop | None:
        return rule(recording)

    def after_stop(self, recording: Recording) -> Recording:
        """Adds what can be learned once the recorder has stopped it, while it is still alive."""
        return recording

    def after_halt(self, recording: Recording) -> Recording:
        """Amends the recording of a run that could not go on."""
        return recording

    @property
    def facts(self) -> Facts:
        return Facts()

    @property
    def output(self) -> str:
        return ""


class Source(ABC):
    """Starts the processes of one cell. Only `start` must be written; the other methods have defaults."""

    axis = Axis.ITERATION
    capabilities: frozenset[Capability] = frozenset()
    meters: Sequence[Meter] = ()  # for the signals that are not built in
    horizon_share = HORIZON_SHARE
    may_end_at_any_time = False  # then no checkpoint can be spared

    def __init__(self, limits: Limits, device: Device = Device.HOST) -> None:
        self.limits = limits
        self.device = device
        self.model_paths: list[str] = []  # the files that the main run loaded, on this machine

    @abstractmethod
    def start(self, plan: RunPlan) -> AbstractContextManager[Process]:
        """The process, and all that it starts, ends with the block."""

    def record_main(self, record: Callable[[bool], Recording]) -> Recording:
        """A source may try again in another way. The argument of `record` gives that try a new time limit."""
        return record(False)

    def check_before(self) -> Checks:
        """With a failure among them, nothing is recorded."""
        return Checks(device=self.device)

    def check_after(self, checks: Checks, so_far: Finding) -> Checks:
        """Adds what the main run revealed. `so_far` tells whether a costly check is worth making."""
        return checks

    def ineffective_settings(self) -> tuple[IneffectiveSetting, ...]:
        """Of the latest main run."""
        return ()

    def lost_at_exit(self, iterations: int) -> Loss:
        """Runs the target under LeakSanitizer. Raises Halted."""
        raise Halted(Stop.FAILURE, Failure(Verdict.UNAVAILABLE, "This kind of target has no exit check."))
