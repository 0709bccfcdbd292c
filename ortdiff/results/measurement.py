"""What a verdict is drawn from, beside the recordings: the limits, and the checks around them."""

from enum import StrEnum

from msgspec import Struct

from ortdiff.results.recording import Role
from ortdiff.results.verdict import Failure


class Limits(Struct, frozen=True, kw_only=True):
    """How long and how far one cell may go."""

    timeout_s: float
    max_memory_bytes: int
    iterations: int | None = None
    duration_s: float | None = None
    rate_per_s: float | None = None
    threshold_bytes: int = 0
    ignore: tuple[str, ...] = ()
    needs_sharp_limit: bool = False  # for --fail-on leak
    most_cache_bytes: int | None = None  # a larger cap is no cap
    stall_s: float | None = None  # ends a hang, where a fixed length has made the time limit a long one


class Device(StrEnum):
    """Where a provider keeps its tensors."""

    HOST = "host"
    NVIDIA = "nvidia"
    SIMULATED = "simulated"
    OTHER = "other"  # any GPU or NPU, whose memory is judged if a meter gives a figure for the target
    UNMEASURED = "unmeasured"  # as under --host-only


class Placement(Struct, frozen=True, kw_only=True):
    """Where the nodes ran, for a provider other than the CPU."""

    checked: bool
    nodes_on_provider: int = 0
    nodes_elsewhere: int = 0
    steered_by: tuple[str, ...] = ()  # the operators that take a shape or a path from what it computed


class Loss(Struct, frozen=True):
    """What LeakSanitizer found unreachable after a run."""

    iterations: int
    bytes: int
    blocks: int


class Library(StrEnum):
    """Whose ONNX Runtime library a program loaded."""

    THIS_BUILD = "this_build"
    BINDING = "binding"  # the program installed its own copy of the version under test
    USERS_FOLDER = "users_folder"  # an older copy in the user's folder, in place of what --prepare made
    OTHER = "other"
    NONE = "none"
    UNKNOWN = "unknown"  # the platform does not tell
    NOT_STORED = "not_stored"  # by an older result file


class NoEffect(StrEnum):
    """Why a setting did not take effect."""

    OVERRIDDEN = "overridden"
    NO_ARENA = "no_arena"
    OTHER_ALLOCATOR = "other_allocator"
    NOT_GLIBC = "not_glibc"
    NO_SESSION = "no_session"
    NO_AGENT = "no_agent"
    CPU_TAKES_NO_OPTIONS = "cpu_takes_no_options"
    UNKNOWN_KEY = "unknown_key"


class IneffectiveSetting(Struct, frozen=True):
    name: str
    value: bool | int | str
    cause: NoEffect | None  # None where an older result file did not store it
    allocator: str | None = None  # the one that the process really had


class Holder(Struct, frozen=True):
    """The variable or field that gained most between two dumps of a Java or JavaScript heap."""

    name: str
    package: str | None  # whose code it is in
    bytes_per_iteration: float


class Checks(Struct, frozen=True, kw_only=True):
    """What was found out before and after the recorded processes ran."""

    failure: Failure | None = None  # the build did not install, the provider cannot run, and the like
    provider: str | None = None  # the one that was asked for, unless that is the CPU
    device: Device = Device.HOST
    is_simulated: bool = False  # also where only the host's memory is judged
    rss_includes_device: bool = False  # the platform counts the device's memory with the host's
    inapplicable_cross_checks: tuple[Role, ...] = ()  # whose change has no effect on this provider
    placement: Placement | None = None
    library: Library = Library.THIS_BUILD
    library_name: str | None = None
    unloaded_provider_library: str | None = None  # that the provider needs, and the program never loaded
    ineffective_settings: tuple[IneffectiveSetting, ...] = ()
    holder: Holder | None = None
    exit_losses: tuple[Loss, ...] = ()  # after a short run and a long one
    exit_check_failure: Failure | None = None


class Attempt(Struct, frozen=True, kw_only=True):
    """What one measurement of a cell was judged by, beside its recordings."""

    limits: Limits | None = None
    checks: Checks | None = None
