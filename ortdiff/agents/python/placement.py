"""Finds where nodes ran, with ORT's profiler. Never used in a measured process."""

from __future__ import annotations

import json
import os
from typing import Any, Callable

from .hook import NewSession

_SESSIONS_OF_A_MODEL = 3  # the first may only be held open, and never run


class Profiler:
    def __init__(self, folder: str, ort: Any) -> None:
        self._folder, self._ort = folder, ort
        self._sessions: dict[int | None, list[Any]] = {}  # by model

    def wants(self, model: int | None) -> bool:
        return model is not None and len(self._sessions.get(model, ())) < _SESSIONS_OF_A_MODEL

    def profile(self, model: int | None, new: NewSession, create: Callable[[], None]) -> None:
        """Profiles this session, and no later one that shares its options."""
        options = new.options = new.options or self._ort.SessionOptions()
        before = options.enable_profiling, options.profile_file_prefix
        options.enable_profiling = True
        sessions = self._sessions.setdefault(model, [])
        options.profile_file_prefix = os.path.join(self._folder, f"model{model}_{len(sessions)}")
        try:
            create()
        finally:
            options.enable_profiling, options.profile_file_prefix = before
        sessions.append(new.session)

    def nodes_by_provider(self) -> list[dict[str, list[str]]]:
        counts = ([_list_nodes(each.end_profiling()) for each in group] for group in self._sessions.values())
        return [next(filter(None, group), {}) for group in counts]


def _list_nodes(profile_path: str) -> dict[str, list[str]]:
    try:
        with open(profile_path, encoding="utf-8", errors="replace") as file:
            events = json.load(file, strict=False)
    except (OSError, ValueError):
        return {}
    nodes: dict[str, dict[str, str]] = {}
    for event in events:
        provider = event.get("args", {}).get("provider")
        if event.get("cat") == "Node" and provider:
            nodes.setdefault(provider, {})[event["name"]] = event["args"].get("op_name", "")
    return {provider: list(operators.values()) for provider, operators in nodes.items()}
