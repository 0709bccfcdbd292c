"""Tells the files that a repro may hold. Any other could be configuration, which has secrets in any form."""

import contextlib
import re
import tomllib
from pathlib import Path

from ortdiff.results.redaction.literals import language_of_file
from ortdiff.results.redaction.names import suspicion_of

_NEEDED = re.compile(
    r".+\.(onnx|ort|onnx[._]data|safetensors|np[yz]|pb|bin|raw|model"  # models and tensors
    r"|png|jpe?g|bmp|gif|tiff?|webp|wav|flac|mp[34]|ogg|avi|mkv|mov"
    r"|sh|pyx|pxd|inc|cmake|csproj|so(\.\d+)*|dylib|dll|pyd|node|wasm|jar|class|whl)"
    r"|package(-lock)?\.json|tsconfig\.json|pom\.xml|go\.(mod|sum)|Cargo\.(toml|lock)|CMakeLists\.txt|Makefile"
    r"|(README|LICEN[CS]E)(\.(md|rst|txt))?|py\.typed"
    r"|([\w-]*[_-])?(labels|classes|synset|vocab|merges|tokenizer|special_tokens_map)\.(txt|json)",
    re.IGNORECASE,
)
_TYPED_INPUT = ("", ".txt", ".in", ".csv", ".tsv", ".jsonl")
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ\x90")
# The tables of a pyproject.toml that are not the program's own settings.
_DEVELOPMENT_TOOLS = re.compile(
    r"setuptools(_scm)?|hatch|poetry|flit|pdm|uv|maturin|scikit-build|ruff|black|isort|mypy|pytest|coverage"
)


def may_be_shared(path: Path, is_stdin: bool = False) -> bool:
    """Code, what builds it, models, tensors, media and vocabularies. A link goes by both its names."""
    real = path.resolve()
    return all(_may_be_shared(each, is_stdin) for each in (path, real if "." in real.name else path))


def _may_be_shared(path: Path, is_stdin: bool) -> bool:
    if path.name.startswith("."):
        return False
    if language_of_file(path.name) not in (None, "json"):
        return path.suffix != ".ipynb"  # which has its outputs
    is_suspect = suspicion_of(path.stem.removesuffix("s")) or path.stem.lower().endswith(("env", "pass"))
    if is_suspect and path.suffix.lower() in (*_TYPED_INPUT, ".sh", ".bin", ".raw"):
        return False
    if _NEEDED.fullmatch(path.name) or (is_stdin and path.suffix.lower() in _TYPED_INPUT):
        return True
    with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
        if path.name == "pyproject.toml":
            return all(map(_DEVELOPMENT_TOOLS.fullmatch, tomllib.load(file).get("tool", {})))
        return path.suffix in ("", ".exe", ".out") and file.read(4).startswith(_PROGRAM_STARTS)
    return False
