"""What ortdiff and the agent inside the target say to each other. It needs only the stdlib of Python 3.8.

ortdiff sends one line of JSON, `[name, args, keywords]`, for a method of `Agent`, or of
`Attached` in a process that a command started. The agent answers with
a `Reply`, and then rests until the next request, so that a sample from outside describes the same moment.

Values are tuples, which JSON carries as arrays. The size of a dataclass's instances changes over the first
few dozen of them, and that would show in the heap that is being measured.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, List, NamedTuple, Protocol, Tuple, TypedDict, Union

Providers = List[Union[str, Tuple[str, Dict[str, str]]]]


class SessionConfig(TypedDict):
    """A column's settings, in ORT's own terms."""

    attributes: dict[str, Any]  # of SessionOptions
    optimization_level: str | None  # a member of GraphOptimizationLevel
    entries: dict[str, str]  # session config entries
    arena_strategy: str | None
    shrink_arenas: bool
    trim_after_step: bool
    replays: bool  # ORT's first answers stand in for its later ones


class Error(NamedTuple):
    """An exception in the target."""

    summary: str
    traceback: str
    is_unsupported: bool  # this release of ORT is too old for the target
    missing_attribute: str | None
    exhausted: str | None  # what ran out: memory, descriptors or threads


@dataclass
class Seen:
    """What the agent has seen so far. There is one instance, which comes with every reply."""

    allocator: str | None = None
    version: str | None = None  # of the ORT that is loaded
    runtime: str | None = None  # python, javascript, java, go or dotnet; None without a garbage collector
    providers: list[str] = field(default_factory=list)
    provider_error: str | None = None  # why ORT refused the column's provider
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
    newest_site_at: int = 0  # the iteration at which a script last called ORT from a new place
    caught_error: Error | None = None  # that the target catches again and again, doing no work


class Site(NamedTuple):
    """A place in a script that calls ORT. Its iterations are those of its first and of its latest call."""

    lines: list[int]  # of the script, on the calling thread's stack, the outermost first
    main_lines: list[int]  # and on the main thread's at its first call, if that is another thread
    generation: int  # rises when a new session takes over from one that ran here for long
    is_run: bool
    first: int
    last: int
    calls: int
    births: list[int]  # the iterations that made the oldest and the newest session that it ran


class Frame(NamedTuple):
    line: int
    numbers: dict[str, int]  # its integer variables, and the script's global ones


class ScriptState(NamedTuple):
    sites: list[Site]
    frames: list[Frame]  # of the script: the main thread's, and then those of the thread that is paused
    lacks_input: bool  # it ended at a prompt, where its frames then are
    first_bytes: list[
        int
    ]  # of heap, taken by the first session and by its first run; and of that run's outputs
    used_processes: bool


class Reply(NamedTuple):
    pid: int  # on Windows, the process that ortdiff started is only a launcher
    seen: Seen
    value: Any  # what the method returned
    error: Error | None
    script_ended: bool


class Progress(NamedTuple):
    iterations: int
    signals: dict[str, int]
    checkpoint_s: float  # how long it took to collect, read and trim; in a command, the part before `held`


class AllocationSite(NamedTuple):
    library: str
    function: str
    python: str | None  # FILE:LINE
    code: str | None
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
    cap: int | None  # a deque's maxlen, or an lru_cache's maxsize
    number_bytes: int | None  # of heap for each entry, in a list of plain numbers


class Weight(NamedTuple):
    """Of one entry of a container."""

    heap_bytes: float
    holds_native: bool  # an extension's objects too, whose own memory cannot be read
    holds_outputs: bool  # that lie in the arena, and may keep more of it than their size


class Activity(NamedTuple):
    iterations: int
    is_in_a_call: bool


class TracedStack(NamedTuple):
    """The handles, or else the blocks, that one call stack has made since tracing began and that are live."""

    live: int
    bytes: int
    handle_type: str | None
    call: str | None  # of OrtApi, that made the handles
    frames: list[tuple[str | None, int]]  # a file and an address in it. The program's own file is "".
    java_methods: list[str]  # such as "Lcom/example/App;main"


class Inspected(Protocol):
    """What every agent in Python can be asked. The probe answers each with null."""

    def wait_for_gpu(self) -> list[str]:
        """Returns the UUIDs of the devices in use, once they are idle."""

    def container_sizes(self) -> list[ContainerSize]:
        """Of the largest Python containers that the target has made."""

    def container_name(self, address: int) -> str | None: ...

    def container_weights(self, wanted: list[tuple[int, int]]) -> list[Weight | None]:
        """By each one's address, and a number of its newest entries. None for one that is gone."""


class Attached(Inspected, Protocol):
    """The requests to an agent in a command. It connects by itself, and its process runs until it is held."""

    def resume(self, steps: int, milliseconds: int, tidy: bool) -> None:
        """Has no reply. At either limit, unless it is negative, the agent holds and sends the line `held`."""

    def stopping(self) -> None:
        """Has no reply, and is only for an agent in Python. The command has been sent Ctrl-C."""

    def activity(self) -> Activity: ...

    def checkpoint(self, collect: bool, trim: bool) -> Progress:
        """Holds each thread at the end of its next call of ORT, until `resume`."""

    def start_tracing(self, path: str) -> None:
        """Forgets what was traced before. An agent in Python keeps its trace in that file."""

    def traced_blocks(self) -> list[TracedStack]:
        """Only for the probe."""

    def traced_allocations(self) -> Allocations:
        """Only for an agent in Python."""


class Agent(Inspected, Protocol):
    """The requests to a worker. A `dict[str, int]` that one returns holds readings, by signal."""

    def load(self, provider: str, config: SessionConfig, profile_folder: str | None) -> dict[str, int]:
        """Import ORT and hook its sessions. With a folder, the first sessions of each model are profiled."""

    def register_plugin(self, provider: str, module: str) -> None: ...

    def set_up(
        self,
        path: str,
        providers: Providers,
        seed: int,
        rate_per_s: float | None,
        files: dict[str, str],
        script_arguments: list[str] | None,
    ) -> None:
        """Load the scenario and run its setup(), or get a script ready to start."""

    def advance(self, steps: int, seconds: float, tidy: bool) -> Progress:
        """Take at least one step, up to either limit. With `tidy`, collect and trim at the checkpoint."""

    def script_state(self) -> ScriptState: ...

    def read_heap(self, collect: bool, trim: bool) -> dict[str, int]: ...

    def python_rates(self, steps: int, seconds: float) -> list[float]:
        """The bytes a step by which Python objects pile up, in each of three stretches."""

    def nodes_by_provider(self) -> list[dict[str, int]]:
        """One count for each profiled model; it is empty if no session of the model ran."""

    def check_for_losses(self) -> None:
        """Only with LeakSanitizer preloaded, which logs what it finds."""

    def save_outputs(self, path: str) -> None: ...

    def trace_allocations(self, steps: int, seconds: float, path: str) -> Allocations: ...

    def tear_down(self) -> dict[str, int]: ...
