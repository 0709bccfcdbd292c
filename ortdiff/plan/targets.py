"""Finds and checks the scenario that a name or a path refers to, without running it."""

import ast
import hashlib
import os
import warnings
from pathlib import Path

from msgspec import Struct

from ortdiff.errors import InputError, unknown
from ortdiff.scenarios.builtin import builtin_names, lay_out


class Target(Struct, frozen=True):
    name: str
    path: str
    sha256: str
    is_builtin: bool = False


def find_scenario(text: str, place: str, base: Path) -> Target:
    text = text.strip()
    path = base / os.path.expanduser(text)
    builtin = text.lower().replace("-", "_")
    if builtin in builtin_names():
        return _checked(lay_out(builtin), is_builtin=True)
    if not os.path.isfile(path):
        raise _not_found(text, path, place)
    if path.suffix.lower() != ".py":
        raise InputError(f"{place}: {text} is neither a scenario (.py) nor a matrix (.toml)")
    return _checked(path, is_builtin=False)


def _not_found(text: str, path: Path, place: str) -> InputError:
    if path.stem in builtin_names():
        return InputError(f"{place}: no such file: {text}; did you mean the built-in '{path.stem}'?")
    beside = path.parent.iterdir() if os.path.isdir(path.parent) else ()
    files = [os.path.join(os.path.dirname(text), f.name) for f in beside if f.suffix in (".py", ".toml")]
    error = unknown(place, "file" if path.suffix else "scenario", text, files + builtin_names())
    if "did you mean" in str(error):
        return error
    return InputError(f"{place}: no such file or built-in scenario: {text}; see 'ortdiff scenarios'")


def _checked(path: Path, is_builtin: bool) -> Target:
    try:
        source = path.read_bytes()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source, str(path))
            compile(tree, str(path), "exec", dont_inherit=True)  # finds what parsing alone does not
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno or 1}: syntax error: {error.msg}") from error
    except ValueError as error:
        raise InputError(f"{path}: not Python source in UTF-8 ({error})") from error
    bound = _names_bound(tree)
    for name, signature in (("setup", "setup(ctx)"), ("step", "step(state)")):
        if name not in bound and "*" not in bound:
            raise InputError(f"{path}: a scenario must define {signature}{_misspelling(name, bound)}")
    for statement in tree.body:
        _check_function(statement, path)
    return Target(path.stem, os.path.abspath(path), hashlib.sha256(source).hexdigest(), is_builtin)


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
