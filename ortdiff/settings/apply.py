"""Turns a column's settings into environment variables, provider options, and what the agent sets."""

import ctypes.util
import functools
import os
import sys

from ortdiff.agents.protocol import SessionConfig
from ortdiff.builds.providers.model import CPU, Provider, ProviderList
from ortdiff.builds.providers.table import CUDA
from ortdiff.builds.recipe import BuildError
from ortdiff.results.cell import Settings
from ortdiff.results.recording import Role
from ortdiff.results.verdict import Verdict
from ortdiff.settings.table import (
    ALLOCATOR,
    ALLOCATORS,
    ARENA,
    CONFIG,
    PATTERN,
    PROVIDER,
    STRATEGY,
    How,
    setting_named,
)

_NO_CPU_FALLBACK = "session.disable_cpu_ep_fallback"
_OPTIMIZATION_LEVELS = {
    "disable": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


# What each cross-check changes: in every session's options, only in its provider's, or in the environment.
SESSION_CHANGES: dict[Role, Settings] = {Role.ARENA_OFF: {ARENA: False}, Role.PATTERN_OFF: {PATTERN: False}}
PROVIDER_CHANGES: dict[Role, Settings] = {Role.GPU_ARENA_EXACT: {STRATEGY: "kSameAsRequested"}}
MALLOC_CHANGES: dict[Role, Settings] = {Role.MMAP_THRESHOLD: {"MALLOC_MMAP_THRESHOLD_": 131072}}


def _applied_as(how: How, settings: Settings) -> Settings:
    return {name: value for name, value in settings.items() if setting_named(name).how is how}


@functools.cache
def find_allocator(name: str) -> str | None:
    found = map(ctypes.util.find_library, ALLOCATORS[name][0]) if sys.platform == "linux" else iter(())
    return next(filter(None, found), None)


def variables_of(settings: Settings) -> dict[str, str]:
    """Raises BuildError."""
    variables = {name: str(value) for name, value in _applied_as(How.MALLOC_VARIABLE, settings).items()}
    if (allocator := str(settings.get(ALLOCATOR))) in ALLOCATORS:
        library = find_allocator(allocator)
        if library is None:
            cure = f"on Debian, 'apt install {ALLOCATORS[allocator][1]}'"
            raise BuildError(f"{allocator} cannot be preloaded on this machine; {cure}.", Verdict.UNAVAILABLE)
        variables["LD_PRELOAD"] = " ".join([library, *os.environ.get("LD_PRELOAD", "").split()])
    return variables


def _forbids_cpu(settings: Settings) -> bool:
    return str(settings.get(CONFIG + _NO_CPU_FALLBACK)) == "1"


def check_against_provider(settings: Settings, provider: Provider) -> None:
    """Raises BuildError for a pair that ORT would refuse in every session."""
    if provider.ort_name == CPU and _forbids_cpu(settings):
        reason = f"{_NO_CPU_FALLBACK}=1 forbids the CPU provider, so it needs another one."
        raise BuildError(reason, Verdict.UNAVAILABLE)


def providers_with(settings: Settings, providers: ProviderList) -> ProviderList:
    own = {
        name.removeprefix(PROVIDER): str(v) for name, v in _applied_as(How.PROVIDER_OPTION, settings).items()
    }
    arena = {name: str(value) for name, value in _applied_as(How.ARENA_STRATEGY, settings).items()}
    entries: ProviderList = []
    for position, entry in enumerate(providers):
        name, options = (entry, {}) if isinstance(entry, str) else entry
        if position and name == CPU and _forbids_cpu(settings):
            continue
        options = options | (own if position == 0 and name != CPU else {}) | (arena if name == CUDA else {})
        entries.append((name, options) if options else name)
    return entries


def session_config(settings: Settings, replays: bool = False) -> SessionConfig:
    def value_of(how: How) -> bool | int | str:
        return next(iter(_applied_as(how, settings).values()), "")

    return SessionConfig(
        attributes=_applied_as(How.SESSION_ATTRIBUTE, settings),
        optimization_level=_OPTIMIZATION_LEVELS.get(str(value_of(How.OPTIMIZATION_LEVEL))),
        entries={
            name.removeprefix(CONFIG): str(v) for name, v in _applied_as(How.CONFIG_ENTRY, settings).items()
        },
        arena_strategy=str(value_of(How.ARENA_STRATEGY)) or None,
        shrink_arenas=bool(value_of(How.ARENA_SHRINKAGE)),
        trim_after_step=bool(value_of(How.TRIM)),
        replays=replays,
    )
