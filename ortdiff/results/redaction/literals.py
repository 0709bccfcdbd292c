"""Finds the strings and the comments of a program, which are all of it that can hold a secret."""

import ast
import re
from collections.abc import Iterator
from pathlib import PurePath

from ortdiff.results.redaction.detect import Span, if_secret
from ortdiff.results.redaction.names import Suspicion, suspicion_of

# By suffix. Each name is both that of a lexer in Pygments and that of a code block in Markdown.
_LANGUAGES = {
    "python": ".py .pyi .ipynb",
    "c": ".c",
    "cpp": ".cc .cpp .cxx .h .hh .hpp .cu",
    "java": ".java",
    "javascript": ".js .mjs .cjs",
    "typescript": ".ts .mts",
    "go": ".go",
    "rust": ".rs",
    "csharp": ".cs",
    "json": ".json",
}
# A notebook's lines for the shell and its magics, and whole cells in another language.
_NOT_PYTHON = re.compile(r"^%%(?!time|capture)[\s\S]*?(?=^# %%|\Z)|^[ \t]*[!%][a-z].*", re.MULTILINE)
_STRING = re.compile(r"""("{3}|'{3}|["'])((?:\\.|[^\\])*?)\1""", re.DOTALL)


def language_of_file(name: str) -> str | None:
    """None for settings, shell scripts and prose, where a value needs no quotes."""
    suffix = PurePath(name).suffix.lower()
    return next((language for language, known in _LANGUAGES.items() if suffix in known.split()), None)


def literals_in(code: str, language: str) -> list[Span]:
    """In order, and apart from each other. What a string interpolates is code."""
    from pygments.lexers import get_lexer_by_name  # slow to import
    from pygments.token import Comment, String, is_token_subtype

    tokens = get_lexer_by_name(language).get_tokens_unprocessed(code + "\n")
    spans = [
        (start, start + len(text))
        for start, kind, text in tokens
        if is_token_subtype(kind, Comment)
        or (is_token_subtype(kind, String) and not (kind is String.Interpol and text in ("{", "${")))
    ]
    return merged(spans + [line.span() for line in _NOT_PYTHON.finditer(code) if language == "python"])


def assigned_secrets(code: str) -> Iterator[Span]:
    """Of Python: every string in the tuple, list or sum that a secret's name is given."""
    try:
        nodes = ast.walk(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError):
        return
    pairs: list[tuple[ast.expr, ast.expr | None]] = []
    for node in nodes:
        if isinstance(node, ast.Assign):
            pairs += ((name, node.value) for name in node.targets)
        elif isinstance(node, ast.AnnAssign):
            pairs.append((node.target, node.value))
        elif isinstance(node, ast.keyword):
            pairs.append((ast.Name(node.arg or ""), node.value))
        elif isinstance(node, ast.Dict):
            pairs += ((key, value) for key, value in zip(node.keys, node.values, strict=True) if key)
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", code)
    for name, value in pairs:
        if isinstance(name, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs += zip(name.elts, value.elts, strict=False)
        elif not _names_secrets(ast.unparse(name)):
            continue
        elif isinstance(value, ast.Tuple | ast.List | ast.Set):
            pairs += ((name, each) for each in value.elts)
        elif isinstance(value, ast.BinOp):
            pairs += [(name, value.left), (name, value.right)]
        elif isinstance(value, ast.Constant):
            before = lines[value.lineno - 1].encode()[: value.col_offset].decode()
            start = sum(map(len, lines[: value.lineno - 1])) + len(before)
            parts = _STRING.finditer(code, start, start + len(ast.get_source_segment(code, value) or ""))
            yield from (span for part in parts for span in if_secret(code, part.span(2), Suspicion.CERTAIN))


def _names_secrets(name: str) -> bool:
    return Suspicion.CERTAIN in (suspicion_of(name), suspicion_of(re.sub(r"(?i)s\W*$", "", name)))


def merged(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    return joined
