"""Replaces secrets with a mark."""

import bisect
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote, unquote

from ortdiff.results.redaction.detect import Span, secrets_in, secrets_in_command
from ortdiff.results.redaction.literals import assigned_secrets, literals_in, merged
from ortdiff.results.redaction.names import is_secret, looks_random, suspicion_of

HIDDEN = "***"
_SHORTEST_WORD, _SHORTEST_KNOWN = 6, 4  # a shorter value would be found all over harmless text
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


class Secrets:
    """Hides what can be told to be a secret, and wherever else a program may have printed a known one."""

    def __init__(self, known: Iterable[str] = (), private: Iterable[str] = ()) -> None:
        """The secrets of this process's environment, which every target inherits, are known too.

        `private` values may be secrets, or ordinary words that a program's own files cannot do without.
        """
        known, private = [*known, *values_in_variables(os.environ)], list(private)
        self._known = _any_of([*known, *(each for each in private if len(each) >= _SHORTEST_WORD)])
        self._known_in_files = _any_of([*known, *filter(looks_random, private)])

    def hidden(self, text: str) -> str:
        return _marked(text, [*secrets_in(text), *self._known_in(text)])

    def hidden_in_file(self, text: str, language: str | None = None) -> str:
        """Code in `language` keeps its syntax and its line numbers."""
        known = (found.span() for found in self._known_in_files.finditer(text))
        return _marked(text, _in_literals([*_secrets_in_file(text, language), *known], text, language))

    def hidden_in_command(self, words: Sequence[str]) -> list[str]:
        found = zip(words, secrets_in_command(words), strict=True)
        return [_marked(word, [*spans, *self._known_in(word)]) for word, spans in found]

    def _known_in(self, text: str) -> list[Span]:
        return [found.span() for found in self._known.finditer(text)]


def values_in(text: str, language: str | None = None) -> list[str]:
    return [text[start:end] for start, end in _in_literals(_secrets_in_file(text, language), text, language)]


def values_in_command(words: Sequence[str]) -> list[str]:
    found = zip(words, secrets_in_command(words), strict=True)
    return [word[start:end] for word, spans in found for start, end in spans]


def values_in_variables(variables: Mapping[str, str]) -> Iterator[str]:
    """A variable with a harmless name, such as DATABASE_URL, may hold one as a part."""
    for name, value in variables.items():
        yield from ([value] if is_secret(value, suspicion_of(name)) else []) + values_in(value)


def scrubbed(text: str) -> str:
    return Secrets().hidden(text)


def without_secret_arguments(words: Sequence[str]) -> list[str]:
    return Secrets().hidden_in_command(words)


def shown_value(name: str, value: str, hide: Callable[[str], str] = scrubbed) -> str:
    """Of a setting, which is hidden whole if its name speaks of a secret."""
    return distinct(HIDDEN if is_secret(value, suspicion_of(name)) else hide(value), value)


def distinct(shown: str, value: str) -> str:
    """Adds a checksum to a changed value, so that two settings cannot become the same column."""
    return value if shown == value else f"{shown}#{zlib.crc32(ascii(value).encode()) % 65536:04x}"


def without_credentials(text: str) -> str:
    """Drops the login of each URL with no mark, so that the URL can still be used or compared."""
    return _URL_LOGIN.sub("", text)


def _secrets_in_file(text: str, language: str | None) -> list[Span]:
    return [*secrets_in(text), *(assigned_secrets(text) if language == "python" else ())]


def _any_of(values: Iterable[str]) -> re.Pattern[str]:
    forms = sorted({form for value in values for form in _forms_of(value)}, key=len, reverse=True)
    return re.compile("|".join(map(_pattern_for, forms)) or "(?!)")


def _forms_of(value: str) -> set[str]:
    """As it may be printed: escaped, or only the password of a login, or one line or cookie of several."""
    parts = {value.strip(), unquote(value), *filter(looks_random, re.split(r"[\s;:]|=(?=[^=])", value))}
    parts |= {*map(str.strip, value.splitlines()), " ".join(value.split())}
    parts |= {unquote(login[1])} if (login := re.fullmatch(r"[\w.@+-]*:(\S+)", value)) else set()
    escaped = (
        (part, repr(part)[1:-1], json.dumps(part)[1:-1], quote(os.fsencode(part), safe="")) for part in parts
    )
    forms = {form for forms in escaped if len(forms[0]) >= _SHORTEST_KNOWN for form in forms}
    forms -= {form for form in forms if form.isalpha() and len(form) < _SHORTEST_WORD}
    # A password of "password" must not hide that word.
    return {form for form in forms if not (form.isalpha() and len(form) < 9 and suspicion_of(form))}


def _pattern_for(value: str) -> str:
    is_ordinary = len(value) < 12 and value.isalnum() and not looks_random(value)
    return rf"(?<![^\W_]){value}(?![^\W_])" if is_ordinary else re.escape(value)


def _in_literals(spans: list[Span], text: str, language: str | None) -> list[Span]:
    if not (spans and language):
        return spans
    literals = literals_in(text, language)
    around = ((span, bisect.bisect(literals, (span[0], len(text) + 2))) for span in spans)
    clipped = ((start, min(end, literals[after - 1][1])) for (start, end), after in around if after)
    return [(start, end) for start, end in clipped if start < end]


def _marked(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in merged(spans):
        pieces += [text[done:start], re.sub(r"[^\r\n]+", HIDDEN, text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])
