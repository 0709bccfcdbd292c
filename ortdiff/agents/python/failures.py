"""Tells a scenario that is too new for a release, or that ran out of something, from one that is broken."""

from __future__ import annotations

import os
import re
import traceback

from ..excerpts import beginning, ending
from ..protocol import Error, Frame, exhausted_in

_TOO_NEW = re.compile(
    r"Unsupported model IR version|Current official support for domain|is under development and support"
    r"|: NOT_IMPLEMENTED :|The ORT format model version .* is not supported"
    r"|Provider type for \w+ node with name '.*' is not set|OrtEp for '\w+' has invalid ort_version_supported"
    r"|Can't allocate memory on the \w* ?device using this package"
)
_NEEDS_NUMPY_2 = re.compile(r"(?i)requires numpy\W*2")  # as pyarrow says, whose metadata does not
_MAX_SUMMARY = 400
_MAX_TRACEBACK = 8000


def describe_failure(error: BaseException) -> Error:
    summary = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")
    missing = _missing_from_ort(error)
    said = " ".join(str(error.__cause__ or "").split())
    too_new = _TOO_NEW.search(summary) or _TOO_NEW.search(said)
    if too_new and (too_new.string is said or len(summary) > _MAX_SUMMARY):
        summary = too_new.string[too_new.start() :]  # ORT puts paths and C++ signatures before the cause
    if isinstance(error, ModuleNotFoundError) and not missing:
        summary += "; add its package with --with"
    elif isinstance(error, ImportError) and _NEEDS_NUMPY_2.search(summary):
        summary = f"{summary.rstrip('.')}; try --with 'numpy>=2'"
    frames = error.__traceback__
    while frames and _is_ours(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return Error(
        summary=_encodable(beginning(summary, _MAX_SUMMARY)),
        traceback=_encodable(ending(text, _MAX_TRACEBACK)),
        is_unsupported=bool(missing or too_new),
        missing_attribute=missing,
        exhausted=exhausted_in(summary),
    )


def place_of_prompt(error: BaseException, file: str | None) -> list[Frame] | None:
    """None unless it is what input() raises at the end of the input."""
    if type(error) is not EOFError or str(error) not in ("EOF when reading a line", ""):
        return None
    stack = traceback.walk_tb(error.__traceback__)
    return [Frame(line, {}) for frame, line in stack if frame.f_code.co_filename == file] or None


def _is_ours(path: str) -> bool:
    return os.path.dirname(path) == os.path.dirname(__file__)


def _encodable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def _missing_from_ort(error: BaseException) -> str | None:
    """The name that an ORT module or object lacks, if that is the error."""
    if isinstance(error, ImportError):
        owner = error.name
        match = re.search(r"(?:import name|module named) '([\w.]+)'", str(error))
    elif isinstance(error, AttributeError):
        owner = _module_of(getattr(error, "obj", None)) or _owner_in_message(str(error))
        match = re.search(r"has no attribute '(\w+)'", str(error))
    else:
        return None
    return match[1] if match and (owner or "").split(".")[0] == "onnxruntime" else None


def _module_of(thing: object) -> str | None:
    if thing is None:
        return None
    if isinstance(thing, type(os)):
        return thing.__name__
    return (thing if isinstance(thing, type) else type(thing)).__module__


def _owner_in_message(message: str) -> str | None:
    """AttributeError.obj is unset before Python 3.10, and by a failed assignment."""
    match = re.match(r"(?:module |type object )?'([\w.]+)'", message)
    return match[1] if match else None
