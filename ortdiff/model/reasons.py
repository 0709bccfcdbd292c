"""Why a finding has its verdict, and what qualifies it, as values. `verdict.wording` makes the sentences."""

from enum import Enum, auto
from typing import TYPE_CHECKING

from msgspec import Struct

from ortdiff.model.facts import Container, ScriptFacts, Unprobed
from ortdiff.model.measurement import IneffectiveSetting, Loss
from ortdiff.model.recording import Role
from ortdiff.model.signals import Meter
from ortdiff.model.verdict import Verdict

if TYPE_CHECKING:
    from ortdiff.model.finding import Finding


class Plain(Enum):
    """The reasons that need no facts beyond those of their finding."""

    NO_GROWTH = auto()
    TOO_SHORT = auto()
    SCRIPT_ENDED_EARLY = auto()
    COMMAND_ENDED_EARLY = auto()
    SUDDEN_LIMIT = auto()  # something ran out, though no series had grown
    READINGS_STOPPED = auto()
    SHAPES_GOT_RARER = auto()
    GPU_GREW_AT_REST = auto()
    GPU_UNOWNED_GREW = auto()
    GPU_ARENA_MAY_HIDE = auto()
    IDLE = auto()
    FALLING = auto()
    LOSES_BLOCKS = auto()
    SHORT_LIVES = auto()
    NO_RUN_SERVED = auto()


class Message(Struct, frozen=True):
    """Text that is shown as it is: the message of a failure, or the reason in a result file."""

    text: str


class Grows(Struct, frozen=True):
    runs_per_s: float | None  # the pace that the user asked for


class LevelledOff(Struct, frozen=True):
    """It has figures of its own, since they may be the GPU's in a finding whose figures are the host's."""

    meter: Meter
    rise_bytes: float
    byte_limit: float | None
    length: float


class UnderThreshold(Struct, frozen=True):
    byte_rate: float


class CapsGrowth(Struct, frozen=True):
    """A reason, or a caveat where something else leaks beside the container."""

    container: Container
    others: tuple[Container, ...] = ()


class Unweighed(Struct, frozen=True):
    """A cache that is still filling holds native memory, so it may be all that grows."""

    container: Container


class EndedEarly(Struct, frozen=True):
    """With how far a signal moved from one position to the end."""

    meter: Meter
    since: float
    change_bytes: int


class LacksInput(Struct, frozen=True):
    place: str


class Retained(Struct, frozen=True):
    size_bytes: float
    by_collection: bool  # and not by a trim


class KeptByMalloc(Struct, frozen=True):
    byte_rate: float


class Creeping(Struct, frozen=True):
    rate: float


class Unsettled(Struct, frozen=True):
    spread: float


class Noisy(Struct, frozen=True):
    hidden_rate: float


class ShapeCacheEnds(Struct, frozen=True):
    bytes_per_shape: float
    shapes: int


class MaybeShapeCache(Struct, frozen=True):
    with_pattern_off: "Finding"


class ArenaMayHide(Struct, frozen=True):
    byte_rate: float


class GpuUnreadable(Struct, frozen=True):
    fault: str | None


class CheckIncomplete(Struct, frozen=True):
    """A reason where the check was needed to rule out a leak, and otherwise a caveat."""

    role: Role
    outcome: "Finding | None"  # None if there was no time to run it


class CheckInapplicable(Struct, frozen=True):
    """The provider ignores what the cross-check changes. A reason or a caveat, as `CheckIncomplete` is."""

    role: Role
    provider: str


class CaughtErrors(Struct, frozen=True):
    message: str
    succeeded: int
    failed: int
    byte_limit: float | None  # of what the failing calls left behind


class Crashes(Struct, frozen=True):
    """A reason, or a caveat of a leak."""

    count: int


class NoSession(Struct, frozen=True):
    provider: str


class ProviderUnused(Struct, frozen=True):
    provider: str
    unloaded_library: str | None  # None if ORT itself said that it fell back


class WrongLibrary(Struct, frozen=True):
    name: str
    is_in_users_folder: bool


