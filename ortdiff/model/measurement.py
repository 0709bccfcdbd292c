"""All that a verdict is drawn from: the recordings of one attempt, its limits, and the checks around it."""

from enum import StrEnum

from msgspec import Struct

from ortdiff.model.recording import Recording, Role
from ortdiff.model.verdict import Failure


class Limits(Struct, frozen=True, kw_only=True):
    """How long and how far one cell may go."""

    timeout_s: float
    max_memory_bytes: int
    iterations: int | None = None
    duration_s: float | None = None
    rate_per_s: float | None = None
    threshold_bytes: int = 0
    stall_s: float | None = None  # ends a hang, where a fixed length has made the time limit a long one


class Device(StrEnum):
    """Where a provider keeps its tensors."""

    HOST = "host"
    NVIDIA = "nvidia"
    OTHER = "other"  # any GPU or NPU, whose memory is judged if a meter gives a figure for the target
    UNMEASURED = "unmeasured"  # as under --host-only


class Placement(Struct, frozen=True, kw_only=True):
    """Where the nodes ran, for a provider other than the CPU."""

    checked: bool
    nodes_on_provider: int = 0
    nodes_elsewhere: int = 0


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


class Checks(Struct, frozen=True, kw_only=True):
    """What was found out before and after the recorded processes ran."""

    failure: Failure | None = None  # the build did not install, the provider cannot run, and the like
    provider: str | None = None  # the one that was asked for, unless that is the CPU
    device: Device = Device.HOST
    rss_includes_device: bool = False  # the platform counts the device's memory with the host's
    inapplicable_cross_checks: tuple[Role, ...] = ()  # whose change has no effect on this provider
    placement: Placement | None = None
    library: Library = Library.THIS_BUILD
    library_name: str | None = None
    unloaded_provider_library: str | None = None  # that the provider needs, and the program never loaded
    ineffective_settings: tuple[IneffectiveSetting, ...] = ()
    exit_losses: tuple[Loss, ...] = ()  # after a short run and a long one
    exit_check_failure: Failure | None = None


class Measurement(Struct, frozen=True, kw_only=True):
    """One attempt at a cell. The main recording comes first, and its cross-checks after it."""

    recordings: tuple[Recording, ...] = ()
    limits: Limits | None = None
    checks: Checks | None = None  # None where an older result file did not store them
