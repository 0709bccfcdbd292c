"""Takes the lines of a program out of the tracebacks, warnings and compiler errors that quote them."""

import re
from collections.abc import Iterable

# Of each, only the group `place` is kept, and the cell that a notebook's line is in.
_QUOTES = re.compile(
    r"""^(?P<place>(?P<indent>[ |]*)File[ ]".*",[ ]line[ ]\d+.*)(?:\n(?P=indent)[ ]{2}(?![ |]*File[ ]").*)+
    | ^(?P<warning>.+:\d+:[ ]\w*Warning:[ ].*)\n[ ]{2}\S.*
    | (?:\n|\A)(?:[ \t]*(?:>[ ]*)?\d+[ ]\|(?:[ ].*)?|[ ]+\|[ \t]*[~^].*)$  # with a margin, as of gcc
    | (?:\n|\A).*\n[ \t]*~*\^[~^ ]*\r?$  # underlined, as by Node and javac
    | \A\.\.\.[ ].*(?:\n[ ]{4}.*)*(?=\n[ ]{2}File[ ]")  # in a traceback that has lost its start
    """,
    re.MULTILINE | re.VERBOSE,
)
_CELL = re.compile(r"  # cell \d+, line \d+")
_SHORTEST_LINE = 12  # a shorter one, like a single word, would be found all over other text


class Source:
    def __init__(self, programs: Iterable[str]) -> None:
        """The lines of `programs` are found however they are quoted, and any others by their form."""
        lines = {line.strip() for program in programs for line in program.splitlines()}
        lines |= {" ".join(line.split()) for line in lines}
        telling = (line for line in lines if len(line) >= _SHORTEST_LINE and re.search(r"\w.*[ (=]", line))
        self._lines = sorted(telling, key=len, reverse=True)

    def removed_from(self, text: str) -> str:
        text = _QUOTES.sub(_place_of, text)
        for line in self._lines:
            text = text.replace(line, "...")
        return text


def _place_of(quote: re.Match[str]) -> str:
    place, cell = quote["place"] or quote["warning"] or "", _CELL.search(quote[0])
    return place + (cell[0] if place and cell else "")
