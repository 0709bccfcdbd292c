"""Lists the built-in scenarios, and lays one out in the cache as a user's own scenario would be."""

import ast
import re
from pathlib import Path

from ortdiff.storage import cache_dir, short_hash, write_atomically

_FILES = Path(__file__).with_name("files")


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _FILES.glob("[!_]*.py"))


def summary(name: str) -> str:
    docstring = ast.get_docstring(ast.parse((_FILES / f"{name}.py").read_bytes())) or ""
    return docstring.partition("\n")[0]


def lay_out(name: str) -> Path:
    """The path of a copy of the scenario, with the models that it names beside it."""
    source = (_FILES / f"{name}.py").read_bytes()
    builders = Path(__file__).with_name("models.py").read_bytes()
    folder = cache_dir(f"scenarios/{name}-{short_hash(source + builders)}")
    for model in re.findall(r'"(\w+\.onnx)"', source.decode()):
        if not (folder / model).is_file():
            from ortdiff.scenarios.models import build_model  # onnx takes a second to import

            write_atomically(folder / model, build_model(model))
    path = folder / f"{name}.py"
    if not path.is_file() or path.read_bytes() != source:
        write_atomically(path, source)
    return path
