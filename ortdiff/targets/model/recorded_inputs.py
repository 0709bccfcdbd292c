"""Finds and checks a model's recorded inputs: files of numpy.savez, and ONNX's test data."""

import glob
import io
import os
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ortdiff.errors import InputError, unknown
from ortdiff.storage import cache_dir, file_sha256, short_hash
from ortdiff.targets.flag_value import FlagValue
from ortdiff.targets.model.signature import Signature

_TEST_SET = re.compile(r"test_data_set_\d+")
_TEST_INPUT = re.compile(r"input_(\d+)\.pb")


@dataclass(frozen=True)
class Recorded:
    """Sets of inputs, one for each run, all in one file of numpy.savez."""

    archive: Path
    labels: list[str]  # of each set: the user's file or folder
    keys: list[dict[str, str]]  # of each set: by input, the name of its array in the archive


def recorded_inputs(given: FlagValue, signature: Signature | None) -> Recorded:
    paths = [path for text in given.texts for path in _paths_named(text, given)]
    sets = list(dict.fromkeys(each for path in paths for each in _sets_at(path, given.place)))
    return _gathered(sets, signature, given.place)


def recorded_beside(model: Path, signature: Signature | None) -> Recorded | None:
    """Raises InputError if there is some, but it does not fit this model."""
    sets = _test_sets_in(model.parent)
    return _gathered(sets, signature, "test data") if sets and signature else None


def _paths_named(text: str, given: FlagValue) -> Iterator[Path]:
    is_whole = os.path.exists(given.base / os.path.expanduser(text))
    for part in [text] if is_whole else filter(None, map(str.strip, text.split(","))):
        path = given.base / os.path.expanduser(part)
        pattern = os.path.join(glob.escape(str(given.base)), os.path.expanduser(part))
        matches = [] if os.path.exists(path) else _in_order(list(map(Path, glob.glob(pattern))))
        yield from matches or [path]


def _sets_at(path: Path, place: str) -> list[Path]:
    """Each is a .npz file, or a folder of input_K.pb."""
    if _TEST_INPUT.fullmatch(path.name.lower()) and path.is_file():
        return [path.parent]
    if not path.is_dir() or _tensor_files(path):
        return [path]
    # A name that starts with a dot may be macOS's copy of a file's attributes.
    archives = [each for each in path.iterdir() if each.suffix.lower() == ".npz" and each.name[0] != "."]
    if sets := _in_order(archives) or _test_sets_in(path):
        return sets
    raise InputError(f"{place}: {path} has no .npz file, no input_0.pb and no test_data_set_0")


def _test_sets_in(folder: Path) -> list[Path]:
    named = (each for each in folder.glob("*") if _TEST_SET.fullmatch(each.name.lower()))
    return _in_order([each for each in named if _tensor_files(each)])


def _tensor_files(folder: Path) -> dict[int, Path]:
    matches = ((_TEST_INPUT.fullmatch(each.name.lower()), each) for each in folder.glob("*"))
    return dict(sorted((int(match[1]), each) for match, each in matches if match))


def _in_order(paths: Sequence[Path]) -> list[Path]:
    """With 2 before 10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)))


def _gathered(sets: Sequence[Path], signature: Signature | None, place: str) -> Recorded:
    if not sets:
        raise InputError(f"{place}: no file given")
    labels = [path.name for path in sets]
    if len(sets) == 1 and not sets[0].is_dir():
        return Recorded(sets[0], labels, [{name: name for name in _names_in(sets[0], signature, place)}])
    folder = cache_dir("scenarios/inputs")
    keys: list[dict[str, str]] = []
    partial = folder / f".{uuid.uuid4().hex}.tmp"
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            for number, path in enumerate(sets):
                keys.append({})
                read = _tensors_of if path.is_dir() else _arrays_of
                for name, content in read(path, signature, place):
                    key = keys[-1][name] = f"{number}_{len(keys[-1])}"
                    # With no date in its entry, the same inputs make the same file.
                    with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as entry:
                        shutil.copyfileobj(content, entry)
        name = f"inputs-{short_hash(file_sha256(partial).encode())}.npz"
        return Recorded(partial.replace(folder / name), labels, keys)
    finally:
        partial.unlink(missing_ok=True)


def _names_in(path: Path, signature: Signature | None, place: str) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            headers = {}
            for name in archive.namelist():
                with archive.open(name) as entry:
                    headers[name.removesuffix(".npy")] = entry.read(128)
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{place}: cannot read {path} as a file of numpy.savez: {error}") from error
    if not headers:
        raise InputError(f"{place}: {path} has no array")
    for name, header in headers.items():
        if signature and name not in signature.shapes:
            raise unknown(f"{place}: {path}", "input", name, signature.shapes)
        if b"'|O'" in header:  # loading it would run pickle
            raise InputError(f"{place}: {name} in {path} holds Python objects; save text with astype(str)")
    return list(headers)


def _arrays_of(path: Path, signature: Signature | None, place: str) -> Iterator[tuple[str, IO[bytes]]]:
    names = _names_in(path, signature, place)
    with zipfile.ZipFile(path) as archive:
        for name, member in zip(names, archive.namelist(), strict=False):
            try:
                yield name, io.BytesIO(archive.read(member))
            except (zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"{place}: {path} is damaged: {error}") from error


def _tensors_of(folder: Path, signature: Signature | None, place: str) -> Iterator[tuple[str, IO[bytes]]]:
    import numpy  # both are slow to import
    import onnx

    for position, path in _tensor_files(folder).items():
        inputs = list(signature.shapes) if signature else []
        if signature and position < len(inputs) and inputs[position] in signature.sequences:
            continue  # it is not stored as a tensor, and is made to match the others
        try:
            tensor = onnx.load_tensor(path)
            array = onnx.numpy_helper.to_array(tensor, str(folder))
        except Exception as error:  # of protobuf, onnx or numpy
            raise InputError(f"{place}: cannot read {path} as an ONNX tensor: {error}") from error
        if array.dtype.kind not in "biufO" or array.dtype.isbuiltin != 1:
            raise InputError(f"{place}: {path} holds {array.dtype}, which numpy cannot pass to ORT")
        # Test data often leaves the name out, or has a stale one.
        name = tensor.name if tensor.name in inputs or position >= len(inputs) else inputs[position]
        if signature and not signature.takes(name, tensor.data_type, array.shape):
            raise InputError(
                f"{place}: {path}, {array.dtype} {list(array.shape)}, fits no input of the model"
            )
        if not name:
            raise InputError(f"{place}: {path} does not name its input, as it must for a .ort model")
        content = io.BytesIO()
        numpy.save(content, array.astype(str) if array.dtype.hasobject else array)
        content.seek(0)
        yield name, content
