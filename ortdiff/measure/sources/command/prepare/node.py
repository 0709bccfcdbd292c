"""Lays out a script or an npm project so that Node finds the build's onnxruntime-node, and no other."""

import json
import os
import shutil
from pathlib import Path

from ortdiff.builds.bindings import npm
from ortdiff.builds.bindings.packages import NODE_COMMON_PACKAGE, NODE_PACKAGE
from ortdiff.builds.recipe import BuildError
from ortdiff.measure.sources.command.prepare.job import Job, Prepared
from ortdiff.measure.sources.command.prepare.shadow import ShadowTree
from ortdiff.plan.projects import NPM_SECTIONS, read_package_json
from ortdiff.plan.target import PROGRAM
from ortdiff.system.processes.supervisor import Supervisor

# An ORT that another package brings is replaced, so its script need not download CUDA. Releases differ in
# which of these they read.
_NO_CUDA_DOWNLOAD = dict.fromkeys(
    ["ONNXRUNTIME_NODE_INSTALL", "ONNXRUNTIME_NODE_INSTALL_CUDA", "npm_config_onnxruntime_node_install_cuda"],
    "skip",
)


def install_project(supervisor: Supervisor, project: Path, scratch: Path) -> ShadowTree:
    """Installs all but ORT in a copy, once for all builds, so that ORT is all that differs between them."""
    tree = ShadowTree(scratch)
    copy = tree.copy_project(project)
    if (copy / ".git").is_symlink():  # or an install script could add hooks to the user's repository
        (copy / ".git").unlink()
    manifest = read_package_json(project)
    for section in (*NPM_SECTIONS, "overrides"):
        for name in (NODE_PACKAGE, NODE_COMMON_PACKAGE) if isinstance(manifest.get(section), dict) else ():
            manifest[section].pop(name, None)
    (copy / "package.json").unlink()
    (copy / "package.json").write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    if (project / "package-lock.json").is_file():
        shutil.copyfile(project / "package-lock.json", copy / "package-lock.json")
    # With --install-links a local package is copied. Through a link it would find the user's own ORT.
    finished = npm.run_install(supervisor, copy, "--install-links", **_NO_CUDA_DOWNLOAD)
    if finished.status != 0:
        reason = f"npm could not install the project's dependencies: {npm.cause_of(finished)}."
        raise BuildError(reason, output=finished.output)
    for package in _installed_bindings(copy):
        shutil.rmtree(package)
    return tree


def lay_out(job: Job, installed: ShadowTree | None) -> Prepared:
    """`installed` is what install_project returned, if there is a project."""
    tree, library = ShadowTree(job.scratch), Path(job.environment.contents.library)
    if installed:
        shutil.copytree(installed.root, tree.root, symlinks=True, copy_function=_link_or_copy)
    # Node looks in each folder above a file. The tree has no ORT, so every search ends here.
    modules = next(folder for folder in library.parents if folder.name == "node_modules")
    (job.scratch / "node_modules").symlink_to(modules, target_is_directory=True)
    variables = {"NODE_PATH": os.pathsep.join(filter(None, [str(modules), os.environ.get("NODE_PATH")]))}
    if job.command.source is None:
        return Prepared(tree.open_folder(job.folder.resolve()), library, variables=variables)
    # Node tells the kind of a module by a suffix in lower case.
    script = tree.open_folder(job.source.parent) / (job.source.stem + job.source.suffix.lower())
    script.unlink(missing_ok=True)
    shutil.copyfile(job.source, script)
    return Prepared(job.folder, library, {PROGRAM: str(script)}, variables)


def _installed_bindings(folder: Path) -> list[Path]:
    return [Path(parent, NODE_PACKAGE) for parent, names, _ in os.walk(folder) if _holds_ort(parent, names)]


def _holds_ort(folder: str, names: list[str]) -> bool:
    is_installed = os.path.basename(folder) == "node_modules" and NODE_PACKAGE in names
    return is_installed and not os.path.islink(os.path.join(folder, NODE_PACKAGE))


def _link_or_copy(source: str, destination: str) -> None:
    """Packages are many and are only read. The project's own files may be written by the program."""
    (os.link if "node_modules" in Path(source).parts else shutil.copy2)(source, destination)
