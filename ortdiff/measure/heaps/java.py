"""Dumps a JVM's heap with jcmd, and reads the dump with NetBeans' library."""

import contextlib
import functools
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

from ortdiff.builds.bindings import maven
from ortdiff.builds.toolchains import find_tool
from ortdiff.measure.heaps.names import COLLECTION, Name, Weights, weigh
from ortdiff.storage import cache_dir
from ortdiff.system.processes.supervisor import Supervisor

OPTIONS = "-XX:+StartAttachListener"  # or jcmd would make a file in the program's folder
_READER = "org.netbeans.modules:org-netbeans-lib-profiler:RELEASE220"
_TIMEOUT_S = 120
_OF_THE_JDK = re.compile(r"(javax?|jdk|sun|com\.sun)\.")
_IN_A_REPOSITORY = re.compile(r".*/repository/(.+)/([^/]+)/([^/]+)/\2-\3[^/]*\.jar")


def dump(supervisor: Supervisor, pid: int, path: Path) -> None:
    supervisor.run([find_tool("jcmd"), str(pid), "GC.heap_dump", f'"{path}"'], os.environ, _TIMEOUT_S)


def packages_by_class(pid: int) -> dict[str, str]:
    """The Maven artifact of each class in the jars that the process has open."""
    found: dict[str, str] = {}
    with contextlib.suppress(psutil.Error, OSError, zipfile.BadZipFile):
        for file in psutil.Process(pid).open_files():
            if jar := _IN_A_REPOSITORY.fullmatch(Path(file.path).as_posix()):
                with zipfile.ZipFile(file.path) as archive:
                    classes = (name.removesuffix(".class").replace("/", ".") for name in archive.namelist())
                found |= dict.fromkeys(classes, f"{jar[1].replace('/', '.')}:{jar[2]}")
    return found


def weights_in(supervisor: Supervisor, path: Path, packages: Mapping[str, str]) -> Weights:
    """Raises OSError if the dump could not be made or read."""
    folder, graph = cache_dir("heap-reader"), path.with_suffix(".graph")
    if not any(folder.glob("*.jar")):
        wanted = f"-Dartifact={_READER}", f"-DoutputDirectory={folder}"
        maven.run_maven(supervisor, folder, "--quiet", f"{maven.DEPENDENCY_PLUGIN}:copy", *wanted)
    reader = [
        "-XX:TieredStopAtLevel=1",
        "-cp",
        str(folder / "*"),
        str(Path(__file__).with_name("HeapGraph.java")),
    ]
    supervisor.run([find_tool("java"), *reader, str(path), str(graph)], os.environ, _TIMEOUT_S)
    with graph.open(encoding="utf-8") as lines:
        objects = {int(id): rest.split() for id, _, rest in (line.partition(" ") for line in lines)}

    @functools.cache
    def name_of(label: str) -> Name | None:
        owner, _, member = label.rpartition(".")
        package, brief = packages.get(owner), owner.rpartition(".")[2]
        is_orts = owner.startswith("ai.onnxruntime.")
        if (
            not owner
            or is_orts
            or _OF_THE_JDK.match(owner)
            or "$$Lambda" in owner
            or (package and COLLECTION.search(brief))
        ):
            return None
        text = f"{brief.replace('$', '.')}.{member}"
        return Name(f"a local variable of {text[:-2]}" if text.endswith("()") else text, package)

    def edges_of(node: int) -> Iterator[tuple[Name | None, int]]:
        for label, _, child in (word.rpartition("=") for word in objects.get(node, [])[1:]):
            yield name_of(label), int(child)

    return weigh(0, edges_of, lambda node: int(objects.get(node, [0])[0]))
