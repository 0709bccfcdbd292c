"""Checks a command, and the flags that go with one."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ortdiff.errors import InputError, unknown
from ortdiff.results.redaction import without_secret_arguments
from ortdiff.storage import file_sha256
from ortdiff.targets.flag_value import Flags, FlagValue
from ortdiff.targets.inputs import sources_of
from ortdiff.targets.language import language_of
from ortdiff.targets.projects import project_files, with_project
from ortdiff.targets.target import Command, Kind, Target
from ortdiff.text_files import readable_json

RUN_KEYS = ("count", "load", "ready")  # which a source file takes too
PLACEHOLDERS = ("version", "python", "provider", "ort_lib", "ort_include", "iterations", "port")
_SHELL_WORDS = {"&&", "||", "|", ";", ">", ">>", "<", "2>&1"}
_LIKE_A_PLACEHOLDER = re.compile(r"(?<![$%])\{([a-z_]+)\}")
_INTERPRETERS = re.compile(r"(python[\d.]*|\{python\}|node|java|dotnet|bash|sh|env)(\.exe)?")
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++")


def command_target(given: FlagValue, flags: Flags) -> Target:
    words = _split(given.value, given.place) if isinstance(given.value, str) else tuple(given.texts)
    folder = Path(os.path.abspath(given.base))
    prepare = tuple(_split(text, flags["prepare"].place) for text in flags["prepare"].texts)
    command = Command(words=words, prepare=prepare, language=language_of(words, prepare, folder))
    command = with_flags(command, flags)
    check_placeholders(words, given.place)
    command = with_project(command, folder)
    if command.project is None:  # or else the project's build may make the program
        # Any later step may run what the first has made.
        _check_program((*prepare, words)[0], flags["prepare"].place if prepare else given.place, folder)
    return as_target(_name(without_secret_arguments(words)), command, folder)


def with_flags(command: Command, flags: Flags) -> Command:
    """Adds the flags that say how a program is counted and loaded."""
    load, ready = flags["load"], flags["ready"]
    command = replace(
        command,
        count=_pattern(flags["count"]),
        load=_split(load.value, load.place) if load.value else (),
        ready=ready.value if re.match("https?://", ready.value or "") else _pattern(ready),
    )
    if command.ready and not command.load:
        raise InputError(f"{ready.place}: it goes with --load")
    return command


def as_target(name: str, command: Command, folder: Path) -> Target:
    named = [folder / word for step in (command.words, *command.prepare, command.load) for word in step]
    named += sources_of(Path(command.source), folder) if command.source else []
    named += project_files(Path(command.project)) if command.project else []
    # Without its folders, so that shards from several checkouts are of one target.
    content = readable_json([replace(command, source=None, project=None), *_hashes(named)])
    return Target(name, str(folder), hashlib.sha256(content).hexdigest(), Kind.COMMAND, command=command)


def _split(text: str, place: str) -> tuple[str, ...]:
    try:
        words = shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError as error:
        raise InputError(f"{place}: cannot split {text!r} into words: {error}") from error
    if not words:
        raise InputError(f"{place}: the command is empty")
    if operator := next((word for word in words if word in _SHELL_WORDS), None):
        raise InputError(f"{place}: no shell is used, so {operator!r} has no meaning; write sh -c '...'")
    check_placeholders(words, place)
    return tuple(words)


def check_placeholders(words: Sequence[str], place: str) -> None:
    """Other braces are left alone, since an argument may be code or JSON. Only a near miss is refused."""
    import difflib

    for name in (name for word in words for name in _LIKE_A_PLACEHOLDER.findall(word)):
        if name not in PLACEHOLDERS and difflib.get_close_matches(name, PLACEHOLDERS, cutoff=0.8):
            raise unknown(place, "placeholder", name, PLACEHOLDERS)


def _check_program(words: Sequence[str], place: str, folder: Path) -> None:
    """A bare name that is not on PATH may still come with the build's environment."""
    program = words[0]
    if program in _COMPILERS and not shutil.which(program):
        raise InputError(f"{place}: there is no {program}; install a compiler, as by 'apt install g++'")
    if os.path.dirname(program) and "{" not in program and not shutil.which(folder / program):
        raise InputError(f"{place}: {program} is not there, or is not executable")


def _pattern(given: FlagValue) -> str | None:
    if given.value is None:
        return None
    try:
        return str(re.compile(given.value).pattern)
    except re.error as error:
        raise InputError(f"{given.place}: {given.value!r} is not a regular expression: {error}") from error


def _hashes(paths: Iterable[Path]) -> list[str]:
    hashes = []
    for path in paths:
        with contextlib.suppress(OSError, ValueError):  # most words are not files
            hashes += [file_sha256(path)] if path.is_file() else []
    return hashes


def _name(words: Sequence[str]) -> str:
    """The program, or what its interpreter runs."""
    names = [os.path.basename(word) for word in words[:3] if re.fullmatch(r"[^-\s=*][^\s(=]*", word)]
    own = [name for name in names if not _INTERPRETERS.fullmatch(name)]
    return Path((own or names or ["command"])[0].strip("{}")).stem or "command"
