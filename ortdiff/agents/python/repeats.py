"""Compiles a script so that some of its statements, such as a short loop, are run again and again."""

from __future__ import annotations

import ast
import time
from types import CodeType
from typing import Any, Iterator, Sequence

from ..protocol import Repeat

PASSES = "_ortdiff_passes"


class Repeater(ast.NodeTransformer):
    def __init__(self, repeats: Sequence[Sequence[Any]]) -> None:
        self._repeats = [Repeat(*each) for each in repeats]
        self._numbers = {(each.line, each.column): number for number, each in enumerate(self._repeats)}
        self.passes = [0] * len(repeats)

    def compiled(self, path: str) -> CodeType:
        """The script needs `count_passes` among its globals, under the name in PASSES."""
        with open(path, "rb") as file:
            source: Any = file.read()
        if self._repeats:
            source = ast.fix_missing_locations(self.visit(ast.parse(source, path)))
        code: CodeType = compile(source, path, "exec", dont_inherit=True)
        return code

    def count_passes(self, number: int) -> Iterator[None]:
        repeat = self._repeats[number]
        deadline = time.monotonic() + repeat.seconds
        for done in range(repeat.most_passes):
            if done >= repeat.least_passes and time.monotonic() > deadline:
                return
            self.passes[number] = max(self.passes[number], done + 1)
            yield

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.expr):  # which holds no statement, and may be very deep
            return node
        self.generic_visit(node)
        number = self._numbers.get((node.lineno, node.col_offset)) if isinstance(node, ast.stmt) else None
        if number is None:
            return node
        text = f"for _ortdiff_pass in {PASSES}({number}): pass"
        test = node.test if isinstance(node, ast.While) else None
        if isinstance(test, ast.Compare) and isinstance(test.left, ast.Name):  # its counter starts afresh
            counter = test.left.id
            text = f"_ortdiff_start = {counter}\n{text[:-4]}{counter} = _ortdiff_start"
        statements: Any = ast.parse(text).body
        for part in (part for statement in statements for part in ast.walk(statement)):
            ast.copy_location(part, node)
        statements[-1].body.append(node)
        return statements
