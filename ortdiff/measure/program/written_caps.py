"""Reads a cap that is written as code, such as `if len(cache) > 1000: cache.popitem()`.

A check counts only if it follows or precedes each addition in the same function, and takes out as much as
that puts in. One that is never called, depends on anything else, or moves its entries elsewhere is no cap.
It may test the length of a twin, such as the list of a dict's keys, if it takes no more out of that.
"""

import ast
import contextlib
import math
from collections.abc import Callable, Container, Iterable, Iterator

from ortdiff.agents.protocol import Scope
from ortdiff.measure.program.syntax import dotted, number_of, parsed

_MANY = 1000  # entries, that one statement adds or removes
_ADDS = dict.fromkeys(("append", "appendleft", "add", "insert", "put", "setdefault", "__setitem__"), 1)
_ADDS |= dict.fromkeys(("extend", "extendleft", "update"), _MANY)
_REMOVES = dict.fromkeys(("pop", "popitem", "popleft", "remove"), 1) | {"clear": _MANY}
_KEEP_NOTHING = ("len", "next", "iter", "min", "max", "list", "sorted")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_REPEATED = (*_FUNCTIONS, ast.For, ast.AsyncFor, ast.While)


def written_cap(scopes_with: Callable[[list[str]], list[Scope]]) -> int | None:
    """`scopes_with` gives the code that can reach the container, and what some dotted names mean there."""
    with contextlib.suppress(RecursionError):  # as hundreds of `elif` cause
        return _cap_in(scopes_with)
    return None


def _cap_in(scopes_with: Callable[[list[str]], list[Scope]]) -> int | None:
    trees = {}
    for file in {scope.file for scope in scopes_with([])}:
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            trees[file] = parsed(file)
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    if not any(map(_comparison_in, nodes)):
        return None
    readers = [
        _Reader(scope, trees[scope.file])
        for scope in scopes_with(sorted({*filter(None, map(dotted, nodes))}))
        if scope.names and scope.file in trees
    ]
    # What others add to a class of its own passes through that class's methods.
    readers = [each for each in readers if "self" in each.scope.names and each.caps] or readers
    caps = [cap for each in readers for cap in each.caps]
    return max(caps) if caps and not any(each.unchecked for each in readers) else None


def _comparison_in(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """What is too long, and its bound."""
    match node:
        case ast.Delete([ast.Subscript(container, ast.Slice(None, ast.UnaryOp(ast.USub(), bound), None))]):
            return container, bound
        case ast.Assign([target], ast.Subscript(container, ast.Slice(ast.UnaryOp(ast.USub(), bound), None))):
            is_in_place = ast.unparse(target).removesuffix("[:]") == ast.unparse(container)
            return (container, bound) if is_in_place else None
        case ast.If(test) | ast.While(test):
            return _comparison_in(test)
        case ast.Compare(ast.Call(ast.Name("len"), [container]), [ast.Gt() | ast.GtE()], [bound]):
            return container, bound
        case ast.BoolOp(ast.And(), [first, second]) if compared := _comparison_in(second):
            name = ast.unparse(compared[1])
            return compared if ast.unparse(first) in (name, f"{name} is not None", f"{name} > 0") else None
    return None


class _Reader:
    def __init__(self, scope: Scope, tree: ast.Module) -> None:
        self.scope = scope
        self.caps: list[int] = []
        definitions = [each for each in ast.walk(tree) if isinstance(each, (*_FUNCTIONS, ast.ClassDef))]
        block: list[ast.stmt] = [each for each in definitions if each.name == scope.definition]
        block = block if scope.definition else tree.body
        self._helpers = {
            each.name: each.body for root in block for each in ast.walk(root) if isinstance(each, _FUNCTIONS)
        }
        self.unchecked = self._added_by(block)

    def _added_by(self, block: Iterable[ast.stmt]) -> float:
        """The entries that the statements may add, less those that their checks take out."""
        added: float = 0
        checks: list[tuple[int, int]] = []
        for statement in block:
            checks += filter(None, map(self._check_in, self._called_by(statement)))
            if blocks := list(_blocks_of(statement)):
                most = max(map(self._added_by, blocks))
                added += math.inf if most and isinstance(statement, _REPEATED) else most
            else:
                added += _changed_by(statement, self.scope.names, _ADDS, ast.Store)
        removed = sum(count for _, count in checks)
        self.caps += [cap for cap, _ in checks if added]
        return 0 if removed >= _MANY and added < math.inf else max(0, added - removed)

    def _called_by(self, statement: ast.stmt) -> list[ast.stmt]:
        """The body of a helper such as `self._evict()`, or else the statement itself."""
        match statement:
            case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(ast.Name("self" | "cls"), name))):
                return self._helpers.get(name, [])
        return [statement]

    def _check_in(self, statement: ast.stmt) -> tuple[int, int] | None:
        """Its cap, and how many entries it takes out."""
        if (compared := _comparison_in(statement)) and (tested := dotted(compared[0])) in self.scope.twins:
            body = next(_blocks_of(statement), [statement])
            removed, of_tested = (
                sum(_removed_by(each, names) for each in body if not any(_blocks_of(each)))
                for names in (self.scope.names, [tested])
            )
            moves_them = any(self._may_keep(node) for each in body for node in ast.walk(each))
            with contextlib.suppress(ArithmeticError, KeyError, ValueError):
                cap = int(number_of(compared[1], self.scope.numbers))
                if removed >= of_tested > 0 and not moves_them and cap > 0:
                    return cap, _MANY if isinstance(statement, ast.While) else removed
        return None

    def _may_keep(self, node: ast.AST) -> bool:
        """Whether it adds to another container, or hands this one's entries to a function."""
        name, added = _change_in(node, _ADDS, ast.Store)
        if added and name not in self.scope.names:
            return True
        if not isinstance(node, ast.Call) or dotted(node.func) in _KEEP_NOTHING:
            return False
        given = (part for each in (*node.args, *node.keywords) for part in ast.walk(each))
        return name not in self.scope.twins and any(dotted(part) in self.scope.names for part in given)


def _blocks_of(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    for part in (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        yield from filter(None, (getattr(part, name, None) for name in ("body", "orelse", "finalbody")))


def _removed_by(statement: ast.stmt, names: Container[str | None]) -> int:
    if (trimmed := _comparison_in(statement)) and dotted(trimmed[0]) in names:
        return _MANY
    return _changed_by(statement, names, _REMOVES, ast.Del)


def _changed_by(
    statement: ast.stmt, names: Container[str | None], methods: dict[str, int], use: type[ast.expr_context]
) -> int:
    changes = (_change_in(node, methods, use) for node in ast.walk(statement))
    return sum(entries for name, entries in changes if name in names)


def _change_in(node: ast.AST, methods: dict[str, int], use: type[ast.expr_context]) -> tuple[str | None, int]:
    """The name of what it changes, and by how many entries."""
    match node:
        case ast.Call(ast.Attribute(subject, "pop"), [_, _]):  # which finds no fault with a wrong key
            return dotted(subject), 0
        case ast.Call(ast.Attribute(subject, method)):
            return dotted(subject), methods.get(method, 0)
        case ast.Subscript(subject, index, context) if isinstance(context, use):
            return dotted(subject), _MANY if isinstance(index, ast.Slice) else 1
        case ast.AugAssign(subject, _, value) if use is ast.Store and not isinstance(value, ast.Constant):
            return dotted(subject), _MANY
    return None, 0
