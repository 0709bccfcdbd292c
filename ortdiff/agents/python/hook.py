"""The one hook around sessions: checks providers, and notes models and input shapes."""

from __future__ import annotations

import functools
import os
from typing import Any, Callable

from .heap import Heap
from .placement import Profiler
from .shapes import ShapeCounter

# Caps what the hook remembers, so that it cannot itself look like a leak.
MAX_MODELS = 16


class SessionHook:
    def __init__(self, provider: str, heap: Heap, profiler: Profiler | None):
        self._provider = provider
        self._heap = heap
        self._profiler = profiler
        self._models: list[tuple[str | int, str]] = []
        self.shapes = ShapeCounter()
        self.facts: dict[str, Any] = {"sessions": 0, "allocator": heap.allocator}

    def install(self, ort: Any) -> None:
        """Patch the class in place, so that every way of importing or subclassing it is covered."""
        session_class = ort.InferenceSession
        session_class.__init__ = self._around_init(session_class.__init__, ort.SessionOptions)
        session_class.set_providers = self._around_set_providers(session_class.set_providers)
        self.shapes.install(ort)

    def _around_init(self, create: Callable[..., None], new_options: Callable[[], Any]) -> Any:
        @functools.wraps(create)
        def __init__(
            session: Any, path_or_bytes: Any, sess_options: Any = None, *args: Any, **kw: Any
        ) -> None:
            model = self._note_model(path_or_bytes, (args, kw))
            profiler = self._profiler if self._profiler and self._profiler.wants(model) else None
            if profiler:
                sess_options = sess_options or new_options()
                with profiler.watching(model, session, sess_options):
                    create(session, path_or_bytes, sess_options, *args, **kw)
            else:
                create(session, path_or_bytes, sess_options, *args, **kw)
            self._note_session(session, sess_options)

        return __init__

    def _around_set_providers(self, set_providers: Callable[..., None]) -> Any:
        # ORT itself calls this to fall back to the CPU when a run fails.
        @functools.wraps(set_providers)
        def checked(session: Any, *args: Any, **kw: Any) -> None:
            set_providers(session, *args, **kw)
            self._check_provider(session)

        return checked

    def _note_model(self, model: Any, arguments: object) -> int | None:
        """Its number. The same model with other providers or options is another, since its nodes may move."""
        if not isinstance(model, (str, bytes, os.PathLike)):
            return None
        key = hash(model) if isinstance(model, bytes) else os.path.abspath(model), repr(arguments)
        if key in self._models:
            return self._models.index(key)
        if len(self._models) >= MAX_MODELS:
            return None
        self._models.append(key)
        self.facts["models"] = len(self._models)
        self.facts["model_paths"] = [path for path, _ in self._models if isinstance(path, str)]
        return len(self._models) - 1

    def _note_session(self, session: Any, options: Any) -> None:
        self._check_provider(session)
        if not self.facts["sessions"]:
            self.facts["heap_at_first_session"] = self._heap.live_bytes()
        self.facts["sessions"] += 1
        if getattr(options, "enable_cpu_mem_arena", True):
            self.facts["arena_used"] = True
        if getattr(options, "enable_mem_pattern", True):
            self.facts["pattern_used"] = True

    def _check_provider(self, session: Any) -> None:
        providers = session.get_providers()
        if self._provider not in providers:
            self.facts["fell_back_to"] = providers
