"""What one child process did, as named signals over an axis."""

from enum import StrEnum

from msgspec import Struct, field

from ortdiff.model.verdict import Failure


class Signal(StrEnum):
    HEAP = "heap"  # live malloc bytes, after a garbage collection
    HEAP_FREE = "heap_free"  # freed bytes that malloc still holds
    GARBAGE = "garbage"  # bytes that our own collections have freed so far
    # Of the whole process tree: private bytes on Windows, the physical footprint on macOS.
    RSS = "rss"
    RSS_ANON = "rss_anon"
    RSS_FILE = "rss_file"
    RSS_SHARED = "rss_shared"
    RSS_CHILDREN = "rss_children"
    RSS_PEAK = "rss_peak"
    MAPPED = "mapped"  # private writable address space; never judged, but it shows where RSS grows
    GPU = "gpu"  # what NVML gives to the tree's processes
    GPU_DEVICE = "gpu_device"  # all that is used on their devices, net of what was before they started
    GPU_UNOWNED = "gpu_unowned"  # the part of a device's total that NVML gives to no process
    GPU_FREE = "gpu_free"
    DESCRIPTORS = "descriptors"
    THREADS = "threads"
    SHAPES = "shapes"  # distinct sets of input shapes so far
    STEP_NS = "step_ns"  # the mean step since the checkpoint before


class Axis(StrEnum):
    ITERATION = "iteration"
    ROUND = "round"  # of load on a server
    MILLISECOND = "millisecond"  # where nothing marks iterations


class Role(StrEnum):
    """Why a trace was taken."""

    MAIN = "main"
    ARENA_OFF = "arena_off"
    PATTERN_OFF = "pattern_off"
    GPU_ARENA_EXACT = "gpu_arena_exact"  # CUDA's arena grows by what is asked, and does not double
    UNTOUCHED = "untouched"  # no collection and no trim, as in the user's own program


class Stop(StrEnum):
    EVIDENCE = "evidence"
    ITERATIONS = "iterations"
    DURATION = "duration"
    TIME = "time"
    MEMORY = "memory"
    GPU_MEMORY = "gpu_memory"
    DESCRIPTORS = "descriptors"
    THREADS = "threads"
    ENDED = "ended"  # the script or the command, by itself
    FAILURE = "failure"


Sample = dict[str, int]


class Trace(Struct, frozen=True, kw_only=True):
    """Every list in `signals` is as long as `at`. A signal that could not be read is absent."""

    role: Role = Role.MAIN
    attempt: int = 0  # 0 is the first measurement, and repeats count up
    axis: Axis = Axis.ITERATION
    outside: bool = False  # sampled with no help from the program: no heap, no collection, no trim
    at: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    signals: dict[str, list[int]] = field(default_factory=dict)
    # Single samples outside the loop: imported, idle, torn_down, and if untouched trimmed and collected.
    marks: dict[str, Sample] = field(default_factory=dict)
    stopped_by: Stop | None = None
    failure: Failure | None = None
    heap_at_first_session: int | None = None
    arena_used: bool = False
    pattern_used: bool = False
    shape_sets: int | None = None  # how many there can be, if ortdiff makes the inputs
    python_rates: tuple[float, ...] = ()  # bytes an iteration by tracemalloc, in stretches after the run
    gpu_fault: str | None = None  # what NVML said, where a figure is missing
    output: str = ""

    @property
    def iterations(self) -> int:
        return self.at[-1] if self.at else 0
