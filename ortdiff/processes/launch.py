"""The command and the environment variables of every process that loads ONNX Runtime."""

import os
from pathlib import Path

_BOOT = str(Path(__file__).parent.parent / "worker" / "boot.py")

FORCED_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",  # ORT 1.29+ uploads by default
    "PYTHONMALLOC": "malloc",  # or small Python objects are invisible to the heap signal
}
_OF_THE_PARENT_PYTHON = {
    "PYTHONEXECUTABLE",
    "PYTHONHOME",
    "PYTHONINSPECT",
    "PYTHONPATH",
    "PYTHONPLATLIBDIR",
    "PYTHONSTARTUP",
    "PYTHONUSERBASE",
    "VIRTUAL_ENV",
    "__PYVENV_LAUNCHER__",
}


def worker_command(python: Path, *arguments: str) -> list[str]:
    return [str(python), _BOOT, *arguments]


def worker_variables(python: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_THE_PARENT_PYTHON}
    path = os.pathsep.join([str(python.parent), os.environ.get("PATH", os.defpath)])
    return inherited | FORCED_VARIABLES | {"PATH": path}
