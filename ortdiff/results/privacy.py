"""Takes secrets out of cells, and the user's folders out of reports."""

import os
import re
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from ortdiff.model.cell import Cell
from ortdiff.model.measurement import Measurement
from ortdiff.model.result import Result
from ortdiff.model.signals import Meter
from ortdiff.privacy import scrubbed, without_folders

_T = TypeVar("_T")
_IMPERSONAL_USERS = ("root", "user", "admin", "runner", "ubuntu", "debian", "test", "python", "ort", "onnx")


def without_secrets(cell: Cell) -> Cell:
    """A child inherits the environment, so its errors and its output may quote a token."""
    finding, measurements = _with_text((cell.finding, cell.measurements), scrubbed, Meter)
    return replace(cell.with_finding(finding), measurements=measurements)


def shareable(result: Result) -> Result:
    """The result without the user's folders or name, for reports that are made to be passed on."""
    user = os.environ.get("USER") or os.environ.get("USERNAME") or ""

    def clean(text: str) -> str:
        text = without_folders(text)
        if len(user) < 3 or user.lower() in _IMPERSONAL_USERS:
            return text
        return re.sub(rf"(?<![\w.-]){re.escape(user)}(?![\w-])", "USER", text)

    return _with_text(result, clean, Measurement, Meter)


def _with_text(whole: _T, change: Callable[[str], str], *left_alone: type) -> _T:
    """A copy in which `change` has been applied to every string, however deep it lies."""

    def changed(value: Any) -> Any:
        if isinstance(value, Struct) and not isinstance(value, left_alone):
            return replace(value, **{name: changed(each) for name, each in asdict(value).items()})
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        if isinstance(value, dict):
            return {name: _distinct(changed(each), each) for name, each in value.items()}
        return change(value) if type(value) is str else value

    copy: _T = changed(whole)
    return copy


def _distinct(shown: object, value: object) -> object:
    """Adds a checksum to a changed value, so that two settings cannot become the same column."""
    return value if shown == value else f"{shown}#{zlib.crc32(str(value).encode()) % 65536:04x}"
