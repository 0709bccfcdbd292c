"""Keeps secrets out of results, and the user's folders out of reports."""

import os
import re
from typing import cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from ortdiff.results.model import Cell, Result
from ortdiff.results.trace import Trace

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_|API)KEY($|_)", re.IGNORECASE)
_SHORTEST_SECRET = 6  # "1" and "true" are switches
_IMPERSONAL_USERS = ("root", "user", "admin", "runner", "ubuntu", "debian", "test", "python", "ort", "onnx")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
# The folders of an absolute path; a folder's name may hold single spaces.
_FOLDERS = re.compile(
    r"""(?:file://|(?<![\w/.:+-]))(?:[A-Za-z]:)?[/\\](?:[^\s/\\'"<>|]+(?: [^\s/\\'"<>|:]+){0,2}[/\\])+"""
)
_HOME = re.compile(r"""(?:/home|/Users|[A-Za-z]:\\Users)[/\\][^\s/\\'"<>|:]+(?=$|[\s'"<>|:])""")


def without_credentials(text: str) -> str:
    return _URL_LOGIN.sub("", text)


def without_folders(text: str) -> str:
    """Cuts each absolute path down to its last part."""
    return _FOLDERS.sub(".../", _HOME.sub("~", text))


def without_secrets(cell: Cell) -> Cell:
    """A child inherits the environment, so its errors and its output may quote a token."""
    secrets = [
        v for name, v in os.environ.items() if _SECRET_NAME.search(name) and len(v) >= _SHORTEST_SECRET
    ]

    def clean(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "***")
        return without_credentials(text)

    traces = []
    for trace in cell.traces:
        if failure := trace.failure:
            failure = replace(failure, reason=clean(failure.reason), traceback=clean(failure.traceback or ""))
        traces.append(replace(trace, output=clean(trace.output), failure=failure))
    traceback = cell.traceback and clean(cell.traceback)
    return replace(cell, reason=clean(cell.reason), traceback=traceback, traces=tuple(traces))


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
        return clean(value) if type(value) is str else value

    return cast(Result, cleaned(result))
