"""Finds out what kind of thing each TARGET is, without running it."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ortdiff.errors import InputError, unknown
from ortdiff.scenarios.builtin import builtin_names, lay_out
from ortdiff.targets import command_target, source_target
from ortdiff.targets.flag_value import Flags, FlagValue
from ortdiff.targets.model import scenario as model_target
from ortdiff.targets.python.documents.document import Document
from ortdiff.targets.python.documents.markdown import read_markdown
from ortdiff.targets.python.documents.notebook import read_notebook
from ortdiff.targets.python.documents.script import document_target
from ortdiff.targets.python.script import python_target
from ortdiff.targets.target import Kind, Target

_MARKDOWN = (".md", ".markdown")
# The flags that only some targets take, by the words for those targets.
_ONLY_FOR: dict[str, tuple[tuple[str, ...], Callable[[Target], bool]]] = {
    "a model": (model_target.KEYS, lambda target: target.kind is Kind.MODEL),
    "a Markdown file": (("block",), lambda target: (target.original or "").lower().endswith(_MARKDOWN)),
    "a command": (("prepare",), lambda target: bool(target.command and not target.command.source)),
    "a command or a source file": (command_target.RUN_KEYS, lambda target: target.kind is Kind.COMMAND),
    "a script or a source file": (
        ("arguments",),
        lambda target: target.kind is Kind.SCRIPT or bool(target.command and target.command.source),
    ),
}
KEYS = tuple(key for keys, _ in _ONLY_FOR.values() for key in keys)
_SUFFIXES = (".py", ".ipynb", ".toml", *_MARKDOWN, *model_target.SUFFIXES, *source_target.SUFFIXES)
_PACKAGE = Path(__file__).parent.parent
# A wheel has them inside the package, and a checkout beside it.
_FOLDER = next(filter(Path.is_dir, [_PACKAGE / "matrices"]), _PACKAGE.parent / "matrices")


def find_targets(files: FlagValue, command: FlagValue, flags: Flags) -> list[Target]:
    found = [(text, target) for text in dict.fromkeys(files.texts) for target in _find(text, files, flags)]
    if command.value:
        found.append(("command", command_target.command_target(command, flags)))
    for takers, (keys, takes) in _ONLY_FOR.items():
        for key in keys:
            if flags[key].value and not any(takes(target) for _, target in found):
                raise InputError(f"{flags[key].place}: only {takers} takes this")
    found = list({_identity(target): (text, target) for text, target in found}.values())
    names = Counter(target.name for _, target in found)
    # Two files of one name must not share a column, or a transition would join them.
    return [
        target
        if target.is_builtin or names[target.name] == 1
        else replace(target, name=_longer_name(text, target, files.base))
        for text, target in found
    ]


def _identity(target: Target) -> tuple[str, str, str | None]:
    return target.path, target.name, target.command.source if target.command else target.original


def _longer_name(text: str, target: Target, base: Path) -> str:
    _, colon, pattern = target.name.partition(":")
    return os.path.relpath(base / os.path.expanduser(text.strip()), base) + colon + pattern


def _find(text: str, files: FlagValue, flags: Flags) -> list[Target]:
    text = text.strip()
    path = files.base / os.path.expanduser(text)
    builtin = text.lower().replace("-", "_")
    if builtin in builtin_names():
        return [replace(python_target(lay_out(builtin), ()), is_builtin=True)]
    if not os.path.isfile(path):
        raise _not_found(text, path, files.place)
    if path.suffix.lower() in model_target.SUFFIXES:
        return model_target.model_targets(path, flags)
    if path.suffix.lower() in source_target.SUFFIXES:
        return [source_target.source_target(path, files, flags)]
    arguments = tuple(flags["arguments"].texts)
    if path.suffix.lower() == ".ipynb":
        return [_document(path, read_notebook(path), arguments)]
    if path.suffix.lower() in _MARKDOWN:
        return [_document(path, read_markdown(path, flags["block"]), arguments)]
    if path.suffix.lower() != ".py":
        kinds = (
            "a model (.onnx, .ort), a program (.py, .ipynb, .md, .js, .java, .c, .cc) nor a matrix (.toml)"
        )
        raise InputError(f"{files.place}: {text} is neither {kinds}; a command goes after --")
    return [python_target(path, arguments)]


def _document(path: Path, document: Document, arguments: tuple[str, ...]) -> Target:
    """Its code is kept for reports, which must not show a notebook's outputs or an issue's prose."""
    blocks = (
        (f"# %% cell {each.cell}\n" if each.cell else "") + each.code.rstrip() for each in document.blocks
    )
    return replace(document_target(path, document, arguments), code="\n\n".join(blocks) + "\n")


def _not_found(text: str, path: Path, place: str) -> InputError:
    if path.stem in builtin_names():
        return InputError(f"{place}: no such file: {text}; did you mean the built-in '{path.stem}'?")
    if path.stem in shipped_matrices():
        return InputError(f"{place}: no such file: {text}; did you mean the built-in '{path.stem}.toml'?")
    beside = path.parent.iterdir() if os.path.isdir(path.parent) else ()
    files = [os.path.join(os.path.dirname(text), f.name) for f in beside if f.suffix in _SUFFIXES]
    error = unknown(place, "file" if path.suffix else "scenario", text, files + builtin_names())
    if "did you mean" in str(error):
        return error
    return InputError(f"{place}: no such file or built-in scenario: {text}; see 'ortdiff scenarios'")


def shipped_matrices() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}


def find_shipped(text: str) -> Path | None:
    """By NAME.toml or matrices/NAME.toml, as the docs write them, from any folder."""
    path = Path(text.strip())
    is_named = path.suffix == ".toml" and path.parent in (Path(), Path("matrices"))
    return shipped_matrices().get(path.stem) if is_named else None