class LostEachIteration(Struct, frozen=True):
    """A reason, or a caveat where the samples had already shown the leak."""

    few: Loss
    many: Loss
    byte_rate: float


class RepeatDisagrees(Struct, frozen=True):
    first: "Finding"
    repeat: "Finding"


class ResultsDisagree(Struct, frozen=True):
    earlier: Verdict
    later: Verdict


Reason = (
    Plain
    | Message
    | Grows
    | LevelledOff
    | UnderThreshold
    | CapsGrowth
    | Unweighed
    | EndedEarly
    | LacksInput
    | CheckIncomplete
    | CheckInapplicable
    | Retained
    | KeptByMalloc
    | Creeping
    | Unsettled
    | Noisy
    | ShapeCacheEnds
    | MaybeShapeCache
    | ArenaMayHide
    | GpuUnreadable
    | CaughtErrors
    | Crashes
    | NoSession
    | ProviderUnused
    | WrongLibrary
    | LostEachIteration
    | RepeatDisagrees
    | ResultsDisagree
)


class Note(Enum):
    """The caveats that need no facts beyond those of their finding."""

    CUT_SHORT = auto()  # a limit ended the run before a large cache would have filled
    ENDED_BEFORE_A_CACHE = auto()  # it ended as early by choice, as a repeat does
    IS_LOST = auto()
    IS_HELD = auto()
    HANDLES_UNRELEASED = auto()
    BY_WORKER = auto()
    NOT_MALLOCS_DOING = auto()  # seen from outside, and again with a fixed mmap threshold
    MEASURED_WITH_ARENA_OFF = auto()
    MEASURED_WITH_EXACT_GPU_ARENA = auto()
    IS_SHAPE_CACHE = auto()
    LEAK_SEEN_FROM_OUTSIDE = auto()
    LIMIT_SEEN_FROM_OUTSIDE = auto()
    DEVICE_NOT_MEASURED = auto()
    DEVICE_IN_RSS = auto()
    GPU_UNREADABLE = auto()
    WHOLE_DEVICE = auto()
    GPU_ARENA_UNCHECKED = auto()
    PLACEMENT_UNCHECKED = auto()
    LIBRARY_UNCHECKED = auto()
    LIBRARY_NOT_STORED = auto()
    PYTHON_MISSED = auto()
    NO_LIBRARY_SEEN = auto()
    EXIT_CHECK_TOO_SHORT = auto()
    NOTHING_LOST_AT_EXIT = auto()


class OtherSide(Struct, frozen=True):
    """What the host showed where the GPU gave the verdict, or the other way round."""

    finding: "Finding"
    is_gpu: bool


class NodesElsewhere(Struct, frozen=True):
    provider: str
    count: int


class PlacementUnseen(Struct, frozen=True):
    provider: str


class Uncollected(Struct, frozen=True):
    runtime: str


class RunsCounted(Struct, frozen=True):
    succeeded: int
    failed: int


class ThreadDied(Struct, frozen=True):
    message: str


class Recycled(Struct, frozen=True):
    """The figures are those of a worker's own life."""

    count: int


class InLoop(Struct, frozen=True):
    """Which of a script's phases a finding is about."""

    place: str | None  # FILE:LINE, in Python
    number: int  # from 1
    others: int  # that it has beside this one
    calls_per_turn: int


class OfScript(Struct, frozen=True):
    """What ortdiff did to a script, and what a single run holds."""

    facts: ScriptFacts
    total_bytes: float | None  # of a leak, in the script as it is written


class LostOnce(Struct, frozen=True):
    few: Loss
    many: Loss


class ExitCheckFailed(Struct, frozen=True):
    message: str


Caveat = (
    Note
    | CheckIncomplete
    | CheckInapplicable
    | CapsGrowth
    | OtherSide
    | NodesElsewhere
    | PlacementUnseen
    | Unprobed
    | Crashes
    | RunsCounted
    | ThreadDied
    | Recycled
    | InLoop
    | OfScript
    | Uncollected
    | IneffectiveSetting
    | LostEachIteration
    | LostOnce
    | ExitCheckFailed
)
