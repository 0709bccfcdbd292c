"""What ortdiff and the agents inside the target say to each other. It needs only the stdlib of Python 3.8.

The agent in each process connects to the hub on loopback, and sends `TOKEN PID`. ortdiff then sends lines
of JSON, `[name, args, keywords]`, for the methods of `Agent`, and gets a `Reply` to each. Unasked, an agent
sends `held` when it has paused its process, and `seen` with its `Seen` when that fails or ends. The probe
tells how a process ended on a new connection, as a signal handler can: `TOKEN PID STATUS ITERATIONS
WAITS`. If it waits, it goes on once the hub has closed that connection.

Values are tuples, which JSON carries as arrays. The size of a dataclass's instances changes over the first
few dozen of them, and that would show in the heap that is being measured.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, Dict, List, NamedTuple, Protocol, Tuple, TypedDict, Union

Providers = List[Union[str, Tuple[str, Dict[str, str]]]]


SMALL_BLOCK_BYTES = 512  # the ledger tells apart the sizes up to this
TEST_RUNNER = "pytest"  # the name of any container that is the test runner's own
RUN, SESSION, OTHER = range(3)  # kinds of tick. Another call of ORT is one only in a loop that has neither.

# What a program says when it has run out of each.
_EXHAUSTED = {
    "descriptors": r"Too many open files|system error number 24\b",
    "threads": r"can't start new thread|pthread_create failed",
    "memory": r"MemoryError|bad_alloc|(Cannot|Failed to) allocate memory|out of memory|_ALLOC_FAILED",
}


def exhausted_in(text: str) -> str | None:
    return next((name for name, words in _EXHAUSTED.items() if re.search(words, text)), None)


class SessionConfig(TypedDict):
    """A column's settings, in ORT's own terms."""

    attributes: dict[str, Any]  # of SessionOptions
    optimization_level: str | None  # a member of GraphOptimizationLevel
    entries: dict[str, str]  # session config entries
    arena_strategy: str | None
    shrink_arenas: bool
    trim_after_step: bool
    replays: bool  # ORT's first answers stand in for its later ones


class Config(TypedDict):
    """For the agent in Python, as JSON in ORTDIFF_AGENT."""

    port: int
    token: str
    holds: bool  # at the first tick; a server is left to start
    counts_steps: bool  # a scenario ticks, and ORT's calls do not
    no_huge_pages: bool
    is_traced: bool
    provider: str
    providers: Providers  # to use in place of those that the program asks for, if there are any
    plugin: str | None  # the module that has the provider's library
    session: SessionConfig
    exact_gpu_arena: bool  # also for the one behind OrtValue.ortvalue_from_numpy, which is no session's
    profile_folder: str | None  # where the first sessions of each model are profiled
    rate_per_s: float | None


class Error(NamedTuple):
    """An exception in the target."""

    summary: str
    traceback: str
    is_unsupported: bool  # this release of ORT is too old for the target
    missing_attribute: str | None
    exhausted: str | None  # what ran out: memory, descriptors or threads


class Site(NamedTuple):
    """A place that ticks. Its iterations are its own process's."""

    lines: list[int]  # of Python's main file on the stack, the outermost first; or a hash of a native stack
    generation: int  # rises when a new session takes over from one that ran here for long
    kind: int
    first: int
    last: int
    calls: int
    births: list[int]  # the iterations that made the oldest and the newest session that it ran


class Frame(NamedTuple):
    """Of Python's main file."""

    line: int
    numbers: dict[str, int]  # its integer variables, and the file's global ones


@dataclass
class Seen:
    """What the agent has seen so far. There is one instance, which comes with every reply."""

    iterations: int = 0
    requests: int = 0  # over HTTP/1, that a server has read
    allocator: str | None = None
    version: str | None = None  # of the ORT that is loaded
    runtime: str | None = None  # python, javascript, java, go or dotnet; None without a garbage collector
    providers: list[str] = field(default_factory=list)
    provider_error: str | None = None  # why ORT refused the column's provider
    plugin_error: str | None = None  # why its plugin could not be loaded
    runs: int = 0
    failed_runs: int = 0
    thread_error: Error | None = None  # the first that ended a thread
    sessions: int = 0
    models: int = 0
    model_paths: list[str] = field(default_factory=list)
    heap_at_first_session: int | None = None
    arena_used: bool = False
    pattern_used: bool = False
    shape_sets: int | None = None
    input_shapes: list[str] = field(default_factory=list)  # of a model target, which may change them in place
    fell_back_to: list[str] = field(default_factory=list)  # the providers of a session without the wanted one
    overridden: list[str] = field(default_factory=list)  # the attributes of SessionOptions that ORT changed
    lacked_arena: bool = False
    sites: list[Site] = field(default_factory=list)
    main_file: str | None = None
    # Of heap, taken by the first session and by its first run; and of that run's outputs.
    first_bytes: list[int] = field(default_factory=list)
    error: Error | None = None  # that ended the main thread
    prompt: list[Frame] | None = None  # where it ended instead, for want of input
    status: int | None = None  # with which the process is about to exit
    caught_error: Error | None = None  # that the target catches again and again, doing no work


