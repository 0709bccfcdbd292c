"""Keeps secrets out of results, and the user's folders out of reports."""

import os
import re

from msgspec.structs import replace

from ortdiff.results.model import Cell

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_|API)KEY($|_)", re.IGNORECASE)
_SHORTEST_SECRET = 6  # "1" and "true" are switches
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
