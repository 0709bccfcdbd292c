"""A value that the user gave, with its place, for error messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class FlagValue:
    value: Any
    place: str
    base: Path = Path()  # what its paths are relative to

    @property
    def texts(self) -> list[str]:
        """One string may stand for a list."""
        items = [self.value] if isinstance(self.value, str | Path) else self.value or ()
        return [str(item) for item in items]


Flags = Mapping[str, FlagValue]  # by key of the matrix file, whether it came from there or from a flag
