"""Parses BUILD and SPEC, and picks the releases that they name. Its only I/O is to check paths."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from ortdiff.builds.compatibility import OLDEST_RELEASE
from ortdiff.builds.environments.native import find_library
from ortdiff.errors import InputError, unknown

KEYWORDS = ("all", "minors", "latest", "nightly")
CURRENT = "current"
_OPERATORS = ("<", ">", "=", "!", "~=")
# A-B and A+. Both ends of the first have a dot, since PEP 440 reads 1.20-1 as a post-release.
_OTHER_RANGE = re.compile(r"(v?\d+\.[\d.x*]+)\s*(?:\+|[-\u2013]\s*(v?\d+\.[\d.x*]+|latest))", re.IGNORECASE)


@dataclass(frozen=True)
class Exact:
    version: Version


@dataclass(frozen=True)
class Minor:
    version: Version


@dataclass(frozen=True)
class Range:
    text: str
    specifier: SpecifierSet
    ends: tuple[Version, ...] = ()  # A and B, if the range was written as A..B
    newest_only: bool = False


@dataclass(frozen=True)
class Keyword:
    word: str


Term = Exact | Minor | Range | Keyword | Path


def parse_spec(
    spec: str | Sequence[str], place: str, base: Path, current: Callable[[], Term | None] = lambda: None
) -> list[Term]:
    """Paths are taken relative to `base`. `current` finds the build that the user pins."""
    terms: list[Term] = []
    for text in [spec] if isinstance(spec, str) else spec:
        whole_path = "," in text and os.path.isfile(base / text)
        clauses: list[str] = []
        for part in filter(None, [text] if whole_path else [part.strip() for part in text.split(",")]):
            if part.startswith(_OPERATORS):
                clauses.append(part)
            elif part.lower() == CURRENT and (pinned := current()):
                terms.append(pinned)
            else:
                terms.append(_parse_term(part, place, base))
        if clauses:
            terms.append(_parse_specifier(",".join(clauses), place))
    if not terms:
        raise InputError(f"{place}: no version given; try 'minors', '1.20.1' or '1.18..1.22'")
    return terms


def one_build(text: str | Path, place: str, current: Callable[[], Term | None], base: Path = Path()) -> Term:
    term, *more = parse_spec(str(text), place, base, current)
    if (
        more
        or (isinstance(term, Range) and not term.newest_only)
        or term in (Keyword("all"), Keyword("minors"))
    ):
        raise InputError(
            f"{place}: expected one build, such as 1.20.1, nightly or a wheel, not {str(text)!r}"
        )
    return term


def _parse_specifier(text: str, place: str) -> Range:
    try:
        return Range(text, SpecifierSet(text))
    except InvalidSpecifier:
        raise InputError(f"{place}: {text!r} is not a PEP 440 specifier such as '>=1.18,<1.22'") from None


def _parse_term(text: str, place: str, base: Path) -> Term:
    if text.lower() in KEYWORDS:
        return Keyword(text.lower())
    if "/" in text or os.sep in text or text.lower().endswith((".whl", ".exe")):
        return _existing_path(text, place, base)
    if ".." in text or (_OTHER_RANGE.fullmatch(text) and not os.path.exists(base / text)):
        return _parse_range(text, place)
    if version := _version(re.sub(r"\.[x*]$", "", text)):
        return Minor(version) if _is_minor(version) else Exact(version)
    if os.path.exists(base / text):
        return _existing_path(text, place, base)
    if text.lower() == CURRENT:
        raise InputError(f"{place}: nothing here pins a release; name a build, or give --project or -r")
    raise unknown(place, "version", text, [*KEYWORDS, CURRENT, "1.20.1", "1.18..1.22"])


def _existing_path(text: str, place: str, base: Path) -> Path:
    # Do not resolve symbolic links: a virtual environment's python links to an interpreter outside it.
    path = Path(os.path.abspath(base / os.path.expanduser(text)))
    if path.is_dir() and not find_library(path):
        cure = f"name a wheel, or a python such as {text}/bin/python"
        raise InputError(f"{place}: {text} is a folder with no libonnxruntime; {cure}")
    if not path.exists():
        raise InputError(f"{place}: no such wheel or python: {text}")
    return path


def _parse_range(text: str, place: str) -> Range:
    other = _OTHER_RANGE.fullmatch(text)
    ends = other.groups("") if other else text.split("..", 1)
    first, last = (re.sub(r"\.[x*]$", "", end.strip()) for end in ends)
    low = _version(first) if first else None
    high = _version(last) if last.lower() not in ("", "latest") else None
    if (first and not low) or (last.lower() not in ("", "latest") and not high) or not (low or high):
        raise InputError(f"{place}: {text!r} is not a range such as '1.15..1.22'")
    clauses = [f">={low.public}"] if low else []
    if high:
        clauses.append(f"<{high.major}.{high.minor + 1}" if _is_minor(high) else f"<={high.public}")
    if low and high and low > high and low.release[:2] != high.release:
        raise InputError(f"{place}: the range {text!r} runs backwards; did you mean '{last}..{first}'?")
    return Range(text, SpecifierSet(",".join(clauses)), tuple(end for end in (low, high) if end))


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _is_minor(version: Version) -> bool:
    return len(version.release) == 2 and not version.is_prerelease


def select(
    term: Exact | Minor | Range | Keyword, offered: Iterable[Version], oldest: Version = OLDEST_RELEASE
) -> list[Version]:
    """The releases of one package that a term names, oldest first."""
    if isinstance(term, Exact):
        return [version for version in offered if version == term.version]
    stable = sorted(version for version in offered if not version.is_prerelease)
    if isinstance(term, Minor):
        return [version for version in stable if version.release[:2] == term.version.release][-1:]
    stable = [version for version in stable if version >= oldest]
    if isinstance(term, Range):
        allowed = [version for version in stable if version in term.specifier]
        return allowed[-1:] if term.newest_only else allowed
    if term.word == "minors":
        return list({version.release[:2]: version for version in stable}.values())
    return stable[-1:] if term.word == "latest" else stable


def nearest(wanted: Version, offered: Iterable[Version], oldest: Version = OLDEST_RELEASE) -> Version | None:
    supported = [version for version in offered if version >= oldest and not version.is_prerelease]
    if (
        wanted.major == 1 and _is_minor(wanted) and wanted.minor < 10 and wanted < oldest
    ):  # 1.2 probably means 1.20
        wanted = Version(f"1.{wanted.minor}0")
    for depth in (2, 1):
        if family := [v for v in supported if v.release[:depth] == wanted.release[:depth]]:
            gaps = {v: (abs(v.minor - wanted.minor), abs(v.micro - wanted.micro)) for v in family}
            return min(sorted(family, reverse=True), key=gaps.__getitem__)
    return max(supported, default=None)
