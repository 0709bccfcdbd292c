"""Reads `--project DIR`: a Python project's dependencies, and its own source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ortdiff.builds.requirements import Extra, local_extra, parse_line, read_requirements
from ortdiff.errors import InputError
from ortdiff.targets.python import uv_project
from ortdiff.targets.python.lock_files import LOCK_FILES, Table, read_lock, read_toml
from ortdiff.text_files import read_text

_PYPROJECT, _REQUIREMENTS = "pyproject.toml", "requirements.txt"
_FILES = (uv_project.LOCK, *LOCK_FILES, _REQUIREMENTS, _PYPROJECT, "setup.py")
_PYTHON = re.compile(r"^[a-z@-]*(3\.\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    extras: list[Extra]  # with its ORT, and the most exact pins first
    pythons: str = ""  # a specifier, such as ">=3.10"


def read_project(given: str | Path) -> Project:
    folder = Path(given).expanduser()
    folder = folder.parent if folder.name in _FILES and folder.is_file() else folder
    if not folder.is_dir():
        raise InputError(f"--project: no such folder: {given}")
    files = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_file()}
    if files.keys().isdisjoint(_FILES):
        is_other = files.keys() & {"package.json", "pom.xml"}
        hint = "; for npm or Maven, leave the flag out and start in that folder" if is_other else ""
        raise InputError(f"--project: {given} has none of {', '.join(_FILES)}{hint}")
    lock = next((folder / name for name in LOCK_FILES if (folder / name).is_file()), None)
    reading = folder / _PYPROJECT
    try:
        table = read_toml(reading := files[_PYPROJECT]) if _PYPROJECT in files else {}
        pythons = _pythons(table, folder)
        exported = uv_project.export_lock(folder.resolve()) if table or uv_project.LOCK in files else None
        declared = list(_declared(table, reading, bool(lock))) if exported is None else []
        locked = exported or (read_lock(reading := lock, read_toml(lock)) if lock else [])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{reading}: an entry is missing or has the wrong form ({error})") from error
    if not declared:
        locked = [replace(extra, is_constraint=False) for extra in locked]
    # Beside a lock file, requirements.txt is an export of it, and may be an old one.
    is_listed = _REQUIREMENTS in files and not lock and exported is None
    listed = read_requirements(files[_REQUIREMENTS], "--project") if is_listed else []
    own = replace(local_extra(folder), is_editable=True, needs_building=False)
    own = next((replace(e, is_editable=True) for e in listed if e.requirement == own.requirement), own)
    return Project(
        [*(e for e in (*locked, *listed, *declared) if e.requirement != own.requirement), own], pythons
    )


def _declared(table: Table, path: Path, is_locked: bool) -> Iterator[Extra]:
    """What has a source of its own is never looked up on the index, where its name may be a stranger's."""
    tools, lines = table.get("tool", {}), table.get("project", {}).get("dependencies", [])
    if not isinstance(lines, list):
        raise InputError(f"{path}: dependencies must be a list of strings")
    yield from (parse_line(line, str(path), path.parent) for line in lines)
    poetry = {k: v for k, v in tools.get("poetry", {}).get("dependencies", {}).items() if k != "python"}
    for name, entry in () if is_locked else (poetry | tools.get("uv", {}).get("sources", {})).items():
        for source in _tables(entry):
            if "path" in source:
                local = parse_line(str((path.parent / source["path"]).resolve()), str(path), path.parent)
                yield replace(local, is_editable=True)
            elif source.keys() & {"git", "url", "workspace"}:
                raise InputError(f"{path}: {name} has a source of its own; lock the project first")
    for name, entry in poetry.items():
        for each in (each for each in _tables(entry) if not each.get("optional")):
            yield parse_line(_poetry_line(name, each), str(path), path.parent)


def _tables(entry: Any) -> list[Table]:
    entries = entry if isinstance(entry, list) else [entry]
    return [{"version": each} if isinstance(each, str) else each for each in entries]


def _poetry_line(name: str, entry: Table) -> str:
    markers = [f"({entry['markers']})"] if "markers" in entry else []
    markers += [f"sys_platform == '{entry['platform']}'"] if "platform" in entry else []
    pythons = SpecifierSet(as_specifier(entry.get("python", "*")))
    markers += sorted(f"python_version {each.operator} '{each.version}'" for each in pythons)
    features = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
    return (
        name
        + features
        + as_specifier(entry.get("version", "*"))
        + (" ; " if markers else "")
        + " and ".join(markers)
    )


def as_specifier(constraint: str) -> str:
    """Poetry's or npm's, in PEP 440, which has no `^`, `~` or `||`."""
    clauses = []
    for operator, text in () if "|" in constraint else re.findall(r"([<>=!~^]*)\s*(\d[^\s,]*)", constraint):
        if operator in ("^", "~"):
            parts = Version(text).release
            first = next((i for i, part in enumerate(parts) if part), len(parts) - 1)
            fixed = first if operator == "^" else min(1, len(parts) - 1)
            clauses += [f">={text}", "<" + ".".join(map(str, (*parts[:fixed], parts[fixed] + 1)))]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + text)
    return ",".join(clauses)


def _pythons(table: Table, folder: Path) -> str:
    """The nearest .python-version outranks the range, up to the root of a workspace."""
    for each in (folder.resolve(), *folder.resolve().parents):
        if (path := each / ".python-version").is_file() and (
            named := _PYTHON.search(read_text(path, "--project"))
        ):
            return f"=={named[1]}.*"
        if (each / uv_project.LOCK).exists() or not any(
            (above / uv_project.LOCK).exists() for above in each.parents
        ):
            break
    of_poetry = table.get("tool", {}).get("poetry", {}).get("dependencies", {}).get("python", "")
    return str(SpecifierSet(table.get("project", {}).get("requires-python") or as_specifier(of_poetry)))
