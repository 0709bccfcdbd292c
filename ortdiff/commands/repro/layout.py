"""Chooses the user's files that go into an export, and the place of each."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.source_tree import source_files
from ortdiff.results.build import Binding
from ortdiff.results.redaction.files import may_be_shared
from ortdiff.results.redaction.literals import language_of_file
from ortdiff.targets.inputs import NOTEBOOK_HELPER, files_of
from ortdiff.targets.model.scenario import SUFFIXES as MODEL_SUFFIXES
from ortdiff.targets.projects import NPM_SECTIONS, read_package_json
from ortdiff.targets.subject import external_data
from ortdiff.targets.target import Kind, Target
from ortdiff.units import MIB

_QUOTED = re.compile(r"""(?=(["'`])([^"'`\n]{1,300})\1)""")
_UPWARDS = re.compile(r"(\.\.[/\\])+")
_LARGEST_UNNAMED_BYTES = 4 * MIB  # of a project's files, and of code that is searched for names
_MOST_DATA_FILES = 200  # in one folder; more are a data set
_MAY_HOLD_SECRETS = "configuration and data may hold secrets (add by hand what the program needs)"
_SYSTEM_FOLDERS = ("usr", "bin", "sbin", "lib", "lib64", "etc", "dev", "proc", "sys")


class Layout:
    """Files keep their places relative to each other, so that the program finds them as it did."""

    def __init__(self, target: Target, models: Sequence[str], projects: Sequence[Path], export: Path) -> None:
        """`projects` are folders that are taken whole."""
        self.left_out: dict[Path, str] = {}  # with the reason
        self._target, self._export, self._cwd = target, export.resolve(), target.working_directory
        self._projects = [*projects, *_own_projects(target)]
        self._home, self._models = _home_of(target), set(map(Path, models))  # with their data
        self._roots = [self._home, *self._projects]
        self._above: list[Path] = []  # that a path leads through, as "../models" does
        self._absolute: dict[str, Path] = {}  # by the text that names it
        self._uses_cwd = bool(target.command and not target.command.source)
        beside_home = self._needed(models)
        paths = self._with_what_they_name(list(beside_home))
        paths += (file for folder in self._projects for file in self._files_in(folder))

        roots = dict.fromkeys([*self._roots, *[self._cwd] * self._uses_cwd, *self._above])
        outermost = [root for root in roots if not any(other in root.parents for other in roots)]
        self._tops = {root: Path(f"scenario{i + 1 if i else ''}") for i, root in enumerate(outermost)}
        self._elsewhere: dict[Path, Path] = {}
        self.folder = self._under_a_root(self._cwd) or self.place_of(self._home)  # to run in
        self.files: dict[Path, Path] = {}  # by place in the export
        for path in dict.fromkeys(paths):
            self._add(path, beside_home.get(path, Path(path.name)))
        if target.original:  # its script says where the user's file is
            original = Path(target.original)
            self._absolute[Path(os.path.relpath(original, self._cwd)).as_posix()] = original

    def place_of(self, path: Path) -> Path:
        return self._elsewhere.get(path) or self._under_a_root(path) or Path(path.name)

    @property
    def renamed(self) -> dict[str, str]:
        """What to write for each path that holds only on this machine."""
        known = {text: path for text, path in self._absolute.items() if self._has_place(path)}
        places = {text: os.path.relpath(self.place_of(path), self.folder) for text, path in known.items()}
        return {
            text: Path(place).as_posix() + ("/" if text.endswith("/") else "")
            for text, place in places.items()
        }

    def _has_place(self, path: Path) -> bool:
        return self.files.get(self.place_of(path)) == path or self._is_own(path)

    def _is_own(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self._roots)

    def _under_a_root(self, path: Path) -> Path | None:
        places = (
            top / path.relative_to(root) for root, top in self._tops.items() if path.is_relative_to(root)
        )
        return next(places, None)

    def _needed(self, models: Sequence[str]) -> dict[Path, Path]:
        """Each with its place beside the main file, for one that lies under no root."""
        target, found = self._target, files_of(self._target, models)
        if target.original:
            found = files_of(replace(target, folder=str(self._home))) | found
        needed = {path: place for place, path in found.items()} | {
            Path(m): Path(Path(m).name) for m in models
        }
        words = (part for words in target.command_lines for word in words for part in word.split("="))
        for path in filter(None, (self._named(word, self._cwd) for word in words)):
            if path.is_file():
                needed.setdefault(path, Path(path.name))
            elif not any(root.is_relative_to(path) for root in (self._cwd, *self._roots)):
                self._roots.append(path)
                needed |= {file: Path(file.name) for file in self._files_in(path)}
        return needed

    def _with_what_they_name(self, paths: list[Path]) -> list[Path]:
        if self._target.kind is Kind.MODEL:
            return paths
        for path in paths:
            for _, text in dict.fromkeys(_QUOTED.findall(_code_in(path))):
                for base in dict.fromkeys([self._home if self._is_made(path) else path.parent, self._cwd]):
                    found = self._named(text, base) or self._named(f"{text}.js", base)
                    if found and found not in paths and self._is_wanted(found, text):
                        paths.append(found)
        return paths

    def _is_wanted(self, path: Path, text: str) -> bool:
        """Of all that code names by an absolute path, only models and the target's own files are taken."""
        is_far = (
            text in self._absolute and not self._is_own(path) and path.suffix.lower() not in MODEL_SUFFIXES
        )
        return path.is_file() and not is_far and str(path) != self._target.original

    def _is_made(self, path: Path) -> bool:
        return bool(self._target.original) and path.parent == Path(self._target.path).parent

    def _named(self, text: str, base: Path) -> Path | None:
        """The file or folder that a word names, if any. It notes how the export must lead there."""
        path = Path(os.path.normpath(base / os.path.expanduser(text)))
        if not (re.search(r"\w", text) and (os.path.isfile(path) or os.path.isdir(path))):
            return None
        if os.path.isabs(os.path.expanduser(text)):
            if len(path.parts) < 3 or (path.parts[1] in _SYSTEM_FOLDERS and not self._is_own(path)):
                return None
            self._absolute[text] = path
        elif str(path) != self._target.original:
            self._uses_cwd |= base == self._cwd
            if upwards := _UPWARDS.match(os.path.normpath(text)):
                self._above.append(Path(os.path.normpath(base / upwards[0])))
        return path

    def _files_in(self, folder: Path) -> Iterator[Path]:
        """Less what tools have left there, data sets, and large files that its code does not name."""
        files = [path for path in source_files(folder) if self._is_source(path, folder)]
        code = "\n".join(map(_code_in, files))
        data_files = Counter(path.parent for path in files if not language_of_file(path.name))
        for path in files:
            inner = path.relative_to(folder)
            if hidden := [each for each in (inner, *inner.parents) if each.name.startswith(".")]:
                self.left_out[folder / hidden[-1]] = _MAY_HOLD_SECRETS
            elif data_files[path.parent] > _MOST_DATA_FILES and not language_of_file(path.name):
                self.left_out[path.parent] = f"it has {data_files[path.parent]:,} files of data"
            elif path.stat().st_size > _LARGEST_UNNAMED_BYTES and path.name not in code:
                self.left_out[path] = "it is large, and no code names it"
            else:
                yield path

    def _is_source(self, path: Path, folder: Path) -> bool:
        between = (each for each in path.parents if each.is_relative_to(folder))
        is_built = any(each.name == "target" and each.with_name("pom.xml").exists() for each in between)
        is_other = path.suffix in (".ipynb", ".pyc") or path.resolve().is_relative_to(self._export)
        return path.is_file() and os.access(path, os.R_OK) and not (is_built or is_other)

    def _add(self, path: Path, name: Path) -> None:
        self.left_out.pop(path, None)
        if self._is_made(path):
            name = Path(name if path.name == NOTEBOOK_HELPER else f"{path.name.replace('.', '_')}.py")
        if self._is_made(path) or not self._under_a_root(path):
            place = self.place_of(self._home) / name
            is_free = self.files.get(place, path) == path
            self._elsewhere[path] = place if is_free else place.parent / str(len(self.files)) / name
        main = (self._target.path, self._target.command and self._target.command.source)
        is_needed = str(path) in (*main, *self._target.files) or path in self._models
        if not (is_needed or may_be_shared(path, is_stdin=str(path) == self._target.stdin)):
            self.left_out[path] = _MAY_HOLD_SECRETS
            return
        self.files[self.place_of(path)] = path
        for data in external_data(path):
            self._models.add(path.parent / data)
            self.left_out.pop(path.parent / data, None)
            self.files[self.place_of(path).parent / data] = path.parent / data


def _home_of(target: Target) -> Path:
    if target.command:
        return Path(target.command.source).parent if target.command.source else Path(target.path)
    return Path(target.original or target.path).parent


def _own_projects(target: Target) -> list[Path]:
    """An npm or a Maven project, and the local packages that an npm project depends on."""
    if not (target.command and target.command.project):
        return []
    root = Path(target.command.project)
    manifest = read_package_json(root) if target.binding is Binding.NODE else {}
    wanted = (str(each) for section in NPM_SECTIONS for each in manifest.get(section, {}).values())
    local = (Path(os.path.normpath(root / each[5:])) for each in wanted if each.startswith("file:"))
    return [root, *filter(Path.is_dir, local)]


def _code_in(path: Path) -> str:
    is_code = language_of_file(path.name) not in (None, "json") or path.suffix in (".md", ".markdown", ".sh")
    if not is_code or path.stat().st_size > _LARGEST_UNNAMED_BYTES:
        return ""
    return path.read_text(encoding="utf-8", errors="replace")
