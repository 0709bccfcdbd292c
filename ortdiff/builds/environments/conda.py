"""Installs conda-forge's onnxruntime-cpp, for ORT's headers or for the library that old wheels lack."""

import os
import re
import shutil
from pathlib import Path

from ortdiff.agents.excerpts import ending
from ortdiff.builds.environments.import_check import Contents
from ortdiff.builds.environments.native import find_headers, find_library, version_of
from ortdiff.builds.recipe import BuildError
from ortdiff.results.redaction import without_credentials
from ortdiff.results.verdict import Verdict
from ortdiff.system.processes.supervisor import Supervisor

PACKAGE = "onnxruntime-cpp"
_TIMEOUT_S = 1800
_NO_SUCH_BUILD = re.compile(r"does not exist|nothing provides|PackagesNotFoundError", re.IGNORECASE)


def find_conda() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def install_conda(supervisor: Supervisor, version: str, folder: Path, headers_only: bool) -> Contents:
    """With `headers_only`, an earlier release is accepted, because its headers work with later libraries."""
    program = find_conda()
    if program is None:
        what = "ORT's headers come" if headers_only else "Before 1.19, libonnxruntime comes"
        reason = f"{what} from conda-forge; install micromamba, or give an unpacked release as the build."
        raise BuildError(reason, Verdict.UNAVAILABLE)
    spec = f"{PACKAGE}[version='{'<=' if headers_only else '=='}{version}',build='*cpu*']"
    command = [program, "create", "-y", "-p", str(folder), "--override-channels", "-c", "conda-forge"]
    finished = supervisor.run(
        [*command, *(["--no-deps"] if headers_only else []), spec], os.environ, _TIMEOUT_S
    )
    library, output = find_library(folder), without_credentials(finished.output)
    if finished.status != 0 and _NO_SUCH_BUILD.search(output):
        raise BuildError(f"conda-forge has no {PACKAGE} {version} for this platform.", Verdict.UNAVAILABLE)
    if finished.status != 0 or not (library and find_headers(folder)):
        cause = ending(" ".join(output.split()), 300) or "it has no library or headers"
        raise BuildError(f"Installing {PACKAGE} {version} failed: {cause}", output=output)
    found = version_of(folder, library) or version
    return Contents(PACKAGE, found, commit=None, python="", numpy="", providers=(), library=str(library))
