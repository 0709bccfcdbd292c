"""The programs that build and run targets in other languages, and how a user gets each."""

import os
import shlex
import shutil
from collections.abc import Iterable

from ortdiff.builds.recipe import BuildError
from ortdiff.results.verdict import Verdict

_NODE = "Node.js with npm, as by 'apt install nodejs npm'"
_JDK = "a JDK, as by 'apt install default-jdk-headless'"
_TO_INSTALL = {
    "node": _NODE,
    "npm": _NODE,
    "java": _JDK,
    "javac": _JDK,
    "mvn": "Maven, as by 'apt install maven'",
    "go": "Go, as by 'apt install golang-go'",
    "cargo": "Rust, with rustup",
    "dotnet": "the .NET SDK",
}
_COMPILERS = {"c": ("CC", "cc", "gcc", "clang"), "cpp": ("CXX", "c++", "g++", "clang++")}


def lacking_among(programs: Iterable[str]) -> str | None:
    """A sentence on the well-known programs that are not on PATH, with what to install."""
    missing = [name for name in dict.fromkeys(programs) if name in _TO_INSTALL and not shutil.which(name)]
    cures = ", and ".join(dict.fromkeys(_TO_INSTALL[name] for name in missing))
    return f"There is no {' or '.join(missing)} on PATH; install {cures}." if missing else None


def find_tool(program: str) -> str:
    """Raises BuildError."""
    if path := shutil.which(program):
        return path
    raise BuildError(lacking_among([program]) or f"There is no {program} on PATH.", Verdict.UNAVAILABLE)


def find_compiler(language: str) -> list[str]:
    """The one that CC or CXX names, as for make, or else the machine's. Raises BuildError."""
    variable, *usual = _COMPILERS[language]
    if chosen := shlex.split(os.environ.get(variable, "")):
        if shutil.which(chosen[0]):
            return chosen
        reason = f"There is no {chosen[0]}, the compiler that {variable} names; install it."
    elif found := next(filter(shutil.which, usual), None):
        return [found]
    else:
        reason = f"There is no {usual[0]} on PATH; install a compiler, as by 'apt install {usual[1]}'."
    raise BuildError(reason, Verdict.UNAVAILABLE)
