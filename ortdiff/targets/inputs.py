"""The files that a target needs beside it, for an export or for another machine."""

import ast
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ortdiff.targets.target import Target

NOTEBOOK_HELPER = "ortdiff_notebook.py"
_CODE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".java", ".js", ".mjs", ".cjs")
_QUOTED = re.compile(r"""(["'`])([\w ./+-]{1,200})\1""")
# As in "python -m app", "flask --app app" and "uvicorn app.main:app".
_MODULE = re.compile(r"(?:(?<= -m )|(?<= --app[ =])|(?<= )(?=[\w.]+:[A-Za-z_]))[A-Za-z_][\w.]*")


def files_of(target: Target, models: Sequence[str] = ()) -> dict[Path, Path]:
    """By their places relative to the target's folder. `models` are those that it was seen to load."""
    if target.command:
        home = Path(target.path)
        steps = target.command.words, target.command.load, *target.command.prepare
        found = [path for step in steps for word in step for path in _named(word, home)]
        modules = (name for step in steps for name in _MODULE.findall(" ".join(step)))
        found += [path for name in modules for path in _files_of_module(name, home)]
        found += sources_of(Path(target.command.source), home) if target.command.source else []
    elif target.original:
        home, script = Path(target.folder or ""), Path(target.path)
        found = [path for word in target.arguments for path in _named(word, home)]
        found += [*_mentioned(script, home), script.with_name(NOTEBOOK_HELPER)]
        found = [*(path for path in found if path != Path(target.original)), script]
    else:
        home = Path(target.path).parent
        found = [Path(target.path), *(path for word in target.arguments for path in _named(word, home))]
    for path in found:
        if path.suffix == ".py":
            found += [each for each in dict.fromkeys(_mentioned(path, home)) if each not in found]
    for model in [*map(Path, models), *(path for path in found if path.suffix == ".onnx")]:
        # External weights are by custom named after their model: model.onnx.data, model.onnx_data.
        found += [
            model,
            *(f for f in model.parent.iterdir() if f.name.startswith(model.name) and f.is_file()),
        ]
    own = [Path(path) for path in target.files]
    homes = [home, *(model.parent for model in own[:1])]
    homes += [Path(target.command.source).parent] if target.command and target.command.source else []
    files = {_place(path, homes): path for path in (*found, *own)}
    if target.stdin and (stdin := Path(target.stdin)) not in files.values():
        files[Path("ortdiff_stdin", stdin.name)] = stdin
    return files


def sources_of(source: Path, home: Path) -> list[Path]:
    """A file in C, C++, Java or JavaScript, and the files that it names, and so on. It runs in `home`."""
    found = [source]
    for path in found:
        if path.suffix.lower() not in _CODE_SUFFIXES:
            continue
        with contextlib.suppress(OSError):
            text = path.read_text(encoding="utf-8", errors="replace")
            names = {
                name + ending for _, name in _QUOTED.findall(text) for ending in ("", ".js", "/index.js")
            }
            if path.suffix.lower() == ".java":
                names |= {f"{name}.java" for name in re.findall(r"\b[A-Z]\w+", text)}
            paths = (
                each for name in sorted(names) for base in (path.parent, home) for each in _named(name, base)
            )
            found += [each for each in dict.fromkeys(paths) if each not in found]
    return found


def _place(path: Path, homes: Sequence[Path]) -> Path:
    return next((path.relative_to(home) for home in homes if path.is_relative_to(home)), Path(path.name))


def _named(text: str, home: Path) -> Iterator[Path]:
    path = Path(os.path.normpath(home / text))
    # A hidden file, such as .env, is more likely a secret than an input.
    if path.is_relative_to(home) and os.path.isfile(path) and not path.name.startswith("."):
        yield path


def _mentioned(source: Path, home: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        modules += [node.module] if isinstance(node, ast.ImportFrom) and node.module else []
        yield from (path for name in modules for path in _files_of_module(name, home))
    yield from files_named_in(tree, home)


def _files_of_module(name: str, home: Path) -> list[Path]:
    top = name.partition(".")[0]
    return [*home.glob(f"{top}.py"), *home.glob(f"{top}/**/*.py")]


def files_named_in(tree: ast.AST, home: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from _named(node.value, home)
