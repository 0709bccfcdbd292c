"""Finds the settings that did not take effect."""

import functools
from dataclasses import dataclass
from pathlib import Path

from ortdiff.builds.providers.model import CPU, Provider
from ortdiff.results.cell import Settings
from ortdiff.results.measurement import IneffectiveSetting, NoEffect
from ortdiff.settings.table import ALLOCATORS, How, Value, setting_named

_CHUNK_BYTES = 1 << 22


@dataclass(frozen=True)
class Observed:
    """What was seen in the process that had the settings."""

    allocator: str | None = None  # the one that it really had
    sessions: int = 0
    overridden: tuple[str, ...] = ()  # the attributes of SessionOptions that ORT changed
    lacked_arena: bool = False  # a session had no arena
    had_agent: bool = True


def ineffective_settings(
    settings: Settings, provider: Provider, library_folder: Path, seen: Observed
) -> tuple[IneffectiveSetting, ...]:
    def cause_of(name: str, value: Value) -> NoEffect | None:
        how = setting_named(name).how
        if how is How.PRELOAD:
            is_expected = seen.allocator == value or (value == "system" and seen.allocator not in ALLOCATORS)
            return NoEffect.OTHER_ALLOCATOR if seen.allocator and not is_expected else None
        if how is How.MALLOC_VARIABLE:
            return None if seen.allocator in (None, "glibc") else NoEffect.NOT_GLIBC
        if not seen.had_agent:
            return NoEffect.NO_AGENT
        if how is not How.TRIM and not seen.sessions:
            return NoEffect.NO_SESSION
        if how is How.PROVIDER_OPTION and provider.ort_name == CPU:
            return NoEffect.CPU_TAKES_NO_OPTIONS
        if how in (How.PROVIDER_OPTION, How.CONFIG_ENTRY):
            is_known = provider.plugin or _is_known(name.partition(".")[2], library_folder)
            return None if is_known else NoEffect.UNKNOWN_KEY
        if how in (How.ARENA_SHRINKAGE, How.ARENA_STRATEGY):
            return NoEffect.NO_ARENA if value and seen.lacked_arena else None
        return NoEffect.OVERRIDDEN if name in seen.overridden else None

    causes = ((name, value, cause_of(name, value)) for name, value in settings.items())
    return tuple(
        IneffectiveSetting(name, value, cause, seen.allocator) for name, value, cause in causes if cause
    )


@functools.cache
def _is_known(key: str, folder: Path) -> bool:
    """ORT ignores a key that it does not know, but one that it reads is spelled out in its binaries."""
    # A provider's own entries are put together from its name and the option's.
    wanted = (key.rpartition(".")[2] if key.startswith("ep.") and key.count(".") > 1 else key).encode()
    for path in sorted(folder.glob("*onnxruntime*.*"), key=lambda path: "pybind" not in path.name):
        with path.open("rb") as file:
            tail = b""
            while chunk := file.read(_CHUNK_BYTES):
                if wanted + b"\0" in tail + chunk:
                    return True
                tail = chunk[-len(wanted) :]
    return False
