"""What the agent looks at: it watches ORT's sessions, reads the heap, and looks into containers."""

from __future__ import annotations

import threading
import time
from typing import Any, Callable

from ..protocol import ContainerName, ContainerSize, Scope, Seen, SessionConfig, Weight
from . import containers, scopes
from .cuda import Cuda
from .failures import describe_failure
from .heap import Collector, Heap, clear_caches
from .hook import NewSession, SessionHook
from .placement import Profiler
from .probe import own_blocks
from .replay import Replay
from .sessions import SessionWatcher
from .settings import SessionSettings
from .shapes import ShapeCounter


class Inspector:
    def __init__(self) -> None:
        self._heap = Heap()
        self._cuda = Cuda()
        self._shapes = ShapeCounter()
        self._garbage_bytes = self._own_bytes = 0
        self._collector = Collector()
        self._replay: Replay | None = None
        self._warmed_up = dict.fromkeys(("sizes", "name", "weights", "frames"), False)
        self.seen = Seen(allocator=self._heap.allocator, runtime="python")
        self._watch_threads()

    def _watch_threads(self) -> None:
        usual = threading.excepthook

        def on_death(death: Any) -> None:
            if isinstance(death.exc_value, Exception):
                self.seen.thread_error = self.seen.thread_error or describe_failure(death.exc_value)
            usual(death)

        threading.excepthook = on_death

    def _watch_sessions(
        self, ort: Any, provider: str, config: SessionConfig, profiler: Profiler | None
    ) -> None:
        self.seen.version = ort.__version__
        self._replay = Replay(ort) if config["replays"] and not profiler else None
        watcher = SessionWatcher(provider, self._heap, profiler, self.seen)
        self._hook = SessionHook(ort, watcher.check_provider)
        self._hook.add(watcher.around_session)
        self._shapes.install(ort)
        self._settings = SessionSettings(ort, config)
        if self._settings.changes_sessions:
            self._hook.add(self._apply_settings)

    def _apply_settings(self, new: NewSession, create: Callable[[], None]) -> None:
        new.options = self._settings.configured(new.options)
        create()
        self._settings.read_back(new.session)
        self.seen.overridden, self.seen.lacked_arena = self._settings.overridden, self._settings.lacked_arena

    def read_heap(self, collect: bool, trim: bool) -> dict[str, int]:
        clear_caches()
        signals = self._heap.read()
        if collect and not (trim and self._collector.may_skip()):
            before = signals.get("heap", 0)
            self._collector.collect()
            signals = self._heap.read()
            self._garbage_bytes += max(0, before - signals.get("heap", 0))
        mapped = self._heap.mapped_beside(signals)
        if trim:
            self._heap.trim()
        if signals:  # as free space, so that the two still add up to what malloc has mapped
            signals = {
                "heap": signals["heap"] - self._own_bytes,
                "heap_free": signals["heap_free"] + self._own_bytes,
            }
        calls = {"ort_calls": self._replay.real_calls} if self._replay else {}
        return {**signals, **mapped, **calls, "garbage": self._garbage_bytes}

    def wait_for_gpu(self) -> list[str]:
        return self._cuda.wait_until_idle()

    def container_sizes(self) -> tuple[list[ContainerSize], float]:
        self._warm_up("sizes", containers.sizes)
        began = time.thread_time()
        return containers.sizes(), time.thread_time() - began

    def container_name(self, address: int) -> ContainerName | None:
        self._warm_up("name", lambda: containers.name_at(address))
        return containers.name_at(address)

    def container_scopes(self, address: int, dotted_names: list[str]) -> list[Scope]:
        self._warm_up("name", lambda: scopes.scopes_at(address, dotted_names))
        return scopes.scopes_at(address, dotted_names)

    def container_weights(self, wanted: list[tuple[int, int]]) -> list[Weight | None]:
        self._warm_up("weights", lambda: containers.weights(wanted, self.seen.arena_used))
        return containers.weights(wanted, self.seen.arena_used)

    def _warm_up(self, kind: str, call: Callable[[], object]) -> None:
        """A first call leaves memory behind, such as frame objects, which is not the target's growth."""
        if self._warmed_up[kind] or self._collector.is_slow:  # a heap so large does not show as little
            return
        self._warmed_up[kind] = kind != "name"  # since each name may be in other frames
        before = self.read_heap(collect=True, trim=False).get("heap", 0)
        own_blocks(1)  # only before a collection, or CPython's free lists would hand those to the program
        try:
            call()
        finally:
            own_blocks(0)
        left = self.read_heap(collect=True, trim=False).get("heap", 0) - before
        self._own_bytes += left
