"""Reads the versions and the sources that poetry.lock or pylock.toml fixes."""

import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.version import Version

from ortdiff.builds.requirements import Extra, parse_line
from ortdiff.errors import InputError
from ortdiff.text_files import read_text
from ortdiff.units import MIB

Table = dict[str, Any]
_MOST_BYTES = 64 * MIB  # a lock file lists a hash for every wheel of every package


@dataclass(frozen=True)
class _Package:
    name: str
    version: str | None
    marker: str | None
    folder: str | None = None  # or a local file
    url: str | None = None


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(read_text(path, "--project", _MOST_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def read_lock(path: Path, table: Table) -> list[Extra]:
    """A package from an index is a constraint, since a lock also lists those of other groups and systems."""
    packages = [LOCK_FILES[path.name](each) for each in table.get("package") or table.get("packages", [])]
    return list(dict.fromkeys(_extras(packages, path)))


def _extras(packages: list[_Package], path: Path) -> Iterator[Extra]:
    for package in packages:
        # A marker that names a group or an extra can be evaluated only by the tool that wrote it.
        is_plain = package.marker and not re.search(r"\b(extras?|dependency_groups)\b", package.marker)
        marker = f" ; {package.marker}" if is_plain else ""
        if package.folder:
            if (folder := (path.parent / package.folder).resolve()) != path.parent.resolve():
                yield replace(parse_line(f"{folder}{marker}", str(path), path.parent), is_editable=True)
        elif package.url:
            yield parse_line(f"{package.name} @ {package.url}{marker}", str(path), path.parent)
        elif package.version:
            forks = sorted({Version(p.version) for p in packages if p.name == package.name and p.version})
            wanted = f"=={package.version}" if marker or len(forks) == 1 else f">={forks[0]},<={forks[-1]}"
            yield replace(
                parse_line(package.name + wanted + marker, str(path), path.parent), is_constraint=True
            )


def _of_poetry(entry: Table) -> _Package:
    source, markers = entry.get("source", {}), entry.get("markers")
    kind, url = source.get("type"), source.get("url")
    return _Package(
        entry["name"],
        entry["version"],
        markers.get("main") if isinstance(markers, dict) else markers,
        url if kind in ("directory", "file") else None,
        _git_url(url, source["resolved_reference"], source)
        if kind == "git"
        else url
        if kind == "url"
        else None,
    )


def _of_pylock(entry: Table) -> _Package:
    vcs, archive = entry.get("vcs"), entry.get("archive", {})
    return _Package(
        entry["name"],
        entry.get("version"),
        entry.get("marker"),
        entry.get("directory", {}).get("path") or archive.get("path"),
        _git_url(vcs["url"], vcs["commit-id"], vcs) if vcs else archive.get("url"),
    )


def _git_url(url: str, commit: str, source: Table) -> str:
    inner = source.get("subdirectory")
    return f"git+{url}@{commit}" + (f"#subdirectory={inner}" if inner else "")


# In order of preference.
LOCK_FILES: dict[str, Callable[[Table], _Package]] = {
    "poetry.lock": _of_poetry,
    "pylock.toml": _of_pylock,
}
