"""The report formats. A new one is a module with a render function, and an entry here."""

import importlib
from dataclasses import dataclass

from ortdiff.errors import unknown
from ortdiff.results.result import Result
from ortdiff.results.sharing import shareable


@dataclass(frozen=True)
class Format:
    function: str  # in the module of the format's name, which is imported only when it is needed
    suffixes: tuple[str, ...]


TERMINAL = "terminal"
FORMATS = {
    TERMINAL: Format("render_plain", (".txt", ".log")),
    "markdown": Format("render_markdown", (".md", ".markdown")),
    "html": Format("render_html", (".html", ".htm")),
    "csv": Format("render_csv", (".csv",)),
    "junit": Format("render_junit", (".xml",)),
}


def find_format(text: str, place: str) -> str:
    name = text.strip().lower()
    name = name if name in FORMATS else format_of_suffix(f".{name}") or name
    if name not in FORMATS:
        raise unknown(place, "format", text, FORMATS)
    return name


def format_of_suffix(suffix: str) -> str | None:
    return next((name for name, known in FORMATS.items() if suffix.lower() in known.suffixes), None)


def render(result: Result, format: str = TERMINAL) -> str:
    """Draw a result as terminal text, markdown, html, csv or junit, without the user's folders."""
    name = find_format(format, "format")
    module = importlib.import_module(f"ortdiff.reports.{name}")
    return str(getattr(module, FORMATS[name].function)(shareable(result)))
