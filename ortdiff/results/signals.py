"""The quantities that are sampled, and what a reader must know of each."""

from enum import StrEnum

from msgspec import Struct

from ortdiff.units import KIB, MIB

Sample = dict[str, int]  # the readings of one moment, by signal


class Signal(StrEnum):
    """The built-in signals. A source may add its own, by giving a `Meter` for each."""

    HEAP = "heap"  # live malloc bytes, after a garbage collection
    HEAP_FREE = "heap_free"  # freed bytes that malloc still holds
    ARENA = "arena"  # the bytes in use inside ORT's arena, by its own count
    # What is live in a runtime's own heap after a collection, which malloc does not see.
    JAVASCRIPT_HEAP = "javascript_heap"
    JAVA_HEAP = "java_heap"
    MANAGED_FREE = "managed_free"  # the rest of that heap
    HANDLES = "handles"  # of ORT's C API, made and not released
    GARBAGE = "garbage"  # bytes that our own collections have freed so far
    # Of the whole process tree: private bytes less video memory on Windows, the physical footprint on macOS.
    RSS = "rss"
    RSS_ANON = "rss_anon"
    RSS_FILE = "rss_file"
    RSS_SHARED = "rss_shared"
    RSS_CHILDREN = "rss_children"
    RSS_PEAK = "rss_peak"
    MAPPED = "mapped"  # private writable address space; never judged, but it shows where RSS grows
    MAPPED_OUTSIDE = (
        "mapped_outside"  # the part of that which is not malloc's, read at one moment with the heap
    )
    MAPPED_FILES = "mapped_files"  # the address space of files and shared memory
    GPU = "gpu"  # what NVML gives to the tree's processes
    GPU_GRAPHICS = "gpu_graphics"  # the same, from its list of graphics processes, as for Vulkan
    GPU_DRM = "gpu_drm"  # the buffers of the tree's DRM clients, on Linux
    GPU_WDDM = "gpu_wddm"  # the video memory of the tree's processes, on Windows
    GPU_DEVICE = "gpu_device"  # all that is used on their devices, net of what was before they started
    GPU_UNOWNED = "gpu_unowned"  # the part of a device's total that NVML gives to no process
    GPU_FREE = "gpu_free"
    CUDA_DEVICE = "cuda_device"  # that the program has taken through CUDA's calls, to the byte
    CUDA_PEAK = "cuda_peak"
    DESCRIPTORS = "descriptors"
    THREADS = "threads"
    SESSIONS = "sessions"  # created so far
    SHAPES = "shapes"  # distinct sets of input shapes so far
    SHAPES_RETURNED = "shapes_returned"  # the Runs so far whose shapes came again after a pause
    ORT_CALLS = "ort_calls"  # that were really made so far, in a control that replays the others
    WAITED_MS = "waited_ms"  # for a core so far, where nothing marks iterations
    STEP_NS = "step_ns"  # the mean step since the checkpoint before


GPU_OF_THE_TREE = (Signal.GPU, Signal.GPU_GRAPHICS, Signal.GPU_DRM, Signal.GPU_WDDM)
MANAGED_HEAPS = (Signal.JAVASCRIPT_HEAP, Signal.JAVA_HEAP)
# A part of a signal is named after it, as "handles.OrtValue" is for a type, and "heap.2" for a process.
HANDLES_OF, HEAP_OF, ITERATIONS_OF = "handles.", "heap.", "iterations."
# Then "device", "pinned" or a type of handle; the call; its caller; and 1 if that was in a Run on new shapes.
CUDA_SITE = "cuda "


class Unit(StrEnum):
    BYTES = "bytes"
    COUNT = "count"
    NANOSECONDS = "nanoseconds"


class Meter(Struct, frozen=True):
    """Describes one signal."""

    signal: str
    title: str  # the subject of a sentence, such as "The heap"
    unit: Unit = Unit.BYTES
    resolution: int = 1  # the smallest change that it can show
    is_judged: bool = True  # whether its growth is a leak on the host; if not, it only supports other signals


_PAGE_BYTES = 4 * KIB
_GPU_STEP_BYTES = 2 * MIB  # NVIDIA's driver hands out memory in such steps, and others keep pools as large

_BUILT_IN = (
    Meter(Signal.HEAP, "The heap", resolution=16),
    Meter(Signal.RSS, "Resident memory", resolution=_PAGE_BYTES),
    Meter(Signal.ARENA, "Memory in ORT's arena", resolution=16),
    Meter(Signal.JAVASCRIPT_HEAP, "The JavaScript heap", resolution=16),
    Meter(Signal.JAVA_HEAP, "The Java heap", resolution=16),
    Meter(Signal.HANDLES, "The number of ORT's handles", Unit.COUNT),
    Meter(Signal.THREADS, "The number of threads", Unit.COUNT),
    Meter(Signal.DESCRIPTORS, "The number of descriptors", Unit.COUNT),
    *(
        Meter(signal, "GPU memory", resolution=_GPU_STEP_BYTES, is_judged=False)
        for signal in (*GPU_OF_THE_TREE, Signal.GPU_DEVICE, Signal.GPU_UNOWNED, Signal.GPU_FREE)
    ),
    Meter(Signal.CUDA_DEVICE, "GPU memory", is_judged=False),
    Meter(Signal.SHAPES, "The number of input shapes", Unit.COUNT, is_judged=False),
    Meter(Signal.STEP_NS, "The time of a step", Unit.NANOSECONDS, is_judged=False),
)
METERS = {meter.signal: meter for meter in _BUILT_IN}


def meter_of(signal: str) -> Meter:
    """A signal that nothing describes, such as a part of RSS, is a size that is recorded but not judged."""
    if signal.startswith(HANDLES_OF):
        return Meter(signal, f"The number of {signal.removeprefix(HANDLES_OF)}", Unit.COUNT, is_judged=False)
    return METERS.get(signal) or Meter(signal, signal, is_judged=False)
