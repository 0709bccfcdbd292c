"""Lists and installs ORT's jars by running mvn, so that the user's mirrors and logins apply."""

import os
import platform
import re
import sys
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from ortdiff.agents.excerpts import beginning
from ortdiff.builds.environments.import_check import Contents
from ortdiff.builds.environments.native import library_in
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.builds.toolchains import find_tool
from ortdiff.errors import OrtdiffError
from ortdiff.results.redaction import without_credentials
from ortdiff.results.verdict import Verdict
from ortdiff.storage import held
from ortdiff.system.processes.supervisor import Finished, Supervisor, describe_exit

PROGRAM = "mvn"
DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
_TIMEOUT_S = 1800
_SYSTEMS = {"win32": "win", "darwin": "osx"}
_ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "arm64": "aarch64"}
# Maven has no command that lists versions. To resolve a range it downloads the list, and for the range of a
# parent it needs no plugin. Nothing is in this range, so it downloads no more than that.
_ASKS_FOR_THE_LIST = """<project>
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>{}</groupId><artifactId>{}</artifactId><version>[0,0.0.1]</version><relativePath/></parent>
  <artifactId>list</artifactId><version>1</version>
</project>
"""


def settings_files() -> list[Path]:
    return [Path.home() / ".m2" / "settings.xml", Path.home() / ".mavenrc"]


def list_versions(supervisor: Supervisor, package: str) -> list[str]:
    """Empty for a repository that keeps no list, whose jars may still be fetched. Raises OrtdiffError."""
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as name:
        folder = Path(name)
        (folder / "pom.xml").write_text(_ASKS_FOR_THE_LIST.format(*package.split(":")), encoding="utf-8")
        finished = run_maven(supervisor, folder, f"-Dmaven.repo.local={folder / 'lists'}", "validate")
        lists = "".join(path.read_text(errors="replace") for path in folder.rglob("maven-metadata*.xml"))
    versions = re.findall(r"<version>(\d+\.\d+\.\d+)</version>", lists)
    unreachable = re.search(r"Could not transfer metadata.*", finished.output)
    if not versions and (unreachable or "version range" not in finished.output):
        cause = beginning(unreachable[0].strip(), 300) if unreachable else cause_of(finished)
        raise OrtdiffError(f"Maven could not list {package} ({cause})")
    return versions


def run_maven(supervisor: Supervisor, folder: Path, *arguments: str) -> Finished:
    command = [find_tool(PROGRAM), "--batch-mode", "--no-transfer-progress", *arguments]
    with held("maven.lock", supervisor.check):  # before 3.9, two at once can damage the local repository
        finished = supervisor.run(command, os.environ | {"PWD": str(folder)}, _TIMEOUT_S, folder)
    return Finished(finished.status, without_credentials(re.sub(r"\x1b\[[\d;]*m", "", finished.output)))


def cause_of(finished: Finished) -> str:
    errors = " ".join(re.findall(r"^\[(?:ERROR|FATAL)\] (.+)", finished.output, re.MULTILINE))
    cause = " ".join((errors.partition("-> [Help")[0] or finished.output).split())
    cause = re.sub(r"^Failed to execute goal \S+ \(\S+\) on project \S+: ", "", cause)
    return beginning(cause.rstrip("."), 400) or f"mvn {describe_exit(finished.status)}"


def install(supervisor: Supervisor, recipe: Recipe, folder: Path) -> Contents:
    """Raises BuildError."""
    from ortdiff.builds.environments.execstack import clear_executable_stacks  # slow to import

    folder.mkdir()
    what = f"{recipe.package} {recipe.version}"
    wanted = [f"-Dartifact={recipe.package}:{recipe.version}", f"-DoutputDirectory={folder}"]
    finished = run_maven(supervisor, folder, "--quiet", f"{DEPENDENCY_PLUGIN}:copy", *wanted)
    artifact = re.escape(f"{recipe.package}:jar:{recipe.version}")
    if re.search(f"(Could not find artifact|Failure to find) {artifact}|{artifact} was not", finished.output):
        raise BuildError(f"Maven has no {what}.", Verdict.UNAVAILABLE)
    if finished.status != 0:
        raise BuildError(f"Installing {what} failed: {cause_of(finished)}.", output=finished.output)
    try:
        commit = _unpack_libraries(jar_in(folder), folder / "native")
    except zipfile.BadZipFile as error:
        reason = f"The jar of {what} is damaged ({error}); delete it from Maven's local repository."
        raise BuildError(reason) from error
    library = library_in(folder / "native")
    if library is None:
        raise BuildError(f"{what} has no library for this platform.", Verdict.UNAVAILABLE)
    clear_executable_stacks(library.parent)
    return Contents(recipe.package, recipe.version, commit, "", "", providers=(), library=str(library))


def jar_in(folder: Path) -> Path:
    return next(folder.glob("*.jar"))


def _unpack_libraries(jar: Path, folder: Path) -> str | None:
    """Left alone, each JVM unpacks them anew, and one that is killed leaves them. Returns ORT's commit."""
    machine = platform.machine().lower()
    own = f"{_SYSTEMS.get(sys.platform, sys.platform)}-{_ARCHITECTURES.get(machine, machine)}"
    folder.mkdir()
    with zipfile.ZipFile(jar) as archive:
        for name in archive.namelist():
            path = PurePosixPath(name)
            if path.match(f"ai/onnxruntime/native/{own}/*") and path.suffix in (".so", ".dll", ".dylib"):
                (folder / path.name).write_bytes(archive.read(name))
        has_commit = "GIT_COMMIT_ID" in archive.namelist()
        return archive.read("GIT_COMMIT_ID").decode(errors="replace").strip()[:10] if has_commit else None
