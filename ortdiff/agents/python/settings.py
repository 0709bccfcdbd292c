"""Applies a column's settings to every session. Needs only the stdlib, since an export carries a copy."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable

_ATTRIBUTES = ("enable_cpu_mem_arena", "enable_mem_pattern", "intra_op_num_threads", "inter_op_num_threads")
_LEVELS = {
    "disable": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
_STRATEGIES = ("kNextPowerOfTwo", "kSameAsRequested")  # by ORT's number for each
_SHRINKAGE = "memory.enable_memory_arena_shrinkage"
# The position of `run_options`, after the session.
_RUN_OPTIONS_AT = {"run": 2, "run_with_ort_values": 2, "run_with_iobinding": 1}


class SessionSettings:
    def __init__(self, ort: Any, values: dict[str, Any]) -> None:
        self._ort, self._values = ort, values
        self.unapplied: dict[str, str] = {}  # why, by setting
        self._attributes = {name: values[name] for name in _ATTRIBUTES if name in values}
        if level := values.get("graph_optimization_level"):
            self._attributes["graph_optimization_level"] = getattr(ort.GraphOptimizationLevel, _LEVELS[level])
        self._entries = {name[7:]: str(value) for name, value in values.items() if name.startswith("config.")}
        self._has_shared_arena = False

    def install(self) -> None:
        session_class = self._ort.InferenceSession
        if self._values:
            session_class.__init__ = self._around_init(session_class.__init__)
        if self._values.get("arena_shrinkage"):
            for name, position in _RUN_OPTIONS_AT.items():
                setattr(session_class, name, self._around_run(getattr(session_class, name), position))

    def _around_init(self, create: Callable[..., None]) -> Any:
        @functools.wraps(create)
        def __init__(
            session: Any, path_or_bytes: Any, sess_options: Any = None, *args: Any, **kw: Any
        ) -> None:
            options = sess_options or self._ort.SessionOptions()
            for name, value in self._attributes.items():
                setattr(options, name, value)
            for key, value in {**self._entries, **self._arena_entries(options)}.items():
                _add_once(options.get_session_config_entry, options.add_session_config_entry, key, value)
            create(session, path_or_bytes, options, *args, **kw)
            self._read_back(session)

        return __init__

    def _arena_entries(self, options: Any) -> dict[str, str]:
        """The CPU's arena takes a strategy only if it is the environment's, shared by the sessions."""
        ort, strategy = self._ort, self._values.get("arena_extend_strategy")
        if not (strategy and options.enable_cpu_mem_arena):
            return {}
        if not self._has_shared_arena:
            place = ort.OrtMemoryInfo(
                "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
            )
            ort.create_and_register_allocator(place, ort.OrtArenaCfg(0, _STRATEGIES.index(strategy), -1, -1))
            self._has_shared_arena = True
        return {"session.use_env_allocators": "1"}

    def _read_back(self, session: Any) -> None:
        if not (self._attributes or {"arena_shrinkage", "arena_extend_strategy"} & self._values.keys()):
            return
        actual = session.get_session_options()
        for name, value in self._attributes.items():
            if getattr(actual, name) != value:
                self.unapplied[name] = "ORT overrode it"
        arenas = ["cpu:0"] if actual.enable_cpu_mem_arena else []
        if cuda := session.get_provider_options().get("CUDAExecutionProvider"):
            arenas.append(f"gpu:{cuda.get('device_id', 0)}")
        session._arenas_to_shrink = ";".join(arenas)
        for name in ("arena_shrinkage", "arena_extend_strategy"):
            if self._values.get(name) and not arenas:
                self.unapplied[name] = "a session has no arena"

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
