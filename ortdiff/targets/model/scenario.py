"""Turns a model and its flags into a scenario, laid out in the cache."""

import hashlib
import math
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ortdiff.errors import InputError, unknown
from ortdiff.storage import cache_dir, file_sha256, short_hash, write_atomically
from ortdiff.targets.flag_value import Flags, FlagValue
from ortdiff.targets.model.recorded_inputs import Recorded, recorded_beside, recorded_inputs
from ortdiff.targets.model.signature import Signature, read_signature
from ortdiff.targets.target import Kind, Target

SUFFIXES = (".onnx", ".ort")
KEYS = ("pattern", "dim", "range", "inputs")
PATTERNS = ("run", "sessions", "reload", "shapes", "threads", "iobinding")
_TEMPLATES = Path(__file__).parents[2] / "scenarios" / "for_models"
_ORT_FORMAT = b"ORTM"


def model_targets(path: Path, flags: Flags) -> list[Target]:
    """One for each pattern."""
    signature = _signature(path)
    files = [path, *(path.parent / name for name in sorted(signature.external_data if signature else ()))]
    for file in files[1:]:
        if not file.is_file():
            raise InputError(f"{path}: its external data is missing: {file}")
    dims = _ranges(flags["dim"], "axis", signature.axes if signature else None, whole=True)
    config: dict[str, Any] = {
        "model": path.name,
        "dims": dims,
        "ranges": _ranges(flags["range"], "input", signature.shapes if signature else None, whole=False),
        "sequence_shapes": {n: signature.shapes[n] or [None] for n in signature.sequences}
        if signature
        else {},
    }
    patterns = _patterns(flags["pattern"])
    # These flags ask for inputs that are made up.
    is_made_up = bool(dims or config["ranges"] or "shapes" in patterns)
    recorded, notes = _recorded(path, signature, flags["inputs"], is_made_up)
    files += [recorded.archive] if recorded else []
    config["inputs"] = recorded and recorded.archive.name
    config["keys"], config["labels"] = (recorded.keys, recorded.labels) if recorded else ([], [])
    hashes = {os.path.abspath(file): file_sha256(file) for file in files}
    config["sha256"] = list(hashes.values())
    if "shapes" in patterns and signature and not signature.axes:
        raise InputError(
            f"{flags['pattern'].place}: every axis of {path.name} is fixed, so no shape can vary"
        )
    return [
        replace(_lay_out(path.stem, config | {"pattern": each}, hashes), notes=notes) for each in patterns
    ]


def _signature(path: Path) -> Signature | None:
    """None for ORT's own format, whose inputs are checked when it is loaded."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
        if start.startswith(b"version https://git-lfs"):
            raise ValueError("it is a Git LFS pointer; run 'git lfs pull'")
        if path.suffix.lower() == ".onnx":
            return read_signature(path)
        if start[4:8] != _ORT_FORMAT:
            raise ValueError("it is not in ORT's format")
        return None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: not a model: {error}") from error


def _patterns(given: FlagValue) -> list[str]:
    words = [word.strip().lower() for text in given.texts for word in text.split(",") if word.strip()]
    for word in words:
        if word not in PATTERNS:
            raise unknown(given.place, "pattern", word, PATTERNS)
    return list(dict.fromkeys(words)) or [PATTERNS[0]]


def _ranges(
    given: FlagValue, kind: str, names: Collection[str] | None, whole: bool
) -> dict[str, list[float]]:
    found = {}
    for text in given.texts:
        name, _, span = (part.strip() for part in text.rpartition("="))
        try:
            ends = [
                int(end) if whole or end.strip(" -").isdigit() else float(end) for end in span.split("..")
            ]
        except ValueError:
            ends = []
        is_valid = 0 < len(ends) < 3 and all(map(math.isfinite, ends)) and ends[0] <= ends[-1]
        if not (name and is_valid) or (whole and ends[0] < 0):
            raise InputError(f"{given.place}: expected NAME=8 or NAME=8..256, but got {text!r}")
        if names is not None and name not in names:
            if not names:
                raise InputError(f"{given.place}: the model has no {kind} that can be set")
            raise unknown(given.place, kind, name, names)
        found[name] = [ends[0], ends[-1]]
    return found


def _recorded(
    model: Path, signature: Signature | None, given: FlagValue, is_made_up: bool
) -> tuple[Recorded | None, tuple[str, ...]]:
    """Also returns what the report must say of a choice that the user did not make."""
    if given.value:
        return recorded_inputs(given, signature), ()
    try:
        found = None if is_made_up else recorded_beside(model, signature)
    except InputError as error:  # it may be that of another model in the folder
        cause = str(error).replace(f"{model.parent}{os.sep}", "").removeprefix("test data: ")
        return None, (f"{model.name}: the test data beside it was not used ({cause}).",)
    sets = " to ".join(dict.fromkeys([found.labels[0], found.labels[-1]])) if found else ""
    return found, (f"{model.name}: its inputs are the test data beside it ({sets}).",) if found else ()


def _lay_out(stem: str, config: Mapping[str, Any], files: dict[str, str]) -> Target:
    helpers = {name: (_TEMPLATES / name).read_bytes() for name in ("model_inputs.py", "model_fitting.py")}
    loop = (_TEMPLATES / "model_loop.py").read_bytes().replace(b"Any] = {}", f"Any] = {config!a}".encode(), 1)
    folder = cache_dir(f"scenarios/model-{short_hash(loop + b''.join(helpers.values()))}")
    for name, content in helpers.items():
        write_atomically(folder / name, content)
    write_atomically(folder / "model_loop.py", loop)
    name = stem if config["pattern"] == PATTERNS[0] else f"{stem}:{config['pattern']}"
    return Target(
        name, str(folder / "model_loop.py"), hashlib.sha256(loop).hexdigest(), Kind.MODEL, files=files
    )
