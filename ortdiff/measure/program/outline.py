"""What a Python file says of a place in it: the loops around it, how long they are, and what follows."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from ortdiff.agents.protocol import Frame
from ortdiff.measure.program.syntax import number_of, parsed

_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_HARMLESS_CALLS = {
    "print",
    "len",
    "sum",
    "min",
    "max",
    "round",
    "format",
    "time",
    "perf_counter",
    "input",
    "join",
}


class Outline:
    def __init__(self, path: str) -> None:
        self._tree = parsed(path)

    def _around(self, line: int) -> list[tuple[ast.stmt, Sequence[ast.stmt]]]:
        """The statements of one scope that hold a line, the outermost first, each with those after it."""
        found: list[tuple[ast.stmt, Sequence[ast.stmt]]] = []
        node: ast.AST = self._tree
        while inner := next(_holders(node, line), None):
            node = inner[0]
            found = [] if isinstance(node, _SCOPES) else [*found, inner]
        return found

    def has_more_after(self, frames: Sequence[Frame]) -> bool:
        """Whether anything that might call ORT follows the loop that the script is in."""
        around = [each for frame in frames for each in self._around(frame.line)]
        loops = [i for i, (statement, _) in enumerate(around) if isinstance(statement, _LOOPS)]
        if self.is_endless(frames):
            return False
        later = (each for _, after in around[: loops[0] + 1 if loops else None] for each in after)
        calls = (node for each in later for node in ast.walk(each) if isinstance(node, ast.Call))
        return any(_name_of(call) not in _HARMLESS_CALLS for call in calls)

    def place_of(self, frames: Sequence[Frame]) -> int:
        """The line in the outermost loop, or else the innermost line."""
        in_loops = (f for f in frames if any(isinstance(each, _LOOPS) for each, _ in self._around(f.line)))
        return next(in_loops, frames[-1]).line

    def is_endless(self, frames: Sequence[Frame]) -> bool:
        return any(_is_endless(statement) for frame in frames for statement, _ in self._around(frame.line))

    def share_done(self, frames: Sequence[Frame], iterations: float) -> float | None:
        """At most, of the outermost loop. None unless that is over a range whose ends can be worked out."""
        loops = [(s, frame) for frame in frames for s, _ in self._around(frame.line) if isinstance(s, _LOOPS)]
        turns = [_turns(loop, frame.numbers) for loop, frame in loops]
        if not turns or turns[0] is None:
            return None
        # An inner loop makes at least one iteration in each turn that it has left.
        inner = [iterations / (iterations + total - done) for done, total in filter(None, turns[1:])]
        return min([turns[0][0] / turns[0][1], *inner])


def _holders(node: ast.AST, line: int) -> Iterator[tuple[ast.stmt, Sequence[ast.stmt]]]:
    for _, block in ast.iter_fields(node):
        for i, child in enumerate(block if isinstance(block, list) else ()):
            if isinstance(child, ast.stmt) and child.lineno <= line <= (child.end_lineno or child.lineno):
                yield child, block[i + 1 :]
            elif isinstance(child, ast.ExceptHandler | ast.match_case):
                yield from _holders(child, line)


def _name_of(call: ast.expr) -> str | None:
    function = getattr(call, "func", None)
    return getattr(function, "id", None) or getattr(function, "attr", None)


def _is_endless(loop: ast.stmt) -> bool:
    if isinstance(loop, ast.While):
        is_open = isinstance(loop.test, ast.Constant) and bool(loop.test.value)
    else:
        is_open = isinstance(loop, ast.For) and _name_of(loop.iter) in ("count", "cycle")
    return is_open and not any(isinstance(node, ast.Break | ast.Return) for node in ast.walk(loop))


def _turns(loop: ast.stmt, numbers: Mapping[str, int]) -> tuple[float, float] | None:
    """How many it has begun, and of how many."""
    if not (
        isinstance(loop, ast.For) and isinstance(loop.target, ast.Name) and isinstance(loop.iter, ast.Call)
    ):
        return None
    call = loop.iter.args[0] if _name_of(loop.iter) == "tqdm" and loop.iter.args else loop.iter
    if not (isinstance(call, ast.Call) and _name_of(call) in ("range", "trange")):
        return None
    try:
        steps = range(*(int(number_of(argument, numbers)) for argument in call.args))
        return steps.index(numbers[loop.target.id]) + 1, len(steps)
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
