"""Applies a column's settings to sessions. It imports only the stdlib, since an export carries a copy."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from ..protocol import SessionConfig

_STRATEGIES = ("kNextPowerOfTwo", "kSameAsRequested")  # by ORT's number for each
_SHRINKAGE = "memory.enable_memory_arena_shrinkage"
# The position of `run_options`, after the session.
_RUN_OPTIONS_AT = {"run": 2, "run_with_ort_values": 2, "run_with_iobinding": 1}


class SessionSettings:
    """Call `configured` on the options of each new session, and then `read_back` on the session."""

    def __init__(self, ort: Any, config: SessionConfig) -> None:
        self._ort, self._entries, self._strategy = ort, config["entries"], config["arena_strategy"]
        self._attributes = dict(config["attributes"])
        if level := config["optimization_level"]:
            self._attributes["graph_optimization_level"] = getattr(ort.GraphOptimizationLevel, level)
        self._needs_arena = bool(self._strategy or config["shrink_arenas"])
        self._has_shared_arena = False
        self.changes_sessions = bool(self._attributes or self._entries or self._needs_arena)
        self.overridden: list[str] = []
        self.lacked_arena = False
        for name, position in _RUN_OPTIONS_AT.items() if config["shrink_arenas"] else ():
            setattr(
                ort.InferenceSession, name, self._around_run(getattr(ort.InferenceSession, name), position)
            )

    def configured(self, options: Any) -> Any:
        options = options or self._ort.SessionOptions()
        for name, value in self._attributes.items():
            setattr(options, name, value)
        for key, value in {**self._entries, **self._arena_entries(options)}.items():
            _add_once(options.get_session_config_entry, options.add_session_config_entry, key, value)
        return options

    def _arena_entries(self, options: Any) -> dict[str, str]:
        """The CPU's arena takes a strategy only if it is the environment's, shared by the sessions."""
        ort, strategy = self._ort, self._strategy
        if not (strategy and options.enable_cpu_mem_arena):
            return {}
        if not self._has_shared_arena:
            place = ort.OrtMemoryInfo(
                "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
            )
            ort.create_and_register_allocator(place, ort.OrtArenaCfg(0, _STRATEGIES.index(strategy), -1, -1))
            self._has_shared_arena = True
        return {"session.use_env_allocators": "1"}

    def read_back(self, session: Any) -> None:
        if not (self._attributes or self._needs_arena):
            return
        actual = session.get_session_options()
        for name, value in self._attributes.items():
            if getattr(actual, name) != value and name not in self.overridden:
                self.overridden.append(name)
        arenas = ["cpu:0"] if actual.enable_cpu_mem_arena else []
        if cuda := session.get_provider_options().get("CUDAExecutionProvider"):
            arenas.append(f"gpu:{cuda.get('device_id', 0)}")
        session._arenas_to_shrink = ";".join(arenas)
        self.lacked_arena |= not arenas

    def _around_run(self, run: Callable[..., Any], position: int) -> Any:
        @functools.wraps(run)
        def shrinking(session: Any, *args: Any, **kw: Any) -> Any:
            if not session._arenas_to_shrink:
                return run(session, *args, **kw)
            given = args[position] if len(args) > position else kw.pop("run_options", None)
            options = given or self._ort.RunOptions()
            _add_once(
                options.get_run_config_entry,
                options.add_run_config_entry,
                _SHRINKAGE,
                session._arenas_to_shrink,
            )
            return run(session, *args[:position], run_options=options, **kw)

        return shrinking


def _add_once(get: Callable[[str], str], add: Callable[[str, str], None], key: str, value: str) -> None:
    """ORT logs a warning each time that an entry is overwritten."""
    with contextlib.suppress(RuntimeError):
        if get(key) == value:
            return
    add(key, value)
