"""Weighs a program's first session and its first run, which is all there is to say of a single run."""

from __future__ import annotations

import functools
from typing import Any, Callable

from .heap import Heap
from .hook import NewSession, SessionHook


class FirstUse:
    def __init__(self, heap: Heap, hook: SessionHook, session_class: Any) -> None:
        self.sizes: list[int] = []
        self._heap = heap
        run = session_class.run

        @functools.wraps(run)
        def weighed(*args: Any, **keywords: Any) -> Any:
            if len(self.sizes) != 1:
                return run(*args, **keywords)
            outputs = self._weigh(lambda: run(*args, **keywords))
            self.sizes.append(sum(getattr(each, "nbytes", 0) for each in outputs))
            return outputs

        session_class.run = weighed
        hook.add(self._around_session)

    def _around_session(self, new: NewSession, create: Callable[[], None]) -> None:
        if self.sizes:
            create()
        else:
            self._weigh(create)

    def _weigh(self, call: Callable[[], Any]) -> Any:
        before = self._heap.live_bytes() or 0
        result = call()
        self.sizes.append((self._heap.live_bytes() or 0) - before)
        return result
