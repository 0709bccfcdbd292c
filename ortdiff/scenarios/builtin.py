"""Lists the built-in scenarios, and lays one out in the cache as a user's own scenario would be."""

import ast
import re
import shutil
from pathlib import Path

from ortdiff.storage import cache_dir, short_hash, write_atomically

_FILES = Path(__file__).with_name("files")


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _FILES.glob("[!_]*.py"))


def summary(name: str) -> str:
    docstring = ast.get_docstring(ast.parse((_FILES / f"{name}.py").read_bytes())) or ""
    return docstring.partition("\n")[0]


def lay_out(name: str) -> Path:
    """The path of a copy of the scenario, with the models that it names beside it.

    Whatever is missing from the copy, or is damaged, is written again.
    """
    source = (_FILES / f"{name}.py").read_bytes()
    builders = Path(__file__).with_name("models.py").read_bytes()
    folder_name = f"{name}-{short_hash(source + builders)}"
    if (in_the_way := cache_dir("scenarios") / folder_name).is_file():
        in_the_way.unlink(missing_ok=True)
    folder = cache_dir(f"scenarios/{folder_name}")
    for model in re.findall(r'"(\w+\.onnx)"', source.decode()):
        stamp = folder / f".{model}.hash"
        if _content(stamp) != short_hash(_content(folder / model)).encode():
            from ortdiff.scenarios.models import build_model  # onnx takes a second to import

            content = build_model(model)
            _restore(folder / model, content)
            _restore(stamp, short_hash(content).encode())
    _restore(folder / f"{name}.py", source)
    return folder / f"{name}.py"


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _restore(path: Path, content: bytes) -> None:
    if _content(path) != content:
        if path.is_symlink():  # or the file that it leads to would be replaced
            path.unlink(missing_ok=True)
        shutil.rmtree(path, ignore_errors=True)
        write_atomically(path, content)
