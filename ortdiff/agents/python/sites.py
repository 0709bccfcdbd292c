"""Notes from where in a script ORT is called, and when, so that its phases can be told apart."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

from ..protocol import Site

_MOST_SITES = 64  # so that the table cannot itself look like a leak
_MOST_GENERATIONS = 4
_LONG_USE = 20  # runs of one session at one place


def frames_in(path: str, frame: FrameType | None) -> list[FrameType]:
    """Those of one file, from this frame outwards, but with the outermost first."""
    frames = []
    while frame:
        if frame.f_code.co_filename == path:
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def main_frame() -> FrameType | None:
    return sys._current_frames().get(threading.main_thread().ident or 0)


class _Entry:
    def __init__(self, site: Site, birth: int) -> None:
        self.site = site
        self.last = self.calls = self.streak = 0
        self.oldest = self.newest = self.current = birth

    def as_site(self) -> Site:
        return self.site._replace(last=self.last, calls=self.calls, births=[self.oldest, self.newest])


class Sites:
    def __init__(self, path: str) -> None:
        self.newest_at = 0
        self._path = path
        self._entries: list[_Entry] = []
        self._latest: dict[tuple[int, ...], _Entry] = {}

    def note(self, is_run: bool, session: Any, iteration: int) -> None:
        """Call it on the thread that called ORT."""
        lines = [frame.f_lineno for frame in frames_in(self._path, sys._getframe(1))]
        birth, key = vars(session).setdefault("_ortdiff_birth", iteration), (is_run, *lines)
        entry = self._latest.get(key)
        takes_over = entry and is_run and birth != entry.current and entry.streak >= _LONG_USE
        generation = entry.site.generation + 1 if entry else 0
        if (
            (entry is None or takes_over)
            and generation < _MOST_GENERATIONS
            and len(self._entries) < _MOST_SITES
        ):
            is_main = threading.current_thread() is threading.main_thread()
            others = [] if is_main else [frame.f_lineno for frame in frames_in(self._path, main_frame())]
            entry = self._latest[key] = _Entry(
                Site(lines, others, generation, is_run, iteration, 0, 0, []), birth
            )
            self._entries.append(entry)
            self.newest_at = iteration
        if entry:
            entry.streak = entry.streak + 1 if birth == entry.current else 1
            entry.last, entry.calls, entry.current = iteration, entry.calls + 1, birth
            entry.oldest, entry.newest = min(entry.oldest, birth), max(entry.newest, birth)

    def listed(self) -> list[Site]:
        return [entry.as_site() for entry in self._entries]
