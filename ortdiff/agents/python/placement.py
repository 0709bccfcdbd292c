"""Finds where nodes ran, with ORT's profiler. Never used in a measured process."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, Iterator

_SESSIONS_OF_A_MODEL = 3  # the first may only be held open, and never run


class Profiler:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._sessions: dict[int | None, list[Any]] = {}  # by model

    def wants(self, model: int | None) -> bool:
        return model is not None and len(self._sessions.get(model, ())) < _SESSIONS_OF_A_MODEL

    @contextlib.contextmanager
    def watching(self, model: int | None, session: Any, options: Any) -> Iterator[None]:
        """Profile the session that is created inside this block, and no other that shares its options."""
        before = options.enable_profiling, options.profile_file_prefix
        options.enable_profiling = True
        sessions = self._sessions.setdefault(model, [])
        options.profile_file_prefix = os.path.join(self._folder, f"model{model}_{len(sessions)}")
        try:
            yield
        finally:
            options.enable_profiling, options.profile_file_prefix = before
        sessions.append(session)

    def nodes_by_provider(self) -> list[dict[str, int]]:
        """One count for each model; it is empty if no session of it ran."""
        counts = ([_count_nodes(each.end_profiling()) for each in group] for group in self._sessions.values())
        return [next(filter(None, group), {}) for group in counts]


def _count_nodes(profile_path: str) -> dict[str, int]:
    try:
        with open(profile_path, encoding="utf-8", errors="replace") as file:
            events = json.load(file, strict=False)
    except (OSError, ValueError):
        return {}
    nodes: dict[str, set[str]] = {}
    for event in events:
        provider = event.get("args", {}).get("provider")
        if event.get("cat") == "Node" and provider:
            nodes.setdefault(provider, set()).add(event["name"])
    return {provider: len(names) for provider, names in nodes.items()}