class Reply(NamedTuple):
    value: Any  # what the method returned
    error: Error | None
    seen: Seen


class Progress(NamedTuple):
    signals: dict[str, int]
    busy_s: float  # that the process ran since it was resumed; 0 if that is not known
    checkpoint_s: float  # that the agent took before it sent `held`


class AllocationSite(NamedTuple):
    library: str
    function: str
    python: str | None  # FILE:LINE
    code: str | None
    caller_file: str | None  # of the innermost code that is not the language's own library, numpy or ORT
    bytes: int
    blocks: int


class Allocations(NamedTuple):
    """What a stretch of steps allocated and did not free."""

    steps: int
    sites: list[AllocationSite]
    types: dict[str, int]  # how many more Python objects there are of each


class ContainerSize(NamedTuple):
    address: int
    entries: int
    cap: int | None  # a deque's maxlen, a maxsize, or what a text file holds back
    number_bytes: int | None  # of heap for each entry, in a list of plain numbers
    first_entries: int = 0  # a hash of their addresses, if the entries have an order


class ContainerName(NamedTuple):
    text: str
    variable_file: str  # of the code that has the outermost variable of that name
    class_file: str | None = None  # of a library's class that it is a part of; empty if others fill it
    is_namespace: bool = False  # it is a dict whose keys the program writes as attributes


class Scope(NamedTuple):
    """A module, or a class or function in one, that can reach a container."""

    file: str
    definition: str | None
    names: list[str]  # of those asked for, the ones that mean the container there
    twins: list[str]  # the ones that mean a container of its length
    numbers: dict[str, float]  # and the values of those that could be a length


class Weight(NamedTuple):
    """Of one entry of a container."""

    heap_bytes: float
    small_bytes: float  # the part of that in small blocks
    holds_native: bool  # an extension's objects too, whose own memory cannot be read
    holds_outputs: bool  # that lie in the arena, and may keep more of it than their size


class TracedStack(NamedTuple):
    """The handles, or else the blocks, that one call stack has made since tracing began and that are live."""

    live: int
    bytes: int
    handle_type: str | None
    call: str | None  # of OrtApi, that made the handles
    frames: list[tuple[str | None, int]]  # a file and an address in it. The program's own file is "".
    java_methods: list[str]  # such as "Lcom/example/App;main"


class Agent(Protocol):
    """The requests. The probe answers those that are only for Python with null."""

    def resume(self, steps: int, milliseconds: int, cleans_up: bool) -> None:
        """Has no reply. At either limit, unless it is negative, the agent holds its process."""

    def is_in_a_call(self) -> bool: ...

    def checkpoint(self, collect: bool, trim: bool) -> Progress:
        """Holds each thread at its next tick, until `resume`."""

    def start_tracing(self, path: str) -> None:
        """Forgets what was traced before. An agent in Python keeps its trace in that file."""

    def traced_blocks(self) -> list[TracedStack]:
        """Only for the probe."""


class PythonAgent(Agent, Protocol):
    def release(self, is_interrupted: bool) -> None:
        """Has no reply. Nothing holds the process any more, and a scenario takes no further step."""

    def tear_down(self) -> None:
        """Once it is resumed, a scenario runs its teardown, and is held again."""

    def frames(self) -> list[Frame]:
        """The main thread's, and then those of the thread that is held."""

    def wait_for_gpu(self) -> list[str]:
        """Returns the UUIDs of the devices in use, once they are idle."""

    def container_sizes(self) -> tuple[list[ContainerSize], float]:
        """Of the largest Python containers that the target has made, and the CPU seconds that this took."""

    def container_name(self, address: int) -> ContainerName | None: ...

    def container_scopes(self, address: int, dotted_names: list[str]) -> list[Scope]: ...

    def container_weights(self, wanted: list[tuple[int, int]]) -> list[Weight | None]:
        """By each one's address, and a number of its newest entries. None for one that is gone."""

    def nodes_by_provider(self) -> list[dict[str, list[str]]]:
        """The operator of each node, for each profiled model. It is empty if no session of the model ran."""

    def check_for_losses(self) -> None:
        """Only with LeakSanitizer preloaded, which logs what it finds."""

    def traced_allocations(self) -> Allocations: ...
