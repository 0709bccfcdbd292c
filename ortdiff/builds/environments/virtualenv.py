"""Runs virtualenv, to find interpreters and to create empty environments.

It always runs in a child process. That way it ends with ortdiff, together with the interpreters that it
queries, and it can neither print to the terminal nor change the logging of a program that imports ortdiff.
"""

import json
import os
import sys
from pathlib import Path

from packaging.version import Version

from ortdiff.storage import cache_dir
from ortdiff.system.processes.supervisor import Finished, Supervisor

_TIMEOUT_S = 600  # far more than is needed, even on a network disk
_FIND_PYTHON = Path(__file__).with_name("find_python.py")
# virtualenv drops old Pythons in minor releases: 21.19 refuses 3.8 and 3.9, and 3.10 is the next to go.
_OLDEST_PYTHON = Version("3.11")


def can_create(python: str, folder: Path) -> bool:
    """virtualenv refuses old Pythons, and any folder whose path could not be an entry of PATH."""
    return Version(python) >= _OLDEST_PYTHON and os.pathsep not in f"{folder}{folder.resolve()}"


class Virtualenv:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def find_python(self, python: str) -> Path | None:
        """Looks for a version such as "3.11" among uv's Pythons, in the Windows registry and on PATH."""
        finished = self._run(str(_FIND_PYTHON), python, str(cache_dir("virtualenv")))
        if finished.status != 0:
            return None
        return Path(json.loads(finished.output.splitlines()[-1])).resolve()

    def create(self, interpreter: Path, folder: Path) -> Finished:
        """Creates an environment with no packages in it, not even pip."""
        options = ["--no-seed", "--app-data", str(cache_dir("virtualenv")), "--python", str(interpreter)]
        return self._run("-m", "virtualenv", *options, str(folder))

    def _run(self, *arguments: str) -> Finished:
        # Ignore the user's settings for virtualenv: system-site-packages would change what is measured.
        env = {name: value for name, value in os.environ.items() if not name.startswith("VIRTUALENV_")}
        env["VIRTUALENV_CONFIG_FILE"] = os.devnull
        env.pop("PYTHONHOME", None)  # it would break every interpreter but one
        # -P keeps the working directory and the script's folder out of sys.path.
        return self._supervisor.run([sys.executable, "-P", *arguments], env, _TIMEOUT_S)
