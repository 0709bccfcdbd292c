"""Rewrites IPython's syntax as the calls that an exported notebook has, and moves no line."""

import ast
import re
import textwrap
import warnings

# The cell magics that only watch the Python below them.
WATCHERS = re.compile(r"time|capture|prun|memit|memray_flamegraph|pyinstrument|snakeviz")
_CELL_MAGIC = re.compile(r"(\s*)%%(\w+)(.*)\n?")
_ESCAPED = re.compile(r"(?P<before>\s*(?:[\w., ()\[\]]+=\s*)?)(?P<escape>!!?|%)(?P<rest>[^=%].*)")
_UNESCAPED = re.compile(r"(?P<before>\s*)(?P<escape>)(?P<rest>(?:pip3?|conda|cd|ls) .*)")
_HELP = re.compile(r"(\s*)(\?\??[\w.]+|[\w.]+\?\??)\s*")


def parse(code: str) -> ast.Module:
    """Raises SyntaxError."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(code)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from error


def as_python(code: str) -> str:
    """Raises SyntaxError."""
    if not code.lstrip("\n").startswith("%%"):  # dedent would empty the blank lines of a file to write
        code = textwrap.dedent(code)
    if magic := _CELL_MAGIC.match(code):
        above, body = "\n" * magic[1].count("\n"), code[magic.end() :]
        if WATCHERS.fullmatch(magic[2]):
            return as_python(f"{above}\n{body}")
        return f"{above}get_ipython().run_cell_magic({magic[2]!r}, {magic[3].strip()!r}, {body!r})"
    lines = code.split("\n")
    # Only a line that Python refuses is rewritten, since one that starts with % may go on an expression.
    while True:
        try:
            parse("\n".join(lines))
        except SyntaxError as error:
            if not (error.lineno and error.lineno <= len(lines) and _rewrite(lines, error.lineno - 1)):
                raise
        else:
            return "\n".join(lines)


def _rewrite(lines: list[str], index: int) -> bool:
    if asked := _HELP.fullmatch(lines[index]):
        lines[index] = f"{asked[1]}pass"
        return True
    if (magic := _CELL_MAGIC.match(lines[index])) and WATCHERS.fullmatch(magic[2]):  # among pasted cells
        lines[index] = ""
        return True
    found = _ESCAPED.fullmatch(lines[index]) or _UNESCAPED.fullmatch(lines[index])
    if found is None:
        return False
    rest, last = found["rest"], index
    while rest.endswith("\\") and last + 1 < len(lines):
        last += 1
        rest, lines[last] = rest[:-1] + lines[last], ""
    name, _, line = rest.strip().partition(" ")
    is_shell = found["escape"].startswith("!")
    call = f"system({rest.strip()!r})" if is_shell else f"run_line_magic({name!r}, {line.strip()!r})"
    lines[index] = f"{found['before']}get_ipython().{call}"
    return True
