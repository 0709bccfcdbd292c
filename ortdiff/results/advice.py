"""What `advise` and `explain` add to a result."""

from enum import StrEnum

from msgspec import Struct, field


class Cost(Struct, frozen=True, kw_only=True):
    """Of a process left to itself, with its own allocator, and alone on the machine."""

    iterations: int
    steady_bytes: int | None  # RSS of the whole tree, as a median over time; None if it leaks
    peak_bytes: int
    step_seconds: float | None = None
    step_spread: tuple[float, float] | None = None  # the fastest and the slowest process
    rss_curve: tuple[tuple[int, int], ...] = ()  # the position and the bytes of each sample


class Candidate(Struct, frozen=True, kw_only=True):
    role: str  # current, nearest, newest (of the good ones), latest or downgrade
    version: str
    cell: str
    loads: bool
    cost: Cost | None = None
    outputs_agree: bool | None = None  # with the current build's; for a model or a script
    largest_difference: float | None = None
    changes: tuple[str, ...] = ()


class Remedy(Struct, frozen=True, kw_only=True):
    setting: str
    effective: bool
    effect: str
    paste: str  # the line of code or the variable that applies it
    cell: str | None = None
    cost: Cost | None = None
    saved_bytes: int | None = None  # of the median over time
    peak_saved_bytes: int | None = None
    time_factor: float | None = None  # 1.2: a step takes 20% longer


class Avoid(Struct, frozen=True, kw_only=True):
    versions: tuple[str, ...]
    reason: str


class Advice(Struct, frozen=True, kw_only=True):
    headline: str
    pin: str | None = None  # the line for your requirements
    candidates: tuple[Candidate, ...] = ()  # the current build is the first
    avoid: tuple[Avoid, ...] = ()
    newest_good: str | None = None  # the newest later release that was measured to be good
    newest_pin: str | None = None
    blocked: tuple[str, ...] = ()  # sentences on the releases that the user's pins rule out


class Site(Struct, frozen=True, kw_only=True):
    """Where memory that piles up was allocated, which need not be where it should have been freed."""

    library: str
    function: str  # an offset, where the library has no symbols
    python: str | None  # FILE:LINE
    code: str | None = None
    package: str | None = None  # whose Python or Rust code called for it
    bytes_per_iteration: float


class Frame(Struct, frozen=True):
    """Of a native stack. It is never saved."""

    library: str
    function: str  # an offset, where the library has no symbols
    file: str | None = None
    line: int | None = None


class Owner(StrEnum):
    """Whose fault a leak is."""

    ONNXRUNTIME = "onnxruntime"
    PROVIDER = "provider"
    BINDING = "binding"
    PACKAGE = "package"  # a third party's, which the cell names
    USER = "user"


class HandleSite(Struct, frozen=True, kw_only=True):
    """Where handles that are never released were made."""

    type: str
    call: str  # of ORT's C API
    per_iteration: float
    caller: str  # a function, or else a library and an offset
    place: str | None = None  # FILE:LINE
    cure: str
    owner: Owner | None = None


class Explanation(Struct, frozen=True, kw_only=True):
    cell: str
    sites: tuple[Site, ...] = ()
    handles: tuple[HandleSite, ...] = ()
    share: float | None = None  # of the measured leak, that the sites add up to
    types: dict[str, float] = field(default_factory=dict)  # Python objects an iteration
    mappings: dict[str, float] = field(default_factory=dict)  # resident bytes along the cell's axis
    extensions: tuple[str, ...] = ()  # packages whose extension modules were loaded, if memory was lost
    gap: str | None = None  # why allocations were not traced
    evidence: tuple[str, ...] = ()  # sentences, for the cell's owner or for why it has none
    next_step: str | None = None
    possible_match: str | None = None  # a known leak that is like it; never evidence
