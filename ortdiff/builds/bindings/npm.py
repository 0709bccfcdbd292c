"""Lists and installs onnxruntime-node by running npm, so that the user's registry and login apply."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path

from ortdiff.agents.excerpts import beginning
from ortdiff.builds.compatibility import NODE_PACKAGE
from ortdiff.builds.environments.import_check import TIMEOUT_S, Contents
from ortdiff.builds.environments.native import library_in
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.builds.toolchains import find_tool
from ortdiff.errors import OrtdiffError
from ortdiff.results.redaction import without_credentials
from ortdiff.results.verdict import Verdict
from ortdiff.system.platforms.interface import Launch
from ortdiff.system.processes.launch import TELEMETRY_OFF
from ortdiff.system.processes.supervisor import Finished, Supervisor, describe_exit

PROGRAM = "npm"
_LIST_TIMEOUT_S = 120
_INSTALL_TIMEOUT_S = 1800
_QUIET = ("--no-update-notifier", "--color=false", "--loglevel=error")
_NO_SUCH_RELEASE = re.compile(r"ETARGET|EBADPLATFORM")
_PLATFORM = re.compile(r"^platform (\S+)", re.MULTILINE)


def settings_files() -> list[Path]:
    user = os.environ.get("npm_config_userconfig") or os.environ.get("NPM_CONFIG_USERCONFIG")  # noqa: SIM112
    return [Path(user or Path.home() / ".npmrc"), *filter(None, [_project_settings()])]


def _project_settings() -> Path | None:
    """The .npmrc that npm would read if the user ran it in the working directory."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / "package.json").is_file()), here)
    return root / ".npmrc" if (root / ".npmrc").is_file() else None


def list_versions(supervisor: Supervisor, package: str) -> list[str]:
    """Raises OrtdiffError."""
    chunks: list[bytes] = []  # the list is longer than the tail of output that a child keeps
    command = [find_tool(PROGRAM), "view", package, "versions", "--json", *_QUIET]
    with supervisor.launch(Launch(command, os.environ), chunks.append) as child:
        status = child.wait(_LIST_TIMEOUT_S)
    if status != 0:
        raise OrtdiffError(f"npm could not list {package} ({cause_of(Finished(status, child.output))})")
    return re.findall(r'"(\d+\.\d+\.\d+)"', b"".join(chunks).decode(errors="replace"))


def run_install(supervisor: Supervisor, folder: Path, *arguments: str, **variables: str) -> Finished:
    command = [find_tool(PROGRAM), "install", "--prefix", str(folder), "--no-audit", "--no-fund", *_QUIET]
    variables["PWD"] = str(folder)
    finished = supervisor.run([*command, *arguments], os.environ | variables, _INSTALL_TIMEOUT_S, folder)
    return Finished(finished.status, without_credentials(finished.output))


def cause_of(finished: Finished) -> str:
    lines = re.findall(r"^npm (?:error|ERR!) (?!A complete log)(.+)", finished.output, re.MULTILINE)
    cause = beginning(" ".join(" ".join(lines).split()).rstrip("."), 300)
    return without_credentials(cause) or f"npm {describe_exit(finished.status)}"


def install(supervisor: Supervisor, recipe: Recipe, folder: Path) -> Contents:
    """Raises BuildError."""
    from ortdiff.builds.environments.execstack import clear_executable_stacks  # slow to import

    folder.mkdir()
    manifest = {"private": True, "allowScripts": {NODE_PACKAGE: recipe.with_cuda}}  # as npm 12 needs
    (folder / "package.json").write_text(json.dumps(manifest), encoding="utf-8")
    with contextlib.ExitStack() as cleanup:
        if settings := _project_settings():
            cleanup.callback(os.unlink, shutil.copy(settings, folder / ".npmrc"))  # it may hold a token
        # The package's install script does nothing but download the CUDA provider.
        scripts = () if recipe.with_cuda else ("--ignore-scripts",)
        wanted = f"{NODE_PACKAGE}@{recipe.version}"
        finished = run_install(supervisor, folder, *scripts, "--install-strategy=hoisted", wanted)
    if finished.status != 0 and _NO_SUCH_RELEASE.search(finished.output):
        raise BuildError(f"npm has no {NODE_PACKAGE} {recipe.version}.", Verdict.UNAVAILABLE)
    if finished.status != 0:
        reason = f"Installing {NODE_PACKAGE} {recipe.version} failed: {cause_of(finished)}."
        raise BuildError(reason, output=finished.output)
    package = folder / "node_modules" / NODE_PACKAGE
    library = _keep_own_platform(package, _run_node(supervisor, folder, ""), recipe)
    if recipe.with_cuda and not any(library.parent.glob("*providers_cuda*")):
        reason = (
            f"{NODE_PACKAGE} {recipe.version} came without CUDA: it has none, or npm ran no install script."
        )
        raise BuildError(reason, Verdict.UNAVAILABLE, finished.output)
    clear_executable_stacks(library.parent)
    _run_node(supervisor, folder, f"require('{NODE_PACKAGE}');")
    stamp = package / "__commit.txt"
    commit = stamp.read_text(errors="replace").strip()[:10] if stamp.is_file() else None
    return Contents(NODE_PACKAGE, recipe.version, commit, "", "", providers=(), library=str(library))


def _run_node(supervisor: Supervisor, folder: Path, code: str) -> str:
    """Returns Node's name for this platform, such as linux/x64."""
    code += "console.log(`platform ${process.platform}/${process.arch}`)"
    finished = supervisor.run([find_tool("node"), "-e", code], os.environ | TELEMETRY_OFF, TIMEOUT_S, folder)
    if finished.status == 0 and (platform := _PLATFORM.search(finished.output)):
        return platform[1]
    error = re.search(r"^\w*Error.*", finished.output, re.MULTILINE)
    cause = error[0] if error else f"node {describe_exit(finished.status)}"
    raise BuildError(f"The trial import of {NODE_PACKAGE} failed: {cause}", output=finished.output)


def _keep_own_platform(package: Path, platform: str, recipe: Recipe) -> Path:
    """Returns the library. Those of other platforms are four fifths of the package, and are removed."""
    library = None
    for folder in list(package.glob("bin/*/*/*")):
        if folder.match(platform):
            library = library_in(folder)
        else:
            shutil.rmtree(folder, ignore_errors=True)
    if library is None:
        reason = f"{NODE_PACKAGE} {recipe.version} has no library for {platform}."
        raise BuildError(reason, Verdict.UNAVAILABLE)
    return library
