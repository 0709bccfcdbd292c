"""Finds where nodes ran, with ORT's profiler. Never used in a measured process."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, Iterator


class Profiler:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._sessions: list[Any] = []

    @contextlib.contextmanager
    def watching(self, session: Any, options: Any) -> Iterator[None]:
        """Profile the session that is created inside this block, and no other that shares its options."""
        before = options.enable_profiling, options.profile_file_prefix
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(self._folder, f"session{len(self._sessions)}")
        try:
            yield
        finally:
            options.enable_profiling, options.profile_file_prefix = before
        self._sessions.append(session)

    def nodes_by_provider(self) -> list[dict[str, int]]:
        """One count for each session; it is empty if the session never ran."""
        return [_count_nodes(session.end_profiling()) for session in self._sessions]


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
