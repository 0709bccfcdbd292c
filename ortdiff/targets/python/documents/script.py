"""Lays out a document's code in the cache, as a script whose lines have the numbers of the user's file."""

import ast
import hashlib
import io
import os
import re
import tokenize
from collections.abc import Sequence
from pathlib import Path

from ortdiff.errors import InputError
from ortdiff.storage import cache_dir, short_hash, write_atomically
from ortdiff.targets.inputs import NOTEBOOK_HELPER, files_named_in
from ortdiff.targets.python.documents.document import Block, Document
from ortdiff.targets.python.documents.magics import parse
from ortdiff.targets.python.documents.pip_lines import is_pip_line, packages_in
from ortdiff.targets.python.documents.translate import SHELL, Translator
from ortdiff.targets.python.imports import imports_of
from ortdiff.targets.target import Kind, Target

_HELPER = Path(__file__).parents[3] / "scenarios" / "for_notebooks" / NOTEBOOK_HELPER
_FUTURE = re.compile(r"^from __future__ import [\w ,]+", re.MULTILINE)
_MOST_SHOWN = 3  # of the lines that were not run


def document_target(path: Path, document: Document, arguments: tuple[str, ...]) -> Target:
    original, translator = Path(os.path.abspath(path)), Translator()
    code = _joined([_translated(block, translator, path) for block in document.blocks])
    trees = [parse(code), *filter(None, map(_tree_if_python, translator.inner_code))]
    folder = _folder_to_run_in(original, trees, arguments)
    content = _with_prologue(code, Path(os.path.relpath(original, folder))).encode()
    helper = _HELPER.read_bytes()
    place = cache_dir(f"scenarios/script-{short_hash(content + helper)}")
    write_atomically(place / NOTEBOOK_HELPER, helper)
    write_atomically(place / original.name, content)  # reports then name the user's file
    written = {Path(name).stem for name in (*translator.written_files, *translator.appended_files)}
    asked = (extra for line in translator.shell_lines for extra in packages_in(line, original.parent))
    notes = (*document.notes, *_written(translator), *_not_run(translator))
    return Target(
        path.stem,
        str(place / original.name),
        hashlib.sha256(content).hexdigest(),
        Kind.SCRIPT,
        arguments=arguments,
        extras=tuple(dict.fromkeys(asked)),
        folder=str(folder),
        original=str(original),
        imports=tuple(each for each in imports_of(trees, original.parent) if each.module not in written),
        notes=tuple(f"{path.name}: {note}" for note in notes),
        versions=document.versions,
    )


def _translated(block: Block, translator: Translator, path: Path) -> Block:
    try:
        code = translator.translate(block.code)
        compile(parse(_FUTURE.sub("pass", code)), "", "exec", dont_inherit=True)
    except SyntaxError as error:
        line = error.lineno or 1
        place = f"{path}: cell {block.cell}, line {line}" if block.cell else f"{path}:{block.line + line - 1}"
        raise InputError(f"{place}: syntax error: {error.msg}") from error
    return Block(block.line, _labelled(code, block.cell) if block.cell else code)


def _labelled(code: str, cell: int) -> str:
    """Jupyter does not show a line's number in the file, so a traceback gets its place in the cell too."""
    lines = code.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(code).readline):
        number = token.start[0]
        if (
            token.type in (tokenize.NEWLINE, tokenize.NL)
            and number <= len(lines)
            and lines[number - 1].strip()
        ):
            lines[number - 1] += f"  # cell {cell}, line {number}"
    return "\n".join(lines)


def _joined(blocks: Sequence[Block]) -> str:
    lines: list[str] = []
    for block in blocks:
        lines += [""] * (block.line - 1 - len(lines)) + block.code.rstrip().split("\n")
    return "\n".join(lines) + "\n"


def _tree_if_python(code: str) -> ast.Module | None:
    try:
        return parse(code)
    except SyntaxError:
        return None


def _folder_to_run_in(original: Path, trees: Sequence[ast.Module], arguments: Sequence[str]) -> Path:
    """Jupyter runs a notebook in its own folder. Only the files that it names can speak for ours."""

    def count_found(folder: Path) -> int:
        named = {path for tree in trees for path in files_named_in(tree, folder)}
        return len(named) + sum(os.path.exists(folder / word) for word in arguments)

    return max((original.parent, Path.cwd()), key=count_found)


def _with_prologue(code: str, original: Path) -> str:
    """On the first line, if that has room. Any cell may import from __future__, but a script only there."""
    statements = [
        *_FUTURE.findall(code),
        f"{SHELL} = __import__('{_HELPER.stem}').Shell({original.as_posix()!a})",
    ]
    first, _, rest = _FUTURE.sub("pass", code).partition("\n")
    shared = "; ".join([*statements, first]) + "\n" + rest
    return shared if _tree_if_python(shared) else "; ".join(statements) + f"\n{first}\n{rest}"


def _written(translator: Translator) -> tuple[str, ...]:
    kinds = {"writes": translator.written_files, "appends to": translator.appended_files}
    deeds = [f"{verb} {', '.join(dict.fromkeys(names))}" for verb, names in kinds.items() if names]
    return (f"each time that it runs, %%writefile {', and '.join(deeds)}.",) if deeds else ()


def _not_run(translator: Translator) -> tuple[str, ...]:
    lines = (line.strip() for line in translator.shell_lines if not is_pip_line(line))
    # Only the program is named, since its arguments may hold a token.
    names = [f"!{line.split()[0]}" for line in lines if line and not line.startswith("#")]
    names = list(dict.fromkeys([*(name.partition("=")[0] for name in names), *translator.skipped_cells]))
    shown = ", ".join(names[:_MOST_SHOWN]) + (", ..." if len(names) > _MOST_SHOWN else "")
    return (f"lines that are not Python were not run ({shown}).",) if names else ()
