"""Notes the model, the options and the providers of each session."""

from __future__ import annotations

import os
from typing import Any, Callable

from ..protocol import Seen
from .heap import Heap
from .hook import NewSession
from .placement import Profiler
from .providers import CPU, leave_out_forbidden_cpu, noting_refusal, use_engine_cache

# Caps what is remembered, so that it cannot itself look like a leak.
MAX_MODELS = 16


class SessionWatcher:
    def __init__(self, provider: str, heap: Heap, profiler: Profiler | None, seen: Seen) -> None:
        self._provider, self._heap, self._profiler, self._seen = provider, heap, profiler, seen
        self._models: list[tuple[str | int, str]] = []

    def around_session(self, new: NewSession, create: Callable[[], None]) -> None:
        known = len(self._models)
        model = self._number_of(new.model, new.keywords)
        if self._provider != CPU:
            leave_out_forbidden_cpu(new)
            # Later sessions build their engines as in the user's program, since building may be what leaks.
            if model == known:
                use_engine_cache(new, known)
        if self._profiler and self._profiler.wants(model):
            with noting_refusal(self._seen):
                self._profiler.profile(model, new, create)
        else:
            create()
        self.check_provider(new.session)
        seen = self._seen
        if not seen.sessions:
            seen.heap_at_first_session = self._heap.live_bytes()
        seen.sessions += 1
        seen.arena_used |= bool(getattr(new.options, "enable_cpu_mem_arena", True))
        seen.pattern_used |= bool(getattr(new.options, "enable_mem_pattern", True))

    def check_provider(self, session: Any) -> None:
        providers = session.get_providers()
        self._seen.providers += [name for name in providers if name not in self._seen.providers]
        if self._provider not in providers:
            self._seen.fell_back_to = providers

    def _number_of(self, model: Any, keywords: object) -> int | None:
        """The same model with other providers or options counts as another, since its nodes may move."""
        if not isinstance(model, (str, bytes, os.PathLike)):
            return None
        key = hash(model) if isinstance(model, bytes) else os.path.abspath(model), repr(keywords)
        if key in self._models:
            return self._models.index(key)
        if len(self._models) >= MAX_MODELS:
            return None
        self._models.append(key)
        self._seen.models = len(self._models)
        self._seen.model_paths = [path for path, _ in self._models if isinstance(path, str)]
        return len(self._models) - 1
