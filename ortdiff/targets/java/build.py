"""Compiles a Java file, or builds a Maven project, against a build's jar."""

import glob
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ortdiff.builds.bindings import maven
from ortdiff.builds.recipe import BuildError
from ortdiff.results.verdict import Verdict
from ortdiff.targets.java.names import names_in
from ortdiff.targets.java.pom import pin_ort
from ortdiff.targets.launch.job import Job, Prepared
from ortdiff.targets.projects import poms_of
from ortdiff.targets.target import CLASS_PATH, JAR
from ortdiff.text_files import decoded

_CLASS_PATH_FILE = "target/ortdiff.classpath"
_ORT_CLASS = re.compile(r"ai/onnxruntime/[^/]+\.class")
_PLUGIN_GOAL = re.compile(r"([a-z][\w.:-]*):[\w-]+(@[\w-]+)?")


def prepare_java(job: Job) -> Prepared:
    library = Path(job.environment.contents.library)
    jar, folder = maven.jar_in(library.parent.parent), job.folder
    values = {JAR: str(jar)}
    if job.command.source:
        values[CLASS_PATH] = _compile_file(job, [str(jar), *_class_path_of_project(job)])
    else:
        _refuse_other_ort(job, jar)
        folder = _package_project(job)
    options = f'-Donnxruntime.native.path="{library.parent}"'
    variables = {"JAVA_TOOL_OPTIONS": f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {options}".strip()}
    return Prepared(folder, library, values, variables)


def _compile_file(job: Job, class_path: Sequence[str]) -> str:
    """Returns the class path to run it with. Classes that it uses are compiled from the files beside it."""
    content = decoded(job.source.read_bytes())  # javac refuses a byte-order mark
    names, classes = names_in(content, job.source.stem), job.scratch / "classes"
    copy = job.scratch / "source" / f"{names.file_stem}.java"
    copy.parent.mkdir()
    classes.mkdir()
    copy.write_bytes(content.encode())
    root = names.source_root(job.source)
    paths = ["-cp", os.pathsep.join(class_path), "-sourcepath", str(root), "-d", str(classes)]
    job.compile(["javac", "-J-XX:TieredStopAtLevel=1", "-g", "-encoding", "UTF-8", *paths, str(copy)])
    return os.pathsep.join([str(classes), *class_path, str(root)])  # the last is for its resources


def _pinned_copy(job: Job) -> Path:
    assert job.command.project
    job.copy_files()
    copy, build = job.copy_of(job.command.project), job.environment.contents
    for pom in poms_of(copy):
        pin_ort(pom, build.package.partition(":")[2], build.version)
    return copy


def _build(job: Job, copy: Path, *goals: str) -> None:
    finished = maven.run_maven(job.supervisor, copy, "--quiet", "-Dmaven.test.skip=true", *goals)
    if finished.status != 0:
        output = finished.output.replace(f"{copy}{os.sep}", "")
        cause = maven.cause_of(finished).replace(f"{copy}{os.sep}", "")
        raise BuildError(f"Maven could not build the project: {cause}.", output=output)


def _class_path_of_project(job: Job) -> list[str]:
    if job.command.project is None:
        return []
    copy = _pinned_copy(job)
    listing = f"{maven.DEPENDENCY_PLUGIN}:build-classpath"
    _build(job, copy, "compile", listing, f"-Dmdep.outputFile={_CLASS_PATH_FILE}")
    module = next(each for each in job.copy_of(job.source).parents if (each / _CLASS_PATH_FILE).is_file())
    listed = (module / _CLASS_PATH_FILE).read_text(errors="replace").strip()
    return [str(module / "target" / "classes"), *filter(None, listed.split(os.pathsep))]


def _package_project(job: Job) -> Path:
    """Returns the folder to run in."""
    copy, words = _pinned_copy(job), job.command.words
    is_maven = Path(words[0]).stem in ("mvn", "mvnw")
    wants_jars = any("target/dependency" in word for word in words)
    goals = [f"{maven.DEPENDENCY_PLUGIN}:copy-dependencies"] if wants_jars else []
    _build(job, copy, "compile" if is_maven else "package", *goals)
    # Download the command's plugins now, and not within the time limit of a cell.
    plugins = [found[1] for word in words[1:] if is_maven and (found := _PLUGIN_GOAL.fullmatch(word))]
    if plugins:
        maven.run_maven(job.supervisor, copy, "--quiet", "-N", *(f"{plugin}:help" for plugin in plugins))
    return job.copy_of(job.folder)


def _refuse_other_ort(job: Job, jar: Path) -> None:
    """The build's library is always loaded, so another release's classes would go unnoticed later."""
    outputs = [pom.with_name("target") for pom in poms_of(Path(job.command.project or ""))]
    for path in _jars_named(job.command.words, job.folder):
        is_built_anew = any(path.resolve().is_relative_to(folder) for folder in outputs)
        if not is_built_anew and not _ort_classes(path) <= _ort_classes(jar):
            reason = f"{path.name} holds another ONNX Runtime; run a jar that the project builds."
            raise BuildError(reason, Verdict.UNAVAILABLE)


def _jars_named(words: Sequence[str], folder: Path) -> Iterator[Path]:
    for part in (part for word in words for part in word.split(os.pathsep)):
        if part.endswith("*"):
            yield from map(Path, glob.glob(glob.escape(os.path.join(folder, part[:-1])) + "*.jar"))
        elif part.endswith(".jar"):
            yield folder / part


def _ort_classes(jar: Path) -> set[int]:
    """Their checksums."""
    try:
        with zipfile.ZipFile(jar) as archive:
            return {entry.CRC for entry in archive.infolist() if _ORT_CLASS.fullmatch(entry.filename)}
    except (OSError, zipfile.BadZipFile):
        return set()  # java will say what is wrong with it
