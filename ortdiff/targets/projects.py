"""Finds the npm or Maven project of a command or a source file, whose ORT must give way to ours."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ortdiff.builds.compatibility import JAVA_GROUP, NODE_COMMON_PACKAGE, NODE_PACKAGE
from ortdiff.errors import InputError
from ortdiff.results.build import Binding
from ortdiff.targets.inputs import sources_of
from ortdiff.targets.language import BY_SUFFIX, language_named_in
from ortdiff.targets.target import JAR, PROGRAM, Command
from ortdiff.text_files import read_text

NPM_SECTIONS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml")
_ORT_JAR = re.compile(r"onnxruntime(_gpu)?(-\d[\w.-]*)?\.jar")


def with_project(command: Command, folder: Path) -> Command:
    """A command that does not choose its ORT itself gets the binding that it uses, if it uses one."""
    if command.prepare or any(map(command.mentions, ("version", "ort_lib", "ort_include"))):
        return command
    folder, program = folder.resolve(), language_named_in(command.words)
    named = [path for word in command.words for path in _paths_in(word, folder)]
    if program is None and not _may_start_a_binding(command, folder):
        return command
    script = next((path for path in named if BY_SUFFIX.get(path.suffix) == "javascript"), None)
    script = script if script and script.is_file() and Path(command.words[0]).stem == "node" else None
    # The program's own file tells best. An argument may be a model that lies in some other project.
    for start in [*(path for path in named if _locates_a_project(path)), folder]:
        root = _npm_root(start) if program in ("javascript", None) else None
        if root and _npm_depends(root, if_unknown=program is not None):
            return _in_project(command, Binding.NODE, root, folder)
        root = _maven_root(start) if program in ("java", None) else None
        # Only Maven could tell whether it depends on ORT through another package.
        if root and (program or _maven_depends(root)):
            return _in_project(command, Binding.JAVA, root, folder)
    if script and any(_mentions(path, NODE_PACKAGE) for path in sources_of(script, folder)):
        words = [PROGRAM if script in _paths_in(word, folder) else word for word in command.words]
        return replace(command, words=tuple(words), binding=Binding.NODE, source=str(script))
    return command


def _may_start_a_binding(command: Command, folder: Path) -> bool:
    """For a program that says nothing of its language, in a repository that may hold several."""
    if command.language not in ("javascript", "java", None):
        return False
    files = (each / name for each in (folder, *folder.parents) for name in ("package.json", *_LOCK_FILES))
    return any(_mentions(path, NODE_PACKAGE) for path in files) or bool(_with_file("pom.xml", folder))


def project_of_source(source: Path, binding: Binding) -> Path | None:
    """None if the file needs nothing of a project but ORT and what is installed beside it."""
    if binding is Binding.JAVA:
        root = _maven_root(source)
        is_part = root and ("src" in source.relative_to(root).parts or _maven_depends(root))
        return root if is_part else None
    root = _npm_root(source)
    return root if root and _other_dependencies(root) and _npm_depends(root, if_unknown=True) else None


def read_package_json(folder: Path) -> dict[str, Any]:
    path = folder / "package.json"
    try:
        manifest = json.loads(read_text(path, "TARGET"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(manifest, dict) or not all(isinstance(manifest.get(s, {}), dict) for s in NPM_SECTIONS):
        raise InputError(f"{path}: it, and each list of dependencies in it, must be a JSON object")
    return manifest


def from_catalog(project: Path, package: str, wanted: str) -> str | None:
    """The version for which pnpm's `catalog:` or `catalog:NAME` stands."""
    import yaml  # slow to import

    for path in (folder / "pnpm-workspace.yaml" for folder in _with_file("pnpm-workspace.yaml", project)):
        try:
            table = yaml.load(read_text(path, "TARGET"), yaml.BaseLoader)  # which keeps 1.20 as text
            catalogs = {"default": table.get("catalog", {}), **table.get("catalogs", {})}
            return str(catalogs[wanted.removeprefix("catalog:") or "default"][package])
        except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{path}: cannot find {package} in its catalog ({error})") from error
    return None


