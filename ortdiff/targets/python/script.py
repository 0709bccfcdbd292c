"""Reads a Python file as a scenario or as a script, without running it."""

import ast
import hashlib
import os
import re
import tomllib
import warnings
from pathlib import Path

from msgspec.structs import replace
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from ortdiff.builds.requirements import Extra, parse_line
from ortdiff.errors import InputError
from ortdiff.targets.python.documents.document import Block, Document
from ortdiff.targets.python.documents.script import document_target
from ortdiff.targets.python.documents.translate import magic_call
from ortdiff.targets.python.imports import imports_of
from ortdiff.targets.target import Kind, Target
from ortdiff.text_files import decoded, read_at_most, read_text
from ortdiff.units import MIB

_MOST_SOURCE_BYTES = 16 * MIB
_IPYTHON_SYNTAX = re.compile(r"^[ \t]*[!%]+[a-z{]|get_ipython\(", re.MULTILINE)
_PEP_723 = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)+?)# ///[ \t]*$", re.MULTILINE)


def python_target(path: Path, arguments: tuple[str, ...]) -> Target:
    try:
        source = read_at_most(path, _MOST_SOURCE_BYTES)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source, str(path))
            compile(tree, str(path), "exec", dont_inherit=True)  # finds what parsing alone does not
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except SyntaxError as error:
        if _IPYTHON_SYNTAX.search(decoded(source)):
            return _exported_notebook(path, arguments)
        raise InputError(f"{path}:{error.lineno or 1}: syntax error: {error.msg}") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path}: not Python source in UTF-8 ({error})") from error
    text = decoded(source).replace("\r\n", "\n")
    extras, pythons = _script_block(text, path)
    target = Target(
        path.stem, os.path.abspath(path), hashlib.sha256(source).hexdigest(), extras=extras, pythons=pythons
    )
    bound = _names_bound(tree)
    if _is_script(tree, bound):
        if any(map(magic_call, ast.walk(tree))):
            return _exported_notebook(path, arguments)
        imports = imports_of([tree], Path(target.path).parent)
        return replace(target, kind=Kind.SCRIPT, arguments=arguments, imports=imports)
    for name, signature in (("setup", "setup(ctx)"), ("step", "step(state)")):
        if name not in bound and "*" not in bound:
            raise InputError(f"{path}: a scenario must define {signature}{_misspelling(name, bound)}")
    for statement in tree.body:
        _check_function(statement, path)
    return target


def _exported_notebook(path: Path, arguments: tuple[str, ...]) -> Target:
    """Or cells that were pasted into a file, with their magics."""
    text = read_text(path, "TARGET", _MOST_SOURCE_BYTES)
    target = document_target(path, Document([Block(1, text)]), arguments)
    extras, pythons = _script_block(text, path)
    return replace(target, extras=(*extras, *target.extras), pythons=pythons)


def _is_script(tree: ast.Module, bound: set[str]) -> bool:
    """A file that defines setup or step and leaves it for us to call is a scenario, or is meant as one."""
    hooks = {"setup", "step"}
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    defined = {node.name: node for node in functions if node.name in hooks & bound}
    used = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    if len(defined) == 2 and any(arg.arg in ("ctx", "context") for arg in defined["setup"].args.args):
        return False  # even if it also calls them, to try itself out
    if all(isinstance(node, ast.Import | ast.ImportFrom) for node in tree.body) or hooks <= bound - used:
        return False
    return defined.keys() <= used


def _script_block(text: str, path: Path) -> tuple[tuple[Extra, ...], str]:
    """The packages and the Pythons that the file itself asks for (PEP 723)."""
    block = _PEP_723.search(text)
    if block is None:
        return (), ""
    place = f"{path}:{text.count(chr(10), 0, block.start()) + 1}"
    try:
        table = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1]))
        pythons = str(SpecifierSet(str(table.get("requires-python", ""))))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{place}: the script block is not valid TOML: {error}") from error
    except InvalidSpecifier:
        raise InputError(f"{place}: requires-python must be a specifier such as '>=3.10'") from None
    listed = table.get("dependencies", [])
    if not isinstance(listed, list) or not all(isinstance(item, str) for item in listed):
        raise InputError(f"{place}: dependencies must be a list of strings")
    # A bare "numpy" chooses no version, and so must not free the one that a column holds equal.
    return tuple(parse_line(item, place, path.parent) for item in listed if item != "numpy"), pythons


def _misspelling(name: str, bound: set[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, bound - {"setup", "step"}, n=1, cutoff=0.7)
    return f"; is '{close[0]}' meant to be '{name}'?" if close else ""


def _names_bound(node: ast.AST) -> set[str]:
    """At the top level of a module, however deep in `if` and `try`."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name}
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return {node.id}
    return set().union(*map(_names_bound, ast.iter_child_nodes(node)))


def _check_function(node: ast.stmt, path: Path) -> None:
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or node.decorator_list:
        return
    if node.name not in ("setup", "step", "teardown"):
        return
    positional = len(node.args.posonlyargs) + len(node.args.args)
    if positional - len(node.args.defaults) > 1 or not (positional or node.args.vararg):
        raise InputError(f"{path}:{node.lineno}: {node.name}() must take exactly one argument")
    if isinstance(node, ast.AsyncFunctionDef):
        raise InputError(f"{path}:{node.lineno}: {node.name}() must be a plain function, not async")
