"""What `watch` adds to a result."""

from msgspec import Struct, field


class WatchedProcess(Struct, frozen=True, kw_only=True):
    """One process of the tree. Its rates are fitted to the part of the watch that the verdict rests on."""

    pid: int
    name: str
    rss_bytes: int  # at its last sample
    rates_per_second: dict[str, float] = field(default_factory=dict)  # by signal, of those that rose


class Ceiling(Struct, frozen=True, kw_only=True):
    """The memory limit that the process would reach first."""

    limit_bytes: int
    left_bytes: int
    is_cgroup: bool  # and not the machine's memory


class Watched(Struct, frozen=True, kw_only=True):
    pid: int
    processes: tuple[WatchedProcess, ...] = ()
    library: str | None = None  # the file of the ORT that it had loaded
    ceiling: Ceiling | None = None
    next_command: str | None = None  # that would measure it from inside
