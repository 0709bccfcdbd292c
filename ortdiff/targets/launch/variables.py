"""The environment variables that put the agents into a program, and tell them what to do."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ortdiff.agents.protocol import Config, SessionConfig
from ortdiff.builds.providers.model import CPU, ProviderList
from ortdiff.builds.providers.table import CUDA
from ortdiff.results.recording import Role
from ortdiff.settings.apply import PROVIDER_CHANGES, SESSION_CHANGES, providers_with, session_config
from ortdiff.system.processes.launch import FORCED_VARIABLES, NO_THREAD_CACHE
from ortdiff.targets.cells import CellSpec

_SITE = Path(__file__).parents[2] / "agents" / "python" / "site"
# ORT's numbers for them.
_LEVELS = {"ORT_DISABLE_ALL": 0, "ORT_ENABLE_BASIC": 1, "ORT_ENABLE_EXTENDED": 2, "ORT_ENABLE_ALL": 99}
_STRATEGIES = {"kNextPowerOfTwo": 0, "kSameAsRequested": 1}
# The optimising compiler takes megabytes of native memory at any time, and a collection may leave dead space.
# Soft references would all be dropped after some 30 s, and that fall would hide a small leak.
_QUIET_JVM = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:TieredStopAtLevel=1 -XX:MarkSweepDeadRatio=0 "
    "-XX:-UseDynamicNumberOfCompilerThreads -XX:-UseDynamicNumberOfGCThreads -XX:SoftRefLRUPolicyMSPerMB=0"
)
_SMALL_JAVA_HEAP = "-Xmn16m"
_SMALL_GO_HEAP = {"GOGC": "5"}  # or garbage rises in a line for the first 4 MB
_START_AGENT = "with open({0!a}, 'rb') as f: exec(f.read(), {{'__file__': {0!a}, '__name__': 'ortdiff'}})"
# Freed blocks would wait there, and read as growth.
_NO_QUARANTINE = "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"


@dataclass(frozen=True)
class Agents:
    """For one start."""

    port: int
    token: str
    probe: Path | None
    role: Role
    is_judged: bool  # and so not as in production
    rate_per_s: float | None
    profile_folder: str | None
    is_traced: bool


def with_agents(variables: Mapping[str, str], spec: CellSpec, version: str, agents: Agents) -> dict[str, str]:
    command, provider, probe, role = spec.target.command, spec.provider, agents.probe, agents.role
    holds, is_judged = not (command and command.load), agents.is_judged
    session = session_config(spec.settings | SESSION_CHANGES.get(role, {}), spec.replays)
    providers = providers_with(spec.settings | PROVIDER_CHANGES.get(role, {}), provider.for_session(version))
    config = Config(
        port=agents.port,
        token=agents.token,
        holds=holds,
        counts_steps=spec.target.takes_steps,
        no_huge_pages=is_judged,
        is_traced=agents.is_traced,
        provider=provider.ort_name,
        # In the CPU's column, a command keeps whatever providers it asks for.
        providers=[] if command and provider.ort_name == CPU else providers,
        plugin=provider.plugin_module,
        session=session,
        exact_gpu_arena=role is Role.GPU_ARENA_EXACT,
        profile_folder=agents.profile_folder,
        rate_per_s=agents.rate_per_s,
    )
    changed = {**variables, "ORTDIFF_AGENT": json.dumps(config)}

    def add(name: str, first: object, separator: str) -> None:
        changed[name] = separator.join(filter(None, [str(first), changed.get(name)]))

    add("PYTHONPATH", _SITE, os.pathsep)
    if probe:
        python = f"exec({_START_AGENT.format(str(_SITE / 'sitecustomize.py'))!a}, {{}})"
        own = {"port": agents.port, "token": agents.token, "site": _SITE, "python": python}
        lines = [*own.items(), *_for_probe(session, [] if provider.plugin else providers)]
        lines += [(name, 1) for name, is_set in (("holds", holds), ("no_huge_pages", is_judged)) if is_set]
        changed["ORTDIFF_PROBE"] = "\n".join(f"{name}={value}" for name, value in lines)
        # By its name alone where its path has a character that would split it.
        is_plain = not {" ", ":"} & set(str(probe))
        add("LD_PRELOAD", probe if is_plain else probe.name, " ")
        if not is_plain:
            add("LD_LIBRARY_PATH", probe.parent, os.pathsep)
        changed |= {} if holds else {"ORTDIFF_SERVER": "1"}
        add("ASAN_OPTIONS", "verify_asan_link_order=0", ":")
    if is_judged:
        changed |= FORCED_VARIABLES
        add("JAVA_TOOL_OPTIONS", _QUIET_JVM, " ")
    if is_judged and role is not Role.UNTOUCHED:
        changed = _SMALL_GO_HEAP | changed
        add("ASAN_OPTIONS", _NO_QUARANTINE, ":")
        for name, value in NO_THREAD_CACHE.items():
            add(name, value, ":")
    return changed


def with_small_heaps(variables: Mapping[str, str]) -> dict[str, str]:
    """For a run with no probe. Garbage would rise in a line for as long as its runtime has room for it."""
    options = f"{_SMALL_JAVA_HEAP} {variables.get('JAVA_TOOL_OPTIONS', '')}".strip()
    return _SMALL_GO_HEAP | {**variables, "JAVA_TOOL_OPTIONS": options}


def _for_probe(session: SessionConfig, providers: ProviderList) -> Iterator[tuple[str, object]]:
    yield from ((f"session.{name}", int(value)) for name, value in session["attributes"].items())
    yield from ((f"session.entry.{key}", value) for key, value in session["entries"].items())
    if level := session["optimization_level"]:
        yield "session.optimization_level", _LEVELS[level]
    if strategy := session["arena_strategy"]:
        yield "session.arena_strategy", _STRATEGIES[strategy]
    options = dict((each, {}) if isinstance(each, str) else each for each in providers)
    for name in (name for name in options if name != CPU):
        brief = name.removesuffix("ExecutionProvider")
        yield "session.provider", brief
        yield from ((f"option.{brief}.{key}", value) for key, value in options[name].items())
    if session["shrink_arenas"]:
        gpu = [f"gpu:{options[CUDA].get('device_id', 0)}"] if CUDA in options else []
        yield "arenas_to_shrink", ";".join(["cpu:0", *gpu])
    if session["trim_after_step"]:
        yield "trim_after_step", 1
