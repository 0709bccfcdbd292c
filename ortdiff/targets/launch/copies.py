"""Which of the user's files go into the copy that --prepare, npm or Maven works in."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ortdiff.builds.folder_copy import FolderCopy
from ortdiff.builds.recipe import BuildError
from ortdiff.errors import OrtdiffError
from ortdiff.results.build import Binding
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.target import Command
from ortdiff.units import MIB

# What npm, Node and Maven look for in each folder above a project.
_FOUND_ABOVE = {Binding.NODE: ("package.json", "node_modules"), Binding.JAVA: ("pom.xml", ".mvn")}
_JOINED = re.compile(r"""["'`]\s*,\s*["'`]|\\+""")  # as in path.join("..", "models")
_UPWARD = re.compile(r"(?<![\w.])(\.\.(?:/\.\.)*)(?:/([^\n\"'`<>,;:=]*)|(?=[\"'`]))")
_QUOTED_NAME = re.compile(r"""["'`}]/?([\w.-]+)""")
LOCAL_PACKAGE = re.compile(r'(?<=")file:((?:~|[A-Za-z]:)?/(?!/)[^"]+)(?=")')  # by an absolute path


def files_to_copy(command: Command, folder: Path) -> FolderCopy:
    """`folder` is the working directory."""
    folder, project = folder.resolve(), Path(command.project) if command.project else None
    copy = FolderCopy(partial(_is_of_another_build, project))
    if not command.source:  # which runs in the working directory itself
        copy.add(folder)
    if project and command.binding:
        copy.add(project)
        for path in (above / name for above in project.parents for name in _FOUND_ABOVE[command.binding]):
            copy.add(path)
        words = "\n".join([*command.words, *command.load, *os.environ.values()])
        _add_neighbours(copy, project, [] if command.source else [folder], words)
    return copy


def refuse_without_room(specs: Iterable[CellSpec]) -> None:
    """Each build's copy lasts until the run ends. Raises OrtdiffError."""
    builds = {(spec.target.command, spec.target.path, spec.recipe, spec.provider.name) for spec in specs}
    for (command, folder), count in Counter(build[:2] for build in builds).items():
        if command and command.runs_in_a_copy:
            try:
                files_to_copy(command, Path(folder)).check_room(count)
            except BuildError as error:
                raise OrtdiffError(str(error)) from error


def _is_of_another_build(project: Path | None, path: Path) -> bool:
    if os.path.exists(path / "pyvenv.cfg"):  # its scripts, such as pip, would work on the original
        return True
    if project is None:
        return path.name in ("node_modules", "package-lock.json")
    is_output = path.name == "node_modules" or (path.name == "target" and path.with_name("pom.xml").exists())
    return is_output and path.is_relative_to(project)


def _add_neighbours(copy: FolderCopy, project: Path, working: Sequence[Path], words: str) -> None:
    """The files and folders beside a project that it or its command names, as in ../models/a.onnx."""
    texts, read = [(words, list(working))], set[Path]()
    while texts:
        text, bases = texts.pop()
        for path in _named_in(text, bases):
            # The whole of ../models is taken, since a model or a module needs the files beside it.
            way = (each for each in (*reversed(path.parents), path) if each not in project.parents)
            copy.add(next(way, project))
        if not texts:
            new = copy.files.keys() - read
            read |= new
            small = (p for p in new if copy.files[p] < MIB and {".git", "node_modules"}.isdisjoint(p.parts))
            texts = [(text, [p.parent, *working, project]) for p in small if (text := _if_it_names_paths(p))]


def _if_it_names_paths(path: Path) -> str:
    with contextlib.suppress(OSError, UnicodeError):
        text = path.read_text(encoding="utf-8")
        if path.suffix != ".md" and (".." in text or "file:" in text):
            return LOCAL_PACKAGE.sub(r"\g<0>" if path.name == "package.json" else "", text)
    return ""


def _named_in(text: str, bases: Sequence[Path]) -> Iterator[Path]:
    yield from (Path(os.path.realpath(os.path.expanduser(each))) for each in LOCAL_PACKAGE.findall(text))
    for up, rest in set(_UPWARD.findall(_JOINED.sub("/", text))):
        above = [Path(os.path.normpath(base / up)) for base in bases]
        if not re.match(r"[\w.]", rest):  # the path is put together elsewhere
            names = set(_QUOTED_NAME.findall(text)) - {".", ".."}
            yield from (each / name for each in above if each != each.parent for name in names)
            continue
        # It may go on with other words, lack a suffix, or name a file that is yet to be written.
        for guess in (rest, rest.split()[0], rest.split()[0].partition("/")[0]):
            if found := [
                Path(os.path.normpath(each / guess)) for each in above if os.path.lexists(each / guess)
            ]:
                yield from found
                break
        else:
            yield from (each / f"{guess}{suffix}" for each in above for suffix in (".js", ".json"))
