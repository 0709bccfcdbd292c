"""The release of ORT that an npm or Maven project uses, which is its build `current`."""

import contextlib
import os
import re
import tempfile
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ortdiff.builds.bindings import maven
from ortdiff.builds.compatibility import JAVA_GROUP, NODE_PACKAGE
from ortdiff.builds.recipe import BuildError
from ortdiff.builds.specs import Exact, Range, Term
from ortdiff.errors import InputError
from ortdiff.results.build import Binding
from ortdiff.system.processes.supervisor import Supervisor
from ortdiff.targets.projects import NPM_SECTIONS, from_catalog, read_package_json
from ortdiff.targets.python.project import as_specifier
from ortdiff.targets.target import Command
from ortdiff.text_files import read_text
from ortdiff.units import MIB

_NUMBER = r"(\d+\.\d+\.\d+)"
_IN_NPMS_LOCK = rf'"(?:node_modules/)?{NODE_PACKAGE}": *\{{\s*"version": *"{_NUMBER}'
# What the lock says, or else what is installed.
_NPM_FILES = {
    "npm-shrinkwrap.json": _IN_NPMS_LOCK,
    "package-lock.json": _IN_NPMS_LOCK,
    "yarn.lock": rf'(?m)^"?{NODE_PACKAGE}@.*\s+version:? "?{_NUMBER}',
    "pnpm-lock.yaml": rf"(?m)^  /?{NODE_PACKAGE}[@/]{_NUMBER}",
    f"node_modules/{NODE_PACKAGE}/package.json": rf'"version": *"{_NUMBER}',
}


def pinned_release(command: Command) -> Term | None:
    start = Path(command.project or command.source or os.curdir)
    if command.binding is Binding.JAVA:
        return _of_maven(start) if command.project else None
    return next(filter(None, map(_of_npm, (start, *start.parents))), None)


def _of_npm(folder: Path) -> Term | None:
    for name, pattern in _NPM_FILES.items():
        if (folder / name).is_file() and (
            found := re.search(pattern, read_text(folder / name, "TARGET", 64 * MIB))
        ):
            return Exact(Version(found[1]))
    if not (folder / "package.json").is_file():
        return None
    manifest = read_package_json(folder)
    wanted = next(
        filter(None, (manifest.get(section, {}).get(NODE_PACKAGE) for section in NPM_SECTIONS)), None
    )
    wanted = from_catalog(folder, NODE_PACKAGE, str(wanted)) if str(wanted).startswith("catalog:") else wanted
    with contextlib.suppress(ValueError):
        if wanted:
            return Range(
                wanted, SpecifierSet(as_specifier(str(wanted).replace(".x", ".*"))), newest_only=True
            )
    if manifest.get("dependencies"):
        raise InputError(
            f"current: nothing in {folder} tells its {NODE_PACKAGE}; run 'npm install' there first"
        )
    return None


def _of_maven(root: Path) -> Term | None:
    """Only Maven can tell, as the version may come from a property, a parent or another dependency."""
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as scratch:
        tree = Path(scratch, "tree")
        goal = f"{maven.DEPENDENCY_PLUGIN}:tree", f"-DoutputFile={tree}", "-DappendOutput"
        try:
            finished = maven.run_maven(Supervisor(), root, "--quiet", *goal)
        except BuildError as error:
            raise InputError(f"current: {error}") from error
        if finished.status != 0:
            raise InputError(
                f"current: Maven could not list the project's dependencies: {maven.cause_of(finished)}"
            )
        found = re.search(rf"{JAVA_GROUP}:onnxruntime\w*:jar:{_NUMBER}", tree.read_text(errors="replace"))
    return Exact(Version(found[1])) if found else None
