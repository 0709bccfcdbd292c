"""Lays out a script or an npm project so that Node finds the build's onnxruntime-node, and no other."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ortdiff.builds.bindings import npm
from ortdiff.builds.compatibility import NODE_COMMON_PACKAGE, NODE_PACKAGE
from ortdiff.builds.folder_copy import FolderCopy, copy_file
from ortdiff.builds.recipe import BuildError
from ortdiff.targets.inputs import sources_of
from ortdiff.targets.launch.copies import LOCAL_PACKAGE
from ortdiff.targets.launch.job import Job, Prepared
from ortdiff.targets.projects import NPM_SECTIONS, from_catalog, read_package_json
from ortdiff.targets.target import PROGRAM

# An ORT that another package brings is replaced, so its script need not download CUDA. Releases differ in
# which of these they read.
_NO_CUDA_DOWNLOAD = dict.fromkeys(
    ["ONNXRUNTIME_NODE_INSTALL", "ONNXRUNTIME_NODE_INSTALL_CUDA", "npm_config_onnxruntime_node_install_cuda"],
    "skip",
)


def install_project(job: Job) -> Path:
    """Installs all but ORT in a copy, once for all builds, so that ORT is all that differs between them."""
    assert job.command.project
    job.copy_files()
    copy = job.copy_of(job.command.project)
    for path in job.tree.rglob("package.json"):  # npm runs a local package's scripts in its folder
        with contextlib.suppress(OSError, UnicodeError):
            text = path.read_text(encoding="utf-8")
            for named in LOCAL_PACKAGE.findall(text):
                place = job.copy_of(os.path.expanduser(named)).as_posix()
                text = text.replace(f'"file:{named}"', f'"file:{place}"')
                _replace(path, text)
    manifest = read_package_json(copy)
    for section in (*NPM_SECTIONS, "overrides"):
        for name in (NODE_PACKAGE, NODE_COMMON_PACKAGE) if isinstance(manifest.get(section), dict) else ():
            manifest[section].pop(name, None)
    _resolve_catalogs(manifest, Path(job.command.project))
    _replace(copy / "package.json", json.dumps(manifest, indent=2))
    # With --install-links a local package is copied. Through a link it would find the user's own ORT.
    finished = npm.run_install(job.supervisor, copy, "--install-links", **_NO_CUDA_DOWNLOAD)
    if finished.status != 0:
        reason = f"npm could not install the project's dependencies: {npm.cause_of(finished)}."
        raise BuildError(reason, output=finished.output)
    for package in list(job.tree.rglob(f"node_modules/{NODE_PACKAGE}")):
        if package.is_symlink():
            package.unlink()
        shutil.rmtree(package, ignore_errors=True)
    return job.tree


def _resolve_catalogs(manifest: dict[str, Any], project: Path) -> None:
    """npm does not know pnpm's `catalog:`, which stands for a version in pnpm-workspace.yaml."""
    for listed in (manifest.get(section, {}) for section in NPM_SECTIONS):
        for name, wanted in listed.items():
            if str(wanted).startswith("catalog:"):
                listed[name] = from_catalog(project, name, wanted) or wanted


def _replace(path: Path, text: str) -> None:
    path.unlink()  # it may be read-only
    path.write_text(text, encoding="utf-8")


def lay_out(job: Job, installed: Path | None) -> Prepared:
    """`installed` is what install_project returned, if there is a project."""
    library = Path(job.environment.contents.library)
    # Node looks in each folder above a file. The copy has no ORT, so every search ends here.
    modules = next(folder for folder in library.parents if folder.name == "node_modules")
    (job.scratch / "node_modules").symlink_to(modules, target_is_directory=True)
    variables = {"NODE_PATH": os.pathsep.join(filter(None, [str(modules), os.environ.get("NODE_PATH")]))}
    if installed is None:
        variables["NODE_OPTIONS"] = f"{_hook_options(job)} {os.environ.get('NODE_OPTIONS', '')}".strip()
        return Prepared(job.folder, library, {PROGRAM: str(job.source)}, variables)
    (files := FolderCopy()).add(installed.resolve())
    files.check_room()
    shutil.copytree(installed, job.tree, symlinks=True, copy_function=copy_file)
    if job.command.source is None:
        return Prepared(job.copy_of(job.folder), library, variables=variables)
    # Node tells the kind of a module by a suffix in lower case.
    script = job.copy_of(job.source).with_suffix(job.source.suffix.lower())
    script.parent.mkdir(parents=True, exist_ok=True)
    script.unlink(missing_ok=True)
    shutil.copyfile(job.source, script)
    return Prepared(job.folder, library, {PROGRAM: str(script)}, variables)


def _hook_options(job: Job) -> str:
    """A script without a project runs where it lies, on the user's own files."""
    hook = Path(shutil.copy(Path(__file__).with_name("own_ort.cjs"), job.scratch))
    options = f'--require "{hook.as_posix()}"'
    code = (path for path in sources_of(job.source, job.folder) if path.suffix.lower().endswith("js"))
    # Node gives a hook for `import` a thread and a heap of its own, which other scripts are spared.
    if any(re.search(rb"\bimport\b", path.read_bytes()) for path in {job.source, *code} if path.is_file()):
        register = f'import {{ register }} from "node:module"; register("{hook.as_uri()}")'
        options += f" --import data:text/javascript,{quote(register)}"
    return options
