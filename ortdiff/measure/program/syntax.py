"""Reads a running program's Python files, and works out the numbers in them without running any code."""

import ast
import math
import operator
import warnings
from collections.abc import Mapping
from pathlib import Path

_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: math.pow}


def parsed(file: str) -> ast.Module:
    """Raises OSError, SyntaxError or ValueError. A pipe is not read, since that could wait for ever."""
    if not Path(file).is_file():
        raise FileNotFoundError(file)
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(Path(file).read_bytes())


def dotted(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name):
            return name
        case ast.Call(ast.Name("super")):
            return "self"
        case ast.Attribute(owner, name) if prefix := dotted(owner):
            return f"{prefix}.{name}"
    return None


def number_of(node: ast.expr, numbers: Mapping[str, float]) -> float:
    """Raises KeyError unless it is plain arithmetic on `numbers`, which are by dotted name."""
    match node:
        case ast.Constant(int() | float() as value):
            return value
        case ast.BinOp(left, operation, right):
            return float(_ARITHMETIC[type(operation)](number_of(left, numbers), number_of(right, numbers)))
        case ast.Call(ast.Name("int"), [inner]):
            return int(number_of(inner, numbers))
    return numbers[dotted(node) or ""]