def project_files(root: Path) -> Iterator[Path]:
    """Its code and its lists of dependencies: if one changes, an interrupted run must not resume."""
    for path in _files_under(root, ("target", "node_modules")):
        if path.name in ("package.json", "pom.xml", *_LOCK_FILES) or path.suffix in (*BY_SUFFIX, ".ts"):
            yield path


def poms_of(root: Path) -> Iterator[Path]:
    """That of the project, and those of its modules."""
    return (path for path in _files_under(root, ("src", "target", "node_modules")) if path.name == "pom.xml")


def _files_under(root: Path, skipped: Sequence[str]) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if name not in skipped and name[0] != ".")
        yield from (Path(folder, name) for name in sorted(files))


def _in_project(command: Command, binding: Binding, root: Path, folder: Path) -> Command:
    """The command will run in a copy, where only relative paths lead to the copy of the project."""

    def moved(part: str) -> str:
        if binding is Binding.JAVA and _ORT_JAR.fullmatch(os.path.basename(part)):
            return JAR
        is_inside = os.path.isabs(part) and Path(os.path.realpath(part)).is_relative_to(root)
        return os.path.join(".", os.path.relpath(os.path.realpath(part), folder)) if is_inside else part

    words = ("".join(map(moved, re.split(f"([{os.pathsep}=])", word))) for word in command.words)
    language = "java" if binding is Binding.JAVA else "javascript"
    return replace(command, words=tuple(words), language=language, binding=binding, project=str(root))


def _paths_in(word: str, folder: Path) -> Iterator[Path]:
    for part in re.split(f"[{os.pathsep}=]", word):
        with contextlib.suppress(ValueError):  # most words are not paths
            yield Path(os.path.realpath(folder / part))


def _locates_a_project(path: Path) -> bool:
    if "node_modules" in path.parts or _ORT_JAR.fullmatch(path.name):
        return False
    is_output = path.suffix == ".jar" or path.match("target/classes")  # it may not have been built yet
    is_code = BY_SUFFIX.get(path.suffix) in ("javascript", "java") or path.name == "pom.xml"
    is_root = any(os.path.isfile(path / name) for name in ("package.json", "pom.xml"))
    return is_output or is_root or (is_code and os.path.isfile(path))


def _with_file(name: str, start: Path) -> list[Path]:
    return [folder for folder in (start, *start.parents) if os.path.isfile(folder / name)]


def _npm_root(start: Path) -> Path | None:
    """The nearest package, or the one that has it as a workspace. One that only sets "type" is passed."""
    packages = ((folder, read_package_json(folder)) for folder in _with_file("package.json", start))
    own = (folder for folder, manifest in packages if manifest.keys() - {"type"})
    nearest = next(own, None)
    for folder in _with_file("package.json", nearest.parent) if nearest else ():
        listed = read_package_json(folder).get("workspaces")
        patterns = listed.get("packages") if isinstance(listed, dict) else listed
        if nearest and any(nearest.match(os.path.normpath(str(each))) for each in patterns or ()):
            return folder
    return nearest


def _other_dependencies(root: Path) -> bool:
    manifest = read_package_json(root)
    names = {name for section in NPM_SECTIONS for name in manifest.get(section, {})}
    return bool(names - {NODE_PACKAGE, NODE_COMMON_PACKAGE}) or "workspaces" in manifest


def _npm_depends(root: Path, if_unknown: bool) -> bool:
    """Without a lock file, it is not known what the other dependencies depend on."""
    locks = [root / name for name in _LOCK_FILES if (root / name).is_file()]
    if any(_mentions(path, NODE_PACKAGE) for path in (root / "package.json", *locks)):
        return True
    is_installed = (root / "node_modules" / NODE_PACKAGE).exists()
    return is_installed or (if_unknown and not locks and _other_dependencies(root))


def _maven_root(start: Path) -> Path | None:
    """The nearest project, or the outermost of those that have it as a module."""
    found = _with_file("pom.xml", start)
    outer = itertools.takewhile(lambda folder: _mentions(folder / "pom.xml", "<module>"), found[1:])
    return [found[0], *outer][-1] if found else None


def _maven_depends(root: Path) -> bool:
    return any(_mentions(pom, JAVA_GROUP) for pom in poms_of(root))


def _mentions(path: Path, text: str) -> bool:
    try:
        return text.encode() in path.read_bytes()
    except OSError:
        return False
