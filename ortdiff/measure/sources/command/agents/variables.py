"""The environment variables that put the agents into a command, and tell them what to do."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from ortdiff.agents.protocol import SessionConfig
from ortdiff.measure.sources.base import RunPlan
from ortdiff.model.recording import Role
from ortdiff.plan.cells import CellSpec
from ortdiff.providers.model import CPU, ProviderList
from ortdiff.providers.table import CUDA
from ortdiff.settings.apply import PROVIDER_CHANGES, SESSION_CHANGES, providers_with, session_config
from ortdiff.system.processes.launch import FORCED_VARIABLES, NO_FAST_BINS

_SITE = Path(__file__).parents[4] / "agents" / "python" / "site"
# ORT's numbers for them.
_LEVELS = {"ORT_DISABLE_ALL": 0, "ORT_ENABLE_BASIC": 1, "ORT_ENABLE_EXTENDED": 2, "ORT_ENABLE_ALL": 99}
_STRATEGIES = {"kNextPowerOfTwo": 0, "kSameAsRequested": 1}
# The optimising compiler takes megabytes of native memory at any time, and a collection may leave dead space.
_QUIET_JVM = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:TieredStopAtLevel=1 -XX:MarkSweepDeadRatio=0 "
    "-XX:-UseDynamicNumberOfCompilerThreads -XX:-UseDynamicNumberOfGCThreads"
)
_SMALL_JAVA_HEAP = "-Xmn16m"
_SMALL_GO_HEAP = {"GOGC": "5"}  # or garbage rises in a line for the first 4 MB


def with_agents(
    variables: Mapping[str, str], spec: CellSpec, version: str, plan: RunPlan, socket: str, probe: Path | None
) -> dict[str, str]:
    assert spec.target.command
    holds, is_judged = not spec.target.command.load, not plan.as_in_production
    session = session_config(spec.settings | SESSION_CHANGES.get(plan.role, {}), spec.replays)
    settings = spec.settings | PROVIDER_CHANGES.get(plan.role, {})
    # In the CPU's column, a program keeps whatever providers it asks for.
    is_forced = spec.provider.ort_name != CPU and not spec.provider.plugin
    providers = providers_with(settings, spec.provider.for_session(version)) if is_forced else []
    common = {"socket": socket, "holds": holds, "no_huge_pages": is_judged}
    python = common | {"provider": spec.provider.ort_name, "providers": providers, "session": session}
    changed = {**variables, "ORTDIFF_AGENT": json.dumps(python)}

    def add(name: str, first: object, separator: str) -> None:
        changed[name] = separator.join(filter(None, [str(first), changed.get(name)]))

    add("PYTHONPATH", _SITE, os.pathsep)
    if probe:
        lines = [*((name, value) for name, value in common.items() if value), *_for_probe(session, providers)]
        changed["ORTDIFF_PROBE"] = "\n".join(f"{name}={value}" for name, value in lines)
        # By its name alone where its path has a character that would split it.
        is_plain = not {" ", ":"} & set(str(probe))
        add("LD_PRELOAD", probe if is_plain else probe.name, " ")
        if not is_plain:
            add("LD_LIBRARY_PATH", probe.parent, os.pathsep)
        add("ASAN_OPTIONS", "verify_asan_link_order=0", ":")
    if is_judged:
        changed |= FORCED_VARIABLES
        add("JAVA_TOOL_OPTIONS", _QUIET_JVM, " ")
    if is_judged and plan.role is not Role.UNTOUCHED:
        changed = _SMALL_GO_HEAP | changed
        for name, value in NO_FAST_BINS.items():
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
