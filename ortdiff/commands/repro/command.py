"""Sets up the repro of a command or a source file: the steps that build it, and the words that start it."""

import json
import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from ortdiff.builds.bindings.maven import DEPENDENCY_PLUGIN
from ortdiff.builds.compatibility import NODE_COMMON_PACKAGE, NODE_PACKAGE
from ortdiff.builds.environments.cache import Environments
from ortdiff.commands.repro.folder import Folder
from ortdiff.commands.repro.layout import Layout
from ortdiff.results.build import Binding
from ortdiff.results.cell import Cell
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.java.names import names_in
from ortdiff.targets.java.pom import pin_ort
from ortdiff.targets.launch.workspace import ENDLESS
from ortdiff.targets.projects import NPM_SECTIONS, poms_of, read_package_json
from ortdiff.targets.target import CLASS_PATH, JAR, PROGRAM, Command
from ortdiff.text_files import decoded

_LEAST_SECONDS, _MOST_SECONDS = 10, 60
# Of a package.json. Any other field may be the settings of the program or of a tool.
_PACKAGE_FIELDS = {
    *NPM_SECTIONS, "name", "version", "private", "type", "main", "module", "bin", "exports", "imports",
    "scripts", "workspaces", "overrides", "engines",
}  # fmt: skip
_MAVEN = ("mvn", "--batch-mode", "--quiet", "-Dmaven.test.skip=true")


@dataclass
class _Build:
    steps: list[tuple[Path, tuple[str, ...]]] = field(default_factory=list)  # each with its folder
    values: dict[str, str] = field(default_factory=dict)  # by placeholder


def set_up_command(
    folder: Folder, layout: Layout, spec: CellSpec, cell: Cell, environments: Environments
) -> dict[str, object]:
    """Writes what the build needs, and returns the constants of repro.py. Raises BuildError."""
    target = spec.target
    script = f"{{here}}/{layout.place_of(Path(target.path)).as_posix()}"
    command = target.command or Command(words=("{python}", script, *target.arguments))
    build = _Build([(layout.folder, step) for step in command.prepare])
    if command.binding is Binding.NODE:
        build = _node(folder, layout, command, cell)
    elif command.binding is Binding.JAVA:
        build = _java(folder, layout, command, cell)
    elif command.source:
        build = _native(layout, command)
    if command.needs_headers and not command.binding:
        _copy_headers(folder, spec, environments)
    values = build.values | {
        "{version}": spec.recipe.version,
        "{provider}": spec.provider.ort_name,
        "{iterations}": str(spec.limits.iterations or ENDLESS),
        "{ort_include}": "{here}/include/onnxruntime/core/session",
    }

    def filled(words: tuple[str, ...]) -> tuple[str, ...]:
        for placeholder, value in values.items():
            words = tuple(word.replace(placeholder, value) for word in words)
        return words

    seconds = max(_LEAST_SECONDS, min(round(2 * cell.recordings[0].seconds[-1]), _MOST_SECONDS))
    return {
        "BUILD": [[place.as_posix(), filled(words)] for place, words in build.steps],
        "COMMAND": filled(command.words),
        "LOAD": filled(command.load),
        "SECONDS": seconds,
    }


def _native(layout: Layout, command: Command) -> _Build:
    is_c, source = command.language == "c", layout.place_of(Path(command.source or ""))
    includes = ("{ort_include}", "{here}/include", "{here}/include/onnxruntime")
    words = (
        *(["cc"] if is_c else ["c++", "-std=gnu++2a"]),
        *(f"-I{each}" for each in includes),
        *_flags("CPPFLAGS", "CFLAGS" if is_c else "CXXFLAGS"),
        *("-g", "-O0", "-x", "c" if is_c else "c++", f"{{here}}/{source.as_posix()}", "-x", "none"),
        *("{ort_lib}", "-o", PROGRAM, "-pthread", *_flags("LDFLAGS", "LDLIBS"), "-ldl", "-lm"),
    )
    return _Build([(layout.folder, words)], {PROGRAM: f"{{here}}/build/{source.stem}"})


