"""Replaces what only IPython can run with calls of our stand-in for it, and moves no line."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ortdiff.targets.python.documents.magics import WATCHERS, as_python, parse

SHELL = "_notebook"  # the variable that holds the stand-in, of scenarios/for_notebooks
_METHODS = ("run_line_magic", "run_cell_magic", "magic", "system", "getoutput")
_RUN_ONCE = ("time", "memit", "prun", "lprun", "mprun")
_OPTIONS = re.compile(r"(?:-[nrfplsTDti]\s*\S+\s+|-[a-zA-Z]\s+)*")
_APPEND = re.compile(r"^(-a|--append)\s|\s(-a|--append)$")
_IN_A_SHELL = ("bash", "sh", "sx", "system", "script")
_PACKAGE_MANAGERS = ("pip", "pip3", "uv", "conda", "mamba")

Place = tuple[int, int]  # a line from 1, and an offset in its UTF-8


@dataclass
class Translator:
    """What it passes over, and the code that it leaves in strings, is collected for all the blocks."""

    shell_lines: list[str] = field(default_factory=list)
    skipped_cells: list[str] = field(default_factory=list)  # their magics
    inner_code: list[str] = field(default_factory=list)
    written_files: list[str] = field(default_factory=list)
    appended_files: list[str] = field(default_factory=list)

    def translate(self, code: str) -> str:
        """Raises SyntaxError."""
        code = as_python(code)
        lines = [line.encode() for line in code.split("\n")]
        for (first, start), (last, end), text in sorted(self._edits(parse(code), True), reverse=True):
            whole = lines[first - 1][:start] + text.encode() + lines[last - 1][end:]
            lines[first - 1 : last] = [whole, *[b""] * (last - first)]
        return b"\n".join(lines).decode()

    def _edits(self, node: ast.AST, is_top_level: bool) -> Iterator[tuple[Place, Place, str]]:
        if isinstance(node, ast.stmt) and is_top_level and _needs_a_coroutine(node):
            start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
            function = parse("async def _(): pass")
            vars(function.body[0])["body"] = [node]
            statement = self._inner(ast.unparse(function))
            yield start, end, f"{SHELL}.wait_for_statement({statement!r})"
            return
        if isinstance(node, ast.expr):
            start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
            if call := magic_call(node):
                yield start, end, f"{SHELL}.{self._stand_in_for(*call)}"
                return
            if isinstance(node, ast.Name) and node.id == "__file__":
                yield start, end, f"{SHELL}.file"
            if isinstance(node, ast.Await) and is_top_level:
                yield start, (start[0], start[1] + len("await")), f"{SHELL}.wait(lambda:"
                yield end, end, ")"
        for child in ast.iter_child_nodes(node):
            yield from self._edits(child, is_top_level and not isinstance(node, ast.AsyncFunctionDef))

    def _stand_in_for(self, name: str, line: str, cell: str | None) -> str:
        options = _OPTIONS.match(line + " ")
        assert options
        statement = line[options.end() :]
        if name == "timeit":
            counts = [re.search(rf"-{letter}\s*(\d+)", options[0]) for letter in "nr"]
            code, setup = (statement, "") if cell is None else (cell, statement)
            numbers = ", ".join(str(int(count[1])) if count else "0" for count in counts)
            return f"timeit({self._inner(code)!r}, {self._inner(setup)!r}, {numbers})"
        if name in _RUN_ONCE if cell is None else WATCHERS.fullmatch(name):
            return f"time({self._inner(statement if cell is None else cell)!r})"
        if name in ("cd", "env", "set_env", "run") and cell is None:
            return f"{name.removeprefix('set_')}({line!r})"
        if name in ("writefile", "file") and cell is not None:
            path, appends = _APPEND.subn("", line)
            path = path.strip().strip("'\"")
            (self.appended_files if appends else self.written_files).append(path)
            self.inner_code += [cell] if path.endswith(".py") else []
            text = cell.removesuffix("\n") + ("\n" if cell else "")  # IPython ends every cell with a newline
            return f"writefile({path!r}, {text!r}, append={bool(appends)})"
        if name in _IN_A_SHELL:
            self.shell_lines += (line if cell is None else cell).replace("\\\n", " ").splitlines()
        elif name in _PACKAGE_MANAGERS:
            self.shell_lines.append(f"{name} {line}")
        elif cell is not None:
            self.skipped_cells.append(f"%%{name}")
        return "skip()"

    def _inner(self, code: str) -> str:
        self.inner_code.append(translated := self.translate(code))
        return translated


def _needs_a_coroutine(statement: ast.stmt) -> bool:
    """For `async with`, `async for` or such a comprehension. The statements in a block are asked in turn."""
    values = (child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr))
    loops = (node for value in values for node in ast.walk(value) if isinstance(node, ast.comprehension))
    is_simple = not hasattr(statement, "body")
    return isinstance(statement, ast.AsyncWith | ast.AsyncFor) or (
        is_simple and any(each.is_async for each in loops)
    )


def magic_call(node: ast.AST) -> tuple[str, str, str | None] | None:
    """The magic, its line and its cell, if the node is a call such as get_ipython().run_line_magic(...)."""
    match node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), args) if method in _METHODS:
            texts = [a.value for a in args if isinstance(a, ast.Constant) and isinstance(a.value, str)]
            if not texts or len(texts) != len(args):
                return None
            if method == "magic":
                name, _, line = texts[0].lstrip("%").partition(" ")
                return name, line, None
            if method in ("system", "getoutput"):
                return "system", texts[0], None
            return texts[0], "".join(texts[1:2]), texts[2] if len(texts) > 2 else None
    return None
