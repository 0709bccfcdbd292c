"""What was seen of a process while it ran, other than its samples."""

from enum import StrEnum

from msgspec import Struct

from ortdiff.results.ledger import Ledger
from ortdiff.results.verdict import Failure


class Container(Struct, frozen=True, kw_only=True):
    """A Python container that gained entries in the second half of a run."""

    name: str | None = None  # the user's own variable or attribute
    package: str | None = None  # whose own state it is
    entries: int
    added: int
    window: tuple[float, float]  # in which they were added
    cap: int | None = None  # a deque's maxlen, the maxsize of a queue or a cache, or what its code checks
    bytes_per_entry: float | None = None  # of heap, that its newest entries alone keep alive
    small_bytes_per_entry: float | None = None  # the part of that in small blocks
    holds_numbers: bool = False  # as a list of readings or timings does
    holds_native: bool = False  # its entries also have native memory, whose size cannot be read
    holds_outputs: bool = False  # that lie in the arena, and may keep more of it than their size

    @property
    def entry_rate(self) -> float:
        return self.added / (self.window[1] - self.window[0])

    @property
    def byte_rate(self) -> float:
        return (self.bytes_per_entry or 0) * self.entry_rate

    @property
    def bytes_when_full(self) -> float:
        return (self.cap or 0) * (self.bytes_per_entry or 0)


class Phase(Struct, frozen=True, kw_only=True):
    """A stretch of a program's iterations, none of whose call sites it uses before or after."""

    first: int
    last: int
    lines: tuple[int, ...]  # of the stack of its first site, the outermost first; outside Python, a hash
    generation: int = 0  # among phases that differ only in their session
    calls_per_turn: int = 1  # of ORT, each time round its loop


class Repeated(Struct, frozen=True, kw_only=True):
    """Only in older result files: a statement that was run again and again, for more evidence."""

    line: int
    column: int
    passes: int
    iterations_as_written: int


class ScriptFacts(Struct, frozen=True, kw_only=True):
    name: str  # of its main file; empty outside Python
    phases: tuple[Phase, ...] = ()
    repeated: tuple[Repeated, ...] = ()
    is_finite: bool = False  # its main run ended by itself, though this cross-check may not have
    has_workers: bool = False  # other processes than its first one ticked
    stopped_at: int | None = None  # the line, if ortdiff ended it
    lacks_input: bool = False  # that line asked for input, and there was none left
    has_more: bool = False  # after that line, which might have called ORT
    presses: int = 0  # of Enter; only in older result files
    # Of heap, for a script that made one run:
    session_bytes: int | None = None
    arena_bytes: int | None = None
    output_bytes: int | None = None


class Unprobed(StrEnum):
    """Why a command was measured from outside."""

    TURNED_OFF = "turned_off"
    PLATFORM = "platform"
    NO_COMPILER = "no_compiler"
    BUILD_FAILED = "build_failed"
    NO_RUN_SEEN = "no_run_seen"  # as with a static ORT
    FEW_RUNS = "few_runs"  # most of its time went to other work
    FAILED_WITH_IT = "failed_with_it"


class Facts(Struct, frozen=True, kw_only=True):
    """What was seen of a process, other than its samples."""

    sessions: int | None = None  # how many it created, if the source can watch them
    heap_at_first_session: int | None = None
    arena_used: bool = False
    pattern_used: bool = False
    shape_sets: int | None = None  # how many sets of input shapes there can be, if ortdiff makes the inputs
    input_shapes: tuple[str, ...] = ()  # and what they were, such as "ids [1, 8..256]"
    ledger: Ledger | None = None
    containers: tuple[Container, ...] = ()
    kept_across_phases: str | None = None  # a container that gained entries in each
    caught_error: Failure | None = None  # what ORT kept raising, in a script that caught it and did no work
    announced_fallback: bool = False  # its output says that ORT fell back to another provider
    was_idle: bool = False
    gpu_fault: str | None = None  # what NVML said, where a reading is missing
    runs: int | None = None  # that succeeded, if they can be counted
    failed_runs: int = 0
    thread_error: Failure | None = None  # the first exception that ended a thread
    crashes: int = 0  # of processes that it outlived
    served_no_run: bool = False  # a server that had loaded ORT, under load
    has_stalled: bool = False  # it stopped calling ORT, and did not end
    missed_python: bool = False  # a Python had loaded ORT, and the agent could not get into it
    unread_iterations: int = 0  # of processes that ended before they had been read twice
    script: ScriptFacts | None = None
    # Of a command. With an agent in it:
    ort_version: str | None = None  # as the loaded library gives it
    providers: tuple[str, ...] = ()  # that its sessions were given
    runtime: str | None = None  # python, javascript, java, go or dotnet; None without a garbage collector
    counts_runs: bool = False  # the agent counted the iterations, and no output marked them
    counts_requests: bool = False  # of a server, and not its Runs
    # And without one:
    unprobed: Unprobed | None = None
