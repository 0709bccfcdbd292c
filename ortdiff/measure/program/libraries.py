"""What the libraries that a command loaded tell of its ONNX Runtime, its provider and its allocator."""

import os
import re
import sys
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from ortdiff.results.measurement import Checks, Library
from ortdiff.settings.table import ALLOCATORS
from ortdiff.targets.cells import CellSpec

# Not a provider's library, nor an add-on such as onnxruntime-genai.
ORT_ITSELF = re.compile(r"(lib)?onnxruntime(4j_jni|_binding|_pybind11_state)?\.")


def allocator_among(paths: Collection[str] | None) -> str | None:
    if not paths or sys.platform != "linux":
        return None
    return next((name for name in ALLOCATORS for path in paths if name in os.path.basename(path)), "glibc")


def with_libraries(
    checks: Checks, paths: Collection[str] | None, spec: CellSpec, build: Path, workspace: Path
) -> Checks:
    """`build` is the folder of the build's own library, and `workspace` the one that the command ran in."""
    if paths is None:
        return replace(checks, library=Library.UNKNOWN)
    loaded = [Path(path) for path in sorted(paths) if "onnxruntime" in os.path.basename(path)]
    if not loaded:
        return replace(checks, library=Library.NONE)
    if (needed := spec.provider.library) and not any(needed in path.name for path in loaded):
        checks = replace(checks, unloaded_provider_library=needed)
    others = [path for path in loaded if not path.is_relative_to(build.resolve())]
    # Where ortdiff put the build in place, a second ORT beside it may be the one that does the work.
    command = spec.target.command
    if command and (command.source or command.project):
        if stranger := next((path for path in others if ORT_ITSELF.match(path.name)), None):
            return replace(checks, library=Library.OTHER, library_name=stranger.name)
        return checks if len(others) < len(loaded) else replace(checks, library=Library.NONE)
    if len(others) < len(loaded):
        return checks
    return replace(checks, library=_whose(loaded, spec, workspace.resolve()), library_name=loaded[0].name)


def _whose(loaded: list[Path], spec: CellSpec, workspace: Path) -> Library:
    command, users_folder = spec.target.command, Path(spec.target.path).resolve()
    assert command
    copied = (path for path in loaded if path.is_relative_to(workspace))
    is_users = any(_is_a_copy(path, users_folder / path.relative_to(workspace)) for path in copied) or any(
        path.is_relative_to(users_folder) and not path.is_relative_to(workspace) for path in loaded
    )
    if command.prepare and is_users and spec.recipe.version not in str(loaded[0]):
        return Library.USERS_FOLDER
    # Unless the command is told the version, every row would measure the same library.
    return Library.BINDING if command.mentions("version") else Library.OTHER


def _is_a_copy(path: Path, original: Path) -> bool:
    """One that no step of --prepare has replaced."""
    try:
        return len({(status.st_size, status.st_mtime_ns) for status in (path.stat(), original.stat())}) == 1
    except OSError:
        return False
