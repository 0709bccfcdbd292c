"""Describes a target for someone who does not have it: its code, and its models."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ortdiff.results.redaction.literals import language_of_file
from ortdiff.results.redaction.secrets import Secrets
from ortdiff.results.result import Listing, ModelSummary
from ortdiff.targets.inputs import files_of
from ortdiff.targets.model.scenario import SUFFIXES as MODEL_SUFFIXES
from ortdiff.targets.model.signature import Signature, read_operators, read_signature
from ortdiff.targets.target import Kind, Target
from ortdiff.text_files import decoded

_MOST_KEPT = 65_536  # characters; no report has room for more
_MOST_READ = 2 * _MOST_KEPT  # so that a secret at the end of what is kept is seen whole
_MOST_MODELS = 16
_MOST_TEXTS = 50
# By ONNX's number for each. The onnx package knows them, but is slow to import.
_ELEMENT_TYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 8: "string",
    9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16",
}  # fmt: skip


def code_of(target: Target) -> Iterator[Listing]:
    """The files that the user named, and not what those import. They still have their secrets."""
    if target.code is not None:
        yield Listing(name=Path(target.original or "").name, text=target.code[:_MOST_READ], language="python")
    yield from _read(_code_files(target))


def texts_of(target: Target) -> Iterator[Listing]:
    """Its code, with the modules beside it and the text files that it names."""
    yield from code_of(target)
    texts = _read(path for path in files_read_by(target) if path.suffix.lower() not in MODEL_SUFFIXES)
    yield from (each for each in itertools.islice(texts, _MOST_TEXTS) if "\0" not in each.text)


def _read(paths: Iterable[Path]) -> Iterator[Listing]:
    for path in dict.fromkeys(paths):
        with contextlib.suppress(OSError), path.open("rb") as file:
            yield Listing(
                name=path.name,
                text=decoded(file.read(_MOST_READ)).replace("\r\n", "\n"),
                language=language_of_file(path.name),
            )


def listings_of(target: Target, secrets: Secrets) -> Iterator[Listing]:
    for code in code_of(target):
        text = secrets.hidden_in_file(code.text, code.language)
        is_whole = len(text) <= _MOST_KEPT and len(code.text) < _MOST_READ
        yield Listing(name=code.name, text=text[:_MOST_KEPT], language=code.language, is_whole=is_whole)


def _code_files(target: Target) -> Iterator[Path]:
    if target.command:
        yield from [Path(target.command.source)] if target.command.source else []
        for path in files_named_by(target):
            if language_of_file(path.name) not in (None, "json") or path.suffix == ".sh":
                yield path
    elif target.kind is not Kind.MODEL and target.code is None:
        yield Path(target.original or target.path)


def files_named_by(target: Target) -> Iterator[Path]:
    """By its arguments or its commands: as `FILE`, as `--flag=FILE`, or in a line for a shell."""
    for word in (word for words in target.command_lines for word in words):
        for part in dict.fromkeys([word, *word.split("="), *re.split(r"""[\s=@<>|&;,()"']+""", word)]):
            if os.path.isfile(path := target.working_directory / os.path.expanduser(part)):
                yield Path(os.path.abspath(path))


def files_read_by(target: Target) -> list[Path]:
    """As far as can be told before it runs: all that it or its code names, and its models' data."""
    own = (target.path, target.original, target.stdin, *target.files)
    found = [*files_named_by(target), *map(Path, filter(None, own))]
    with contextlib.suppress(OSError):
        found += files_of(target).values()
    homes = [target.working_directory, Path(target.original or target.path).parent][
        : 1 if target.command else 2
    ]
    quoted = (name for code in code_of(target) for name in re.findall(r"[^\n\"'`]+(?=[\"'`])", code.text))
    found += (home / os.path.expanduser(name) for name in dict.fromkeys(quoted) for home in homes)
    found = [Path(os.path.abspath(path)) for path in found if os.path.isfile(path)]
    return list(
        dict.fromkeys([*found, *(path.parent / data for path in found for data in external_data(path))])
    )


def models_named_by(target: Target) -> list[str]:
    """For a target that was not seen to load a file, as a program in another language never is."""
    return [str(path) for path in files_read_by(target) if path.suffix.lower() in MODEL_SUFFIXES][
        :_MOST_MODELS
    ]


def external_data(model: Path) -> Iterator[Path]:
    """Relative to the model's folder."""
    with contextlib.suppress(OSError, ValueError):
        for name in sorted(read_signature(model).external_data) if model.suffix.lower() == ".onnx" else ():
            data = Path(os.path.normpath(name))
            if not data.is_absolute() and ".." not in data.parts and (model.parent / data).is_file():
                yield data


def summary_of(path: Path) -> ModelSummary | None:
    """None if the file is gone, as a temporary one may be."""
    try:
        size = path.stat().st_size
        signature, (opsets, operators) = read_signature(path), read_operators(path)
    except OSError:
        return None
    except ValueError:
        return ModelSummary(name=path.name, size_bytes=size)
    data = (path.parent / name for name in signature.external_data)
    return ModelSummary(
        name=path.name,
        size_bytes=size + sum(os.path.getsize(each) for each in data if os.path.isfile(each)),
        opsets=opsets,
        operators=dict(operators.most_common()),
        inputs=tuple(f"{name}: {_type_of(name, signature)}" for name in signature.shapes),
    )


def _type_of(name: str, signature: Signature) -> str:
    axes = ", ".join("?" if axis is None else str(axis) for axis in signature.shapes[name])
    element = _ELEMENT_TYPES.get(signature.elements[name], f"type {signature.elements[name]}")
    tensor = f"{element}[{axes}]" if signature.elements[name] else "not a tensor"
    return f"sequence or optional of {tensor}" if name in signature.sequences else tensor
