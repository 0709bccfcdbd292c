"""Imports onnxruntime in an environment, to check that it works and to learn what is installed."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name

from ortdiff.builds.compatibility import ORT_PACKAGES
from ortdiff.builds.recipe import BuildError
from ortdiff.results.verdict import Verdict
from ortdiff.system.processes.launch import worker_command, worker_variables
from ortdiff.system.processes.supervisor import Supervisor, describe_exit

TIMEOUT_S = 180  # enough for the first import of a GPU build from a network disk
FREE_THREADED = (
    "It is a free-threaded Python, which keeps its objects outside malloc, where a leak of them would go "
    "unseen; measure on the ordinary build."
)
_MARKER = "ortdiff-describe "
_EXECSTACK_TUNABLE = "glibc.rtld.execstack=2"


class Contents(msgspec.Struct, frozen=True):
    package: str
    version: str
    commit: str | None
    python: str
    numpy: str
    providers: tuple[str, ...]
    library: str = ""  # the path of ORT's extension module
    needs_executable_stack: bool = False


def check_import(supervisor: Supervisor, python: Path, *, write_bytecode: bool = False) -> Contents:
    env = worker_variables(python)
    if write_bytecode:
        # Cache the bytecode of the imported modules, so that later children start faster and use less memory.
        env.pop("PYTHONDONTWRITEBYTECODE", None)
    finished = supervisor.run(worker_command(python, "describe"), env, TIMEOUT_S)
    refused_stack = "cannot enable executable stack" in finished.output
    if refused_stack:  # ortdiff patches its own environments, so this is one of the user's
        finished = supervisor.run(worker_command(python, "describe"), env | executable_stack(env), TIMEOUT_S)
    lines = finished.output.strip().splitlines()
    for line in lines:
        if line.startswith(_MARKER) and finished.status == 0:
            contents = msgspec.json.decode(line.removeprefix(_MARKER), type=Contents)
            return msgspec.structs.replace(contents, needs_executable_stack=refused_stack)
    if "PYTHONMALLOC: unknown allocator" in finished.output:
        raise BuildError(FREE_THREADED, Verdict.UNAVAILABLE)
    cause = lines[-1] if lines and finished.status == 1 else f"it {describe_exit(finished.status)}"
    raise BuildError(f"The trial import of onnxruntime failed: {cause}", output=finished.output)


def executable_stack(variables: Mapping[str, str]) -> dict[str, str]:
    return {"GLIBC_TUNABLES": ":".join(filter(None, [variables.get("GLIBC_TUNABLES"), _EXECSTACK_TUNABLE]))}


def packages_of(python: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those from an index and the others, as "name==version", less ORT and ortdiff's links to folders."""
    found: dict[bool, set[str]] = {False: set(), True: set()}
    for lib in ("lib/*", "Lib"):
        for folder in python.parent.parent.glob(f"{lib}/*-packages/*.dist-info"):
            name, _, version = folder.stem.rpartition("-")
            if (name := canonicalize_name(name)) not in ORT_PACKAGES and "ortdiff-project-" not in name:
                found[(folder / "direct_url.json").exists()].add(f"{name}=={version}")
    return tuple(sorted(found[False])), tuple(sorted(found[True]))
