"""Cuts private folders off paths. Routes, the names of nodes and the system's own paths are not private."""

import os
import re
from collections.abc import Callable
from pathlib import Path

CUT = ".../"

_NAME = r"""[^\s/\\'"`<>|:;,=()\[\]{}*?]+"""
_FOLDER = rf"{_NAME}(?: (?![-.]){_NAME}){{0,2}}"  # a folder's name may hold single spaces
# A path may follow a compiler's flag, or another path in a list.
_STARTS = r"(?:file://|(?<![\w/\\.+})\]*~-])(?!(?<=:)//)|(?<=(?<!\w)-[IL])|(?<=\\n))"
_PATH = re.compile(
    rf"{_STARTS}(?P<root>/?[A-Za-z]:(?:\\+|/)|\\{{2,4}}(?=[\w.-]{{2,}}\\+\w\w)|~?/)"
    rf"(?P<folders>(?:{_FOLDER}(?:/|\\+(?!n\b)))+)(?P<last>(?:{_NAME})?)"
)
_HOMES = ("home", "Users", "root")
_OF_THE_SYSTEM = re.compile(
    r"usr|lib\d*|s?bin|etc|dev|proc|sys|run|System|Library|Windows|Program Files|onnxruntime_src"
)
_OF_DATA = re.compile(
    r"mnt|media|Volumes|srv|opt|tmp|var|private|data\d*|scratch|nfs|net|work|workspaces?|builds|content"
)
_OF_A_ROUTE = re.compile(r"v\d+\w*|api|static|assets")
_FILE = re.compile(r".+\.[a-z][a-z\d]{0,4}(\.\d+)*\.?")
_VENV_PYTHON = re.compile(r"[^/\\]+[/\\](bin|Scripts)[/\\]python[^/\\]*$")


def without_folders(text: str) -> str:
    """For messages and code. It goes by the text alone, so a result gives the same report anywhere."""
    return _cut(text, _looks_private)


def without_homes(text: str) -> str:
    return _cut(text, _is_in_a_home)


def portable(word: str) -> str:
    """For a word of a command, on the machine where it runs, where a folder can be told from a route.

    A path in the working directory becomes relative, so that the command still works as it is shown.
    """

    def is_private(path: re.Match[str]) -> bool:
        top = Path(path["root"], *_folders(path)[:2]).expanduser()
        return _is_in_a_home(path) or (_looks_private(path, is_there=True) and os.path.isdir(top))

    here = Path.cwd()
    if here.name:
        inside = rf"{_STARTS}{re.escape(str(here))}(?:[/\\]|(?=$|[\s'\":;,]))"
        word = re.sub(rf"^{inside}(?=[^/\\]+\.\w+$)", "", word)
        word = re.sub(inside, lambda found: f".{os.sep}" if found[0][-1] in "/\\" else ".", word)
    return _cut(word, is_private)


def _cut(text: str, is_private: Callable[[re.Match[str]], bool]) -> str:
    def shown(path: re.Match[str]) -> str:
        if not is_private(path):
            # What looked like a folder with spaces in its name may hold the start of another path.
            first, space, rest = path[0].partition(" ")
            return first + space + _cut(rest, is_private)
        if len(_folders(path)) == 1 and _folders(path)[0] in _HOMES[:2]:
            return "~"  # the last part is the user's name
        python = _VENV_PYTHON.search(path[0])
        return CUT + (python[0] if python and len(_folders(path)) > 3 else path["last"])

    return _PATH.sub(shown, text)


def _folders(path: re.Match[str]) -> list[str]:
    return re.split(r"[/\\]+", path["folders"])[:-1]


def _is_in_a_home(path: re.Match[str]) -> bool:
    return _folders(path)[0] in _HOMES or (path["root"] == "~/" and path["folders"][0] != ".")


def _looks_private(path: re.Match[str], is_there: bool = False) -> bool:
    top, *below = _folders(path)
    if _OF_THE_SYSTEM.fullmatch(top) or _OF_A_ROUTE.fullmatch(top):
        return False
    if path["root"] != "/" or top in _HOMES:
        return path["root"] != "~/" or _is_in_a_home(path)
    return bool(below and (is_there or _OF_DATA.fullmatch(top) or _FILE.fullmatch(path["last"])))
