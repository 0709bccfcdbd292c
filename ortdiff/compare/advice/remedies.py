"""Which settings are worth trying for a diagnosis, whether each helped, and how to apply it."""

from collections.abc import Sequence

from ortdiff.compare.advice.releases import cures, improves
from ortdiff.model.advice import Cost
from ortdiff.model.verdict import Verdict
from ortdiff.results.model import Cell, Memory, Settings
from ortdiff.settings import ALLOCATOR, ARENA, PATTERN, SHRINKAGE, STRATEGY, TRIM
from ortdiff.units import MIB, format_size
from ortdiff.verdict import wording as reasons
from ortdiff.verdict.axis import by_step

_SAVING_BYTES, _SAVING_SHARE = 16 * MIB, 0.1
_ARENA_SAVING_BYTES = 8 * MIB
_OF_THE_ALLOCATOR: list[Settings] = [
    {TRIM: True},
    {"MALLOC_MMAP_THRESHOLD_": 131072},
    {"MALLOC_ARENA_MAX": 1},
    {ALLOCATOR: "jemalloc"},
]
_PASTE = {
    ARENA: "session_options.enable_cpu_mem_arena = False",
    PATTERN: "session_options.enable_mem_pattern = False",
    SHRINKAGE: 'run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "{arenas}")',
    STRATEGY: "providers = {providers}",
    TRIM: 'ctypes.CDLL("libc.so.6").malloc_trim(0)  # after each step',
    ALLOCATOR: "export LD_PRELOAD={library}",
}


def worth_trying(current: Cell) -> list[Settings]:
    main = current.traces[0]
    on_gpu = bool(current.gpu and current.gpu.steady_bytes)
    of_ort: list[Settings] = [{ARENA: False}, {SHRINKAGE: True}] if main.arena_used or on_gpu else []
    of_ort += [{STRATEGY: "kSameAsRequested"}] if on_gpu else []
    pattern: list[Settings] = [{PATTERN: False}] if main.pattern_used else []
    if current.verdict is Verdict.LEAK:
        # No allocator can free what is still alive. It may be the cause only where that cannot be seen.
        tried = (
            pattern
            + of_ort
            + (_OF_THE_ALLOCATOR if current.memory is Memory.RESIDENT or main.outside else [])
        )
    elif current.verdict is Verdict.BOUNDED:
        tried = of_ort + pattern + _OF_THE_ALLOCATOR
    elif current.verdict is Verdict.CLEAN and not _is_large(current):
        tried = []
    else:
        tried = _OF_THE_ALLOCATOR + of_ort
    return [settings for settings in tried if settings.keys().isdisjoint(current.settings)]


def _is_large(cell: Cell) -> bool:
    return bool(cell.footprint and cell.footprint.peak_bytes >= 2 * _SAVING_BYTES)


def effect_on_leak(current: Cell, tried: Cell) -> tuple[bool, str]:
    if tried.ineffective_settings:
        return False, "did not take effect"
    if cures(tried, current):
        return True, f"stops the leak ({reasons.under_limit(by_step(tried))})"
    if tried.verdict.rules_out_leak:
        return False, "no leak showed, but the run could not rule it out"
    if tried.verdict is not Verdict.LEAK:
        return False, f"{tried.verdict}: {tried.reason.removesuffix('.')}"
    rate = by_step(tried).bytes_per_iteration
    pace = f" {reasons.pace(tried, rate)}" if rate else ""
    return (True, f"cuts the leak to{pace}") if improves(tried, current) else (False, f"still leaks{pace}")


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
) -> str:
    """`providers` are those that it was measured with."""
    ((name, value),) = settings.items()
    options: dict[str, dict[str, str]] = dict((e, {}) if isinstance(e, str) else e for e in providers)
    arenas = ["cpu:0"] if current.traces[0].arena_used else []
    if (cuda := options.get("CUDAExecutionProvider")) is not None:
        arenas.append(f"gpu:{cuda.get('device_id', 0)}")
    template = _PASTE.get(name, f"export {name}={value}")
    return template.format(arenas=";".join(arenas), providers=providers, library=library)
