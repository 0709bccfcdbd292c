"""Which settings are worth trying for a diagnosis, whether each helped, and how to apply it."""

from collections.abc import Sequence

from ortdiff.compare.advice.releases import cures, improves
from ortdiff.results.advice import Cost, Remedy
from ortdiff.results.cell import Cell, Settings
from ortdiff.results.finding import Memory
from ortdiff.results.recording import Capability
from ortdiff.results.verdict import Verdict
from ortdiff.settings.table import SETTINGS, Suspect
from ortdiff.units import MIB, format_size
from ortdiff.verdict.wording import pace, under_limit

_SAVING_BYTES, _SAVING_SHARE = 16 * MIB, 0.1
_LEAST_BYTES = 8 * MIB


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
        return True, f"stops the leak ({under_limit(tried.byte_limit, tried)})"
    if tried.verdict.rules_out_leak:
        return False, "no leak showed, but the run could not rule it out"
    if tried.verdict is not Verdict.LEAK:
        return False, f"{tried.verdict}: {tried.reason.removesuffix('.')}"
    rate = tried.byte_rate
    speed = f" {pace(rate, tried.axis)}" if rate else ""
    return (True, f"cuts the leak to{speed}") if improves(tried, current) else (False, f"still leaks{speed}")


def savings(base: Cost, cost: Cost) -> tuple[int, int]:
    """At the peak, which is what gets a process killed, and over the whole run."""
    return base.peak_bytes - cost.peak_bytes, (base.steady_bytes or 0) - (cost.steady_bytes or 0)


def saves(base: Cost, cost: Cost) -> bool:
    """Enough of either, without losing as much of the other."""
    peak, level = savings(base, cost)
    shares = (peak, base.peak_bytes), (level, base.steady_bytes or 0)
    return peak + level > 0 and any(saved >= max(_LEAST_BYTES, _SAVING_SHARE * of) for saved, of in shares)


def worth_of(remedy: Remedy) -> float:
    """A saving that doubles the time counts half."""
    return ((remedy.saved_bytes or 0) + (remedy.peak_saved_bytes or 0)) / max(1, remedy.time_factor or 1)


def time_factor(base: Cost | None, cost: Cost | None) -> float | None:
    return (
        round(cost.step_seconds / base.step_seconds, 2)
        if base and cost and base.step_seconds and cost.step_seconds
        else None
    )


def on_time(base: Cost | None, cost: Cost | None) -> str:
    """A clause on what a change costs in time. It is empty where nothing was timed."""
    if not (base and cost and base.step_spread and cost.step_spread and (factor := time_factor(base, cost))):
        return ""
    if cost.step_spread[0] == cost.step_spread[1]:  # one process says little
        return ""
    if factor == 1 or (
        cost.step_spread[0] <= base.step_spread[1] and base.step_spread[0] <= cost.step_spread[1]
    ):
        return ", at about the same speed"
    return f", and takes {abs(factor - 1):.0%} {'more' if factor > 1 else 'less'} time"


def effect_on_memory(base: Cost, cost: Cost) -> tuple[bool, str]:
    def change(what: str, before: int, after: int) -> str:
        if abs(before - after) < max(_LEAST_BYTES, _SAVING_SHARE / 2 * before):
            return f"leaves {what} as it is"
        verb = "cuts" if after < before else "raises"
        return f"{verb} {what} from {format_size(before)} to {format_size(after)}"

    peak = change("the peak", base.peak_bytes, cost.peak_bytes)
    level = change("the median over time", base.steady_bytes or 0, cost.steady_bytes or 0)
    if saves(base, cost):
        return True, f"{peak}, {level}{on_time(base, cost)}"
    return False, next(
        (each for each in (peak, level) if each.startswith("raises")), "saves little or nothing"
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
