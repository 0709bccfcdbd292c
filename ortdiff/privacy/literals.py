"""Finds the strings and the comments of a program, which are all of it that can hold a secret."""

import re
from pathlib import PurePath

from ortdiff.privacy.detect import Span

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


def merged(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((start, end))
    return joined
