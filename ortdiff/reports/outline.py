"""A part of a report, as plain text for each format to lay out and escape."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    lead: str
    details: Sequence[str] = ()
    code: str | None = None


@dataclass(frozen=True)
class Section:
    title: str
    entries: Sequence[Entry]
