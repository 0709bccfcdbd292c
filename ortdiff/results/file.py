"""The result file."""

import re
import time
import uuid
from pathlib import Path

import msgspec

from ortdiff.errors import InputError, OrtdiffError
from ortdiff.results.result import SCHEMA, Result
from ortdiff.storage import cache_dir, write_atomically
from ortdiff.text_files import decoded, read_at_most, readable_json
from ortdiff.units import GIB

MOST_RESULT_BYTES = 2 * GIB  # a measured cell takes about 20 KB


class _Header(msgspec.Struct):
    schema: int


class _Outline(msgspec.Struct):
    """Tells a result of any release from another JSON file that has a `schema`."""

    schema: int
    cells: list[msgspec.Raw]
    transitions: list[msgspec.Raw]


def replaceable(path: Path) -> Path:
    """The path of --json, unless saving there would destroy a file that is not a result."""
    if path.is_file() and path.stat().st_size and not _is_a_result(path):
        raise InputError(
            f"--json: {path} exists and is not an ortdiff result; delete it, or name another file"
        )
    return path


def _is_a_result(path: Path) -> bool:
    try:
        with path.open("rb") as file:  # a large model need not be read
            if not decoded(file.read(4096)).lstrip().startswith("{"):
                return False
        msgspec.json.decode(_content_of(path), type=_Outline)
    except (OSError, InputError, msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    return True


def _content_of(path: Path) -> str:
    return decoded(read_at_most(path, MOST_RESULT_BYTES), "strict")


def default_result_path(subject: str) -> Path:
    name = re.sub(r"\W+", "_", subject)[:60]
    return cache_dir("results") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}.json"


def save_result(result: Result, path: Path) -> None:
    try:
        write_atomically(path, readable_json(result) + b"\n")
    except OSError as error:
        raise OrtdiffError(f"cannot save the result to {path}: {error.strerror}") from error


def load_result(path: str | Path) -> Result:
    """Read a result file. Raises InputError if it is missing, damaged, foreign or too new."""
    try:
        content = _content_of(Path(path))
        schema = msgspec.json.decode(content, type=_Header).schema
        if schema < 1:
            raise InputError(f"{path}: not an ortdiff result file (schema {schema})")
        if schema > SCHEMA:
            raise InputError(f"{path}: written by a newer ortdiff (schema {schema}); upgrade to read it")
        result = msgspec.json.decode(content, type=Result)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path}: not an ortdiff result file ({error})") from error
    if fault := _inconsistency(result):
        raise InputError(f"{path}: damaged result file ({fault})")
    return result


def _inconsistency(result: Result) -> str | None:
    ids = {cell.id for cell in result.cells}
    if any(not {edge.before_cell, edge.after_cell} <= ids for edge in result.transitions):
        return "a transition names a cell that is not there"
    if result.claim and not {result.claim.broken_cell, result.claim.fixed_cell} <= {*ids, None}:
        return "the claim names a cell that is not there"
    subjects = [each.cell for each in result.explanations]
    subjects += [each.cell for each in result.advice.candidates] if result.advice else []
    if not ids.issuperset(subjects):
        return "the advice or an explanation names a cell that is not there"
    for cell in result.cells:
        if cell.attempts and len(cell.attempts) != 1 + len(cell.repeats):
            return f"the attempts of {cell.id!r} do not match its repeats"
        for trace in cell.traces:
            lists = [(trace.at, values) for values in trace.signals.values()]
            lists += [(points.at, points.values) for points in trace.partial_signals.values()]
            if any(len(at) != len(values) for at, values in lists):
                return f"the signals of {cell.id!r} differ in length"
    return None
