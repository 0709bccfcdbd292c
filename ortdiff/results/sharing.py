"""Takes secrets out of results, and the user's folders out of reports."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from ortdiff.results.advice import Site
from ortdiff.results.cell import Cell
from ortdiff.results.redaction.folders import without_folders, without_homes
from ortdiff.results.redaction.secrets import Secrets, distinct, shown_value
from ortdiff.results.redaction.source import Source
from ortdiff.results.result import Listing, Result
from ortdiff.results.signals import Meter

_T = TypeVar("_T")
_IMPERSONAL_USERS = ("root", "user", "admin", "runner", "ubuntu", "debian", "test", "python", "ort", "onnx")
# The fields that hold the id of a cell. Two ids must stay apart when a part of each is hidden.
_IDENTIFIES = re.compile(r"id|(\w+_)?cell")


def without_secrets(cell: Cell, secrets: Secrets | None = None, source: Source | None = None) -> Cell:
    """Its errors and its output may quote a secret or `source`. It keeps the id by which it is looked up."""
    parts = cell.finding, cell.traces, cell.attempts
    parts = without_source(parts, source) if source else parts
    finding, traces, attempts = _with_text(parts, functools.cache((secrets or Secrets()).hidden))
    return replace(cell.with_finding(finding), traces=traces, attempts=attempts)


def without_source(whole: _T, source: Source) -> _T:
    """The places in the code are kept."""
    return _with_text(whole, functools.cache(source.removed_from), keeps_code=False)


def fit_to_save(result: Result, secrets: Secrets, hide: Callable[[str], str] | None = None) -> Result:
    """`hide` stands in for `secrets.hidden`, so that a caller can cache it from one save to the next."""
    hidden = _with_text(replace(result, command=()), hide or functools.cache(secrets.hidden))
    return replace(hidden, command=tuple(secrets.hidden_in_command(result.command)))


def shareable(result: Result) -> Result:
    """For reports, which are made to be passed on. A file of an earlier release may still hold secrets."""
    secrets, user = Secrets(), os.environ.get("USER") or os.environ.get("USERNAME") or ""
    is_personal = len(user) >= 3 and user.lower() not in _IMPERSONAL_USERS

    @functools.cache
    def clean(text: str) -> str:
        text = without_folders(secrets.hidden(text))
        is_message = is_personal and " " in text  # and not a name, such as that of a package
        return re.sub(rf"(?<![\w.-]){re.escape(user)}(?![\w-])", "USER", text) if is_message else text

    result = fit_to_save(result, secrets, clean)
    scenarios = (
        replace(each, listings=tuple(replace(one, text=without_folders(one.text)) for one in each.listings))
        for each in result.scenarios
    )
    return replace(result, command=tuple(map(without_homes, result.command)), scenarios=tuple(scenarios))


def _with_text(whole: _T, change: Callable[[str], str], keeps_code: bool = True) -> _T:
    """A copy in which `change` has been applied to every string, however deep it lies.

    A listing is left alone: it is code, and its secrets were taken out when it was read.
    """

    def changed(value: Any) -> Any:
        if type(value) is str:
            return change(value)
        if isinstance(value, Site) and not keeps_code:
            return replace(value, code=None)
        if isinstance(value, Struct) and not isinstance(value, Meter | Listing):
            return replace(value, **{name: of_field(name, each) for name, each in asdict(value).items()})
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        if isinstance(value, dict):
            return {name: of_entry(name, each) for name, each in value.items()}
        return value

    def of_field(name: str, value: Any) -> Any:
        is_id = type(value) is str and _IDENTIFIES.fullmatch(name)
        return distinct(changed(value), value) if is_id else changed(value)

    def of_entry(name: str, value: Any) -> Any:
        return shown_value(name, value, change) if type(value) is str else changed(value)

    copy: _T = changed(whole)
    return copy
