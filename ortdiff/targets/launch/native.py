"""Compiles a C or C++ file against a build's library."""

import os
import shlex
from pathlib import Path

from ortdiff.builds.environments.native import linkable
from ortdiff.builds.toolchains import find_compiler
from ortdiff.targets.launch.job import Job, Prepared
from ortdiff.targets.target import PROGRAM

# An optimiser deletes allocations that are never used, and inlines the callers that `explain` names.
_AS_WRITTEN = ("-g", "-O0", "-fno-omit-frame-pointer")
# What programs put before the name of a header, depending on how their author installed ORT.
_HEADER_PREFIXES = ("onnxruntime", "onnxruntime/core/session", "core/session")


def compile_native(job: Job) -> Prepared:
    native, is_c = job.environment.native, job.command.language == "c"
    assert native.library
    assert native.headers
    library = linkable(native.library, job.scratch / "lib")
    program = job.scratch / "bin" / job.source.stem
    program.parent.mkdir()
    is_below = job.source.is_relative_to(job.folder.resolve())
    source = Path(os.curdir, job.source.relative_to(job.folder.resolve())) if is_below else job.source
    job.compile(
        [
            *find_compiler("c" if is_c else "cpp"),
            *(() if is_c else ("-std=gnu++2a",)),
            *(f"-I{folder}" for folder in _include_folders(native.headers, job.scratch)),
            *_flags("CPPFLAGS", "CFLAGS" if is_c else "CXXFLAGS"),
            *_AS_WRITTEN,
            *("-x", "c" if is_c else "c++", str(job.source if str(source)[0] in "-@" else source)),
            *("-x", "none", str(library), "-o", str(program), "-rdynamic", "-pthread"),
            *_flags("LDFLAGS", "LDLIBS"),
            *("-ldl", "-lm"),
        ]
    )
    return Prepared(job.folder, library, {PROGRAM: str(program)})


def _flags(*variables: str) -> list[str]:
    return [flag for name in variables for flag in shlex.split(os.environ.get(name, ""))]


def _include_folders(headers: Path, scratch: Path) -> list[Path]:
    folders = [headers, *headers.parent.glob("providers/*")]
    for number, prefix in enumerate(_HEADER_PREFIXES):
        folders.append(scratch / f"include-{number}")
        link = folders[-1] / prefix
        link.parent.mkdir(parents=True)
        link.symlink_to(headers, target_is_directory=True)
    return folders
