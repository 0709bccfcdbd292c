"""Stands in for IPython's shell. It runs the magics that do work, and passes over all others."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import os
import re
import runpy
import shlex
import sys
import timeit
from types import CodeType, FrameType, SimpleNamespace
from typing import Any, Awaitable, Callable

_REPEATS = 7  # as in IPython


class Shell:
    """For `time` and `timeit`, ortdiff has already taken the options off the code."""

    def __init__(self, path: str) -> None:
        """`path` is that of the user's file."""
        self.file = os.path.abspath(path)
        self._loop: Any = None
        self._missing_folder: str | None = None
        sys.path.insert(0, os.path.dirname(self.file))
        os.environ.setdefault("MPLBACKEND", "Agg")  # a plot's window would stop the run
        vars(builtins).update(get_ipython=lambda: self, display=lambda *shown, **_: print(*shown))  # noqa: T201

    def time(self, code: str) -> Any:
        return _runner(code, sys._getframe(1))()

    def timeit(self, code: str, setup: str, number: int, repeats: int) -> Any:
        """Returns what `%timeit -o` does."""
        caller = sys._getframe(1)
        timer = timeit.Timer(_runner(code, caller), _runner(setup, caller))
        loops = number or timer.autorange()[0]
        runs = timer.repeat(repeats or _REPEATS, loops)
        each = [seconds / loops for seconds in runs]
        average = sum(each) / len(each)
        stdev = (sum((seconds - average) ** 2 for seconds in each) / len(each)) ** 0.5
        figures = {"best": min(each), "worst": max(each), "average": average, "stdev": stdev}
        return SimpleNamespace(loops=loops, repeat=len(runs), all_runs=runs, timings=each, **figures)

    def wait(self, make: Callable[[], Awaitable[Any]]) -> Any:
        """For an `await` outside any function."""
        import asyncio

        async def awaited() -> Any:
            return await make()

        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(awaited())

    def wait_for_statement(self, function: str) -> None:
        """Runs the body of an `async def` as the caller's own statement, so that what it assigns stays."""
        caller, tree = sys._getframe(1), ast.parse(function)
        tree.body = vars(tree.body[0])["body"]
        ast.increment_lineno(tree, caller.f_lineno - 2)
        code = compile(tree, caller.f_code.co_filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
        self.wait(lambda: eval(code, caller.f_globals, caller.f_locals))

    def cd(self, line: str) -> None:
        folder = _path(line.strip("'\""), sys._getframe(1))
        if os.path.isdir(folder):
            os.chdir(folder)
        else:  # IPython too goes on without it
            self._missing_folder = folder

    def env(self, line: str) -> None:
        if setting := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.*)", line):
            os.environ[setting[1]] = setting[2]

    def run(self, line: str) -> None:
        words, arguments = [word for word in shlex.split(line) if word != "-i"], sys.argv[:]
        names = sys._getframe(1).f_globals
        sys.argv[:] = words
        try:
            made = runpy.run_path(words[0], names, "__main__")
        finally:
            sys.argv[:] = arguments
        names.update({name: value for name, value in made.items() if not name.startswith("__")})

    def writefile(self, name: str, text: str, append: bool) -> None:
        """In place, so that the file keeps its mode, its owner and its links."""
        path, content = _path(name, sys._getframe(1)), text.replace("\n", os.linesep).encode()
        if os.path.isfile(path) and self._missing_folder and not os.path.isabs(path):
            # A shell line that was skipped may have made the folder, and then another file was meant.
            with open(path, "rb") as old:
                if append or old.read() not in (content, b""):
                    raise FileExistsError(f"%cd found no {self._missing_folder}, so {path} is left as it is")
        with open(path, "ab" if append else "wb", opener=_without_emptying) as file:
            file.write(content)
            if os.path.isfile(path) and not append:
                file.truncate()

    def skip(self, *_: Any, **__: Any) -> list[str]:
        """A shell command that was not run has no lines of output."""
        return []

    run_line_magic = run_cell_magic = magic = system = getoutput = skip


def _without_emptying(path: str, flags: int) -> int:
    """The same notebook may be reading the file on another build."""
    return os.open(path, flags & ~os.O_TRUNC, 0o666)


def _path(text: str, caller: FrameType) -> str:
    """With $name and {expression} filled in, unless one cannot be, as in IPython."""

    def value(found: re.Match[str]) -> str:
        return str(eval(found[1] or found[2], caller.f_globals, caller.f_locals))

    with contextlib.suppress(Exception):
        text = re.sub(r"\$([\w.]+)|\{([^{}]+)\}", value, text)
    return os.path.expanduser(text)


def _runner(code: str, caller: FrameType) -> Callable[[], Any]:
    compiled = _compiled(code, caller.f_code.co_filename, caller.f_lineno)
    return functools.partial(eval, compiled, caller.f_globals, caller.f_locals)


@functools.lru_cache(maxsize=None)
def _compiled(code: str, path: str, line: int) -> CodeType:
    """All of it is on the line of its magic, which is where the user's file has it."""
    try:
        mode, tree = "eval", ast.parse(code, mode="eval")
    except SyntaxError:
        mode, tree = "exec", ast.parse(code)  # type: ignore[assignment]
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    return compile(tree, path, mode, dont_inherit=True)
