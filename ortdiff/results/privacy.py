"""Takes secrets out of cells, and the user's folders out of reports."""

import os
import re
import zlib
from typing import cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from ortdiff.privacy import scrubbed, without_folders
from ortdiff.results.model import Cell, Result
from ortdiff.results.trace import Trace

_IMPERSONAL_USERS = ("root", "user", "admin", "runner", "ubuntu", "debian", "test", "python", "ort", "onnx")


def without_secrets(cell: Cell) -> Cell:
    """A child inherits the environment, so its errors and its output may quote a token."""
    traces = []
    for trace in cell.traces:
        if failure := trace.failure:
            failure = replace(
                failure, reason=scrubbed(failure.reason), traceback=scrubbed(failure.traceback or "")
            )
        traces.append(replace(trace, output=scrubbed(trace.output), failure=failure))
    traceback = cell.traceback and scrubbed(cell.traceback)
    return replace(cell, reason=scrubbed(cell.reason), traceback=traceback, traces=tuple(traces))


def shareable(result: Result) -> Result:
    """The result without the user's folders or name, for reports that are made to be passed on."""
    user = os.environ.get("USER") or os.environ.get("USERNAME") or ""

    def clean(text: str) -> str:
        text = without_folders(text)
        if len(user) < 3 or user.lower() in _IMPERSONAL_USERS:
            return text
        return re.sub(rf"(?<![\w.-]){re.escape(user)}(?![\w-])", "USER", text)

    def cleaned(value: object) -> object:
        if isinstance(value, Struct) and not isinstance(value, Trace):
            return replace(value, **{name: cleaned(each) for name, each in asdict(value).items()})
        if isinstance(value, tuple):
            return tuple(map(cleaned, value))
        if isinstance(value, dict):  # settings, of which two must not become the same column
            return {name: _marked(cleaned(each), each) for name, each in value.items()}
        return clean(value) if type(value) is str else value

    return cast(Result, cleaned(result))


def _marked(shown: object, value: object) -> object:
    return value if shown == value else f"{shown}#{zlib.crc32(str(value).encode()) % 65536:04x}"
