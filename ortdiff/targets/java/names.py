"""Reads from a Java file the names that are needed to compile and to start it."""

import re
from dataclasses import dataclass
from pathlib import Path

_COMMENT_OR_LITERAL = re.compile(
    r'//[^\r\n]*|/\*.*?\*/|""".*?"""|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'', re.DOTALL
)
_TOKEN = re.compile(
    r"(?P<public>\bpublic\s+(?:(?:final|abstract|sealed|strictfp)\s+)*)?"
    r"(?<![.\w$])(?:class|interface|enum|record)\s+(?P<type>[\w$]+)"
    r"|(?P<main>\bvoid\s+main\s*\()|[{};]"
)


@dataclass(frozen=True)
class JavaNames:
    package: str  # empty for none
    file_stem: str  # javac wants a file to be named after its public class
    main_class: str | None  # as the java command takes it

    def source_root(self, path: Path) -> Path:
        """The folder that its package's folders are in, or else the file's own."""
        parts = tuple(self.package.split("."))
        return path.parents[len(parts)] if path.parent.parts[-len(parts) :] == parts else path.parent


def names_in(source: str, stem: str) -> JavaNames:
    """`stem` is that of the file, which also names a class that has no declaration."""
    code = _COMMENT_OR_LITERAL.sub(" ", source)
    declared = re.search(r"\bpackage\s+([\w$.]+)\s*;", code)
    package = declared[1] if declared else ""
    blocks: list[str | None] = []  # that are open, each with the name of its class if it is one
    mains, pending = [], None
    for token in _TOKEN.finditer(code):
        if token["type"]:
            pending = token["type"]
            stem = pending if token["public"] and not blocks else stem
        elif token["main"]:
            mains.append("$".join(filter(None, blocks)) or stem)
        else:
            blocks = {"{": [*blocks, pending], "}": blocks[:-1], ";": blocks}[token[0]]
            pending = None
    main = stem if stem in mains else next(iter(mains), None)
    return JavaNames(package, stem, main and ".".join(filter(None, [package, main])))
