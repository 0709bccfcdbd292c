"""The trial import, which proves that an environment works and says what is really in it."""

import os
from pathlib import Path

import msgspec

from ortdiff.builds.recipe import BuildError
from ortdiff.system.processes.launch import worker_command, worker_variables
from ortdiff.system.processes.supervisor import Supervisor, describe_exit

TIMEOUT_S = 180  # a cold import of a GPU build from a network disk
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
    if write_bytecode:  # compiles just what is used; without it each child starts slower and larger
        env.pop("PYTHONDONTWRITEBYTECODE", None)
    finished = supervisor.run(worker_command(python, "describe"), env, TIMEOUT_S)
    refused_stack = "cannot enable executable stack" in finished.output
    if refused_stack:  # only in an environment that is not ours to patch
        finished = supervisor.run(worker_command(python, "describe"), env | executable_stack(), TIMEOUT_S)
    lines = finished.output.strip().splitlines()
    for line in lines:
        if line.startswith(_MARKER) and finished.status == 0:
            contents = msgspec.json.decode(line.removeprefix(_MARKER), type=Contents)
            return msgspec.structs.replace(contents, needs_executable_stack=refused_stack)
    cause = lines[-1] if lines and finished.status == 1 else f"it {describe_exit(finished.status)}"
    raise BuildError(f"The trial import of onnxruntime failed: {cause}", output=finished.output)


def executable_stack() -> dict[str, str]:
    return {"GLIBC_TUNABLES": ":".join(filter(None, [os.environ.get("GLIBC_TUNABLES"), _EXECSTACK_TUNABLE]))}
