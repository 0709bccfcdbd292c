"""Which settings are worth trying for a diagnosis, whether each helped, and how to apply it."""

from collections.abc import Sequence

from ortdiff.compare.advice.releases import cures, improves
from ortdiff.model.advice import Cost
from ortdiff.model.cell import Cell, Settings
from ortdiff.model.finding import Memory
from ortdiff.model.recording import Capability
from ortdiff.model.verdict import Verdict
from ortdiff.settings.table import SETTINGS, Suspect
from ortdiff.units import MIB, format_size
from ortdiff.verdict.wording import describe_as_clause
from ortdiff.verdict.wording.figures import pace, under_limit

_SAVING_BYTES, _SAVING_SHARE = 16 * MIB, 0.1
_ARENA_SAVING_BYTES = 8 * MIB


def worth_trying(current: Cell, language: str | None) -> list[Settings]:
    """Those that can be applied here, and that the user can then set in that language."""
    has_agent = current.recordings[0].can(Capability.APPLY_SETTINGS)
    return [
        {name: setting.cure.value}
        for suspect in _suspects(current)
        for name, setting in SETTINGS.items()
        if setting.cure and setting.cure.suspect is suspect and name not in current.settings
        if setting.is_set_from_outside or (has_agent and setting.cure.line_in(language))
    ]


def _suspects(current: Cell) -> list[Suspect]:
    """The likeliest first."""
    main, on_gpu = current.recordings[0], bool(current.gpu and current.gpu.steady_bytes)
    arenas = [Suspect.ARENA] if main.facts.arena_used or on_gpu else []
    arenas += [Suspect.GPU_ARENA] if on_gpu else []
    shape_cache = [Suspect.SHAPE_CACHE] if main.facts.pattern_used else []
    if current.verdict is Verdict.LEAK:
        # No allocator can free what is still alive. It may be the cause only where that cannot be seen.
        may_be_retention = current.memory is Memory.RESIDENT or not main.can(Capability.TRIM)
        return [*shape_cache, *arenas, *([Suspect.ALLOCATOR] if may_be_retention else [])]
    if current.verdict is Verdict.BOUNDED:
        return [*arenas, *shape_cache, Suspect.ALLOCATOR]
    return [] if current.verdict is Verdict.CLEAN and not _is_large(current) else [Suspect.ALLOCATOR, *arenas]


def _is_large(cell: Cell) -> bool:
    return bool(cell.footprint and cell.footprint.peak_bytes >= 2 * _SAVING_BYTES)


def effect_on_leak(current: Cell, tried: Cell) -> tuple[bool, str]:
    if tried.ineffective_settings:
        return False, "did not take effect"
    if cures(tried, current):
        return True, f"stops the leak ({under_limit(tried)})"
    if tried.verdict.rules_out_leak:
        return False, "no leak showed, but the run could not rule it out"
    if tried.verdict is not Verdict.LEAK:
        return False, f"{tried.verdict}: {describe_as_clause(tried)}"
    rate = tried.byte_rate
    speed = f" {pace(rate, tried.axis)}" if rate else ""
    return (True, f"cuts the leak to{speed}") if improves(tried, current) else (False, f"still leaks{speed}")


def saves(base: Cost, cost: Cost) -> bool:
    """A lower steady level is no gain if the peak, which is what gets a process killed, rises by as much."""
    saved = base.steady_bytes - cost.steady_bytes
    enough = saved >= max(_ARENA_SAVING_BYTES, _SAVING_SHARE * base.steady_bytes)
    return enough and cost.peak_bytes - base.peak_bytes < saved


def effect_on_memory(base: Cost, cost: Cost) -> tuple[bool, str]:
    saved, higher = base.steady_bytes - cost.steady_bytes, cost.peak_bytes - base.peak_bytes
    if saves(base, cost):
        return True, f"saves {format_size(saved)}"
    if higher >= _ARENA_SAVING_BYTES:
        return False, f"raises the peak by {format_size(higher)}"
    return (
        False,
        f"costs {format_size(-saved)} more" if -saved >= _ARENA_SAVING_BYTES else "saves little or nothing",
    )


def line_to_paste(
    settings: Settings,
    current: Cell,
    providers: Sequence[str | tuple[str, dict[str, str]]],
    library: str | None,
    language: str | None,
) -> str:
    """`providers` are those that it was measured with."""
    ((name, value),) = settings.items()
    options: dict[str, dict[str, str]] = dict((e, {}) if isinstance(e, str) else e for e in providers)
    arenas = ["cpu:0"] if current.recordings[0].facts.arena_used else []
    if (cuda := options.get("CUDAExecutionProvider")) is not None:
        arenas.append(f"gpu:{cuda.get('device_id', 0)}")
    cure = SETTINGS[name].cure
    assert cure
    return (cure.line_in(language) or "").format(
        name=name, value=value, arenas=";".join(arenas), providers=providers, library=library
    )