def _flags(*variables: str) -> list[str]:
    return [flag for name in variables for flag in shlex.split(os.environ.get(name, ""))]


def _copy_headers(folder: Folder, spec: CellSpec, environments: Environments) -> None:
    """A wheel has the library, but no headers. Programs name them with several prefixes."""
    with environments.provide(spec.recipe) as environment:
        headers = environment.native.headers
        assert headers
        for path in sorted(
            [*headers.glob("*.h"), *headers.glob("*.inc"), *headers.parent.glob("providers/*/*.h")]
        ):
            text = path.read_text(encoding="utf-8", errors="replace")
            folder.write(Path("include/onnxruntime/core/session", path.name), text)
            folder.write(Path("include/onnxruntime", path.name), f'#include "core/session/{path.name}"\n')


def _node(folder: Folder, layout: Layout, command: Command, cell: Cell) -> _Build:
    """Node looks for packages in each folder above a file, so without a project they go at the top."""
    root = layout.place_of(Path(command.project)) if command.project else Path()
    if command.project:
        manifest = read_package_json(folder.path / root)
        manifest = {key: value for key, value in manifest.items() if key in _PACKAGE_FIELDS}
    else:
        above = (each for each in Path(command.source or "").parents if (each / "package.json").is_file())
        kind = next((read_package_json(each).get("type") for each in above), None)
        manifest = {"private": True, "type": kind or "commonjs"}
    for section in (*NPM_SECTIONS, "overrides"):
        for name in (NODE_PACKAGE, NODE_COMMON_PACKAGE) if isinstance(manifest.get(section), dict) else ():
            manifest[section].pop(name, None)
    for section in ("dependencies", "overrides"):  # the second is for a package that brings an ORT of its own
        manifest[section] = {**manifest.get(section, {}), NODE_PACKAGE: cell.version}
    folder.write(root / "package.json", json.dumps(manifest, indent=2) + "\n")
    program = (
        {PROGRAM: f"{{here}}/{layout.place_of(Path(command.source)).as_posix()}"} if command.source else {}
    )
    return _Build([(root, ("npm", "install", "--install-links", "--no-audit", "--no-fund"))], program)


def _java(folder: Folder, layout: Layout, command: Command, cell: Cell) -> _Build:
    artifact = cell.build.package.partition(":")[2]
    jar = f"{{here}}/build/{artifact}-{cell.version}.jar"
    fetch = (f"{DEPENDENCY_PLUGIN}:copy", f"-Dartifact={cell.build.package}:{cell.version}")
    build = _Build([(Path(), (*_MAVEN, *fetch, "-DoutputDirectory={here}/build"))], {JAR: jar})
    class_path = [jar]
    if command.project:
        root = layout.place_of(Path(command.project))
        poms = list(poms_of(folder.path / root))
        for pom in poms:
            pin_ort(pom, artifact, cell.version)
        build.steps.append((root, (*_MAVEN, "package", f"{DEPENDENCY_PLUGIN}:copy-dependencies")))
        modules = (pom.parent.relative_to(folder.path).as_posix() for pom in poms)
        class_path += (
            f"{{here}}/{each}/target/{part}" for each in modules for part in ("classes", "dependency/*")
        )
    if command.source:
        original = Path(command.source)
        place = layout.place_of(original)
        content = decoded((folder.path / place).read_bytes())  # javac refuses a byte-order mark
        names = names_in(content, original.stem)
        (folder.path / place).unlink()
        del folder.written[place]
        place = place.with_name(f"{names.file_stem}.java")  # as javac wants it
        folder.write(place, content)
        sources = f"{{here}}/{names.source_root(place).as_posix()}"
        paths = ("-cp", os.pathsep.join(class_path), "-sourcepath", sources, "-d", "build/classes")
        build.steps.append((Path(), ("javac", "-g", "-encoding", "UTF-8", *paths, place.as_posix())))
        build.values[CLASS_PATH] = os.pathsep.join(["{here}/build/classes", *class_path, sources])
    return build
