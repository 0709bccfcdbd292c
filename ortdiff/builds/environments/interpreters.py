"""Finds the Python interpreters on this machine, and downloads a missing one where that is allowed."""

import os
import platform
import sys
import sysconfig
import threading
from pathlib import Path

from ortdiff.builds.environments.uv import Uv
from ortdiff.builds.environments.virtualenv import Virtualenv
from ortdiff.builds.recipe import BuildError
from ortdiff.results.verdict import Verdict


class Interpreters:
    def __init__(self, virtualenv: Virtualenv, uv: Uv, may_download: bool) -> None:
        self._virtualenv = virtualenv
        self._uv = uv
        forbidden = os.environ.get("UV_PYTHON_DOWNLOADS", "").lower() in ("never", "manual", "false", "0")
        self.may_download = may_download and not forbidden
        self._found: dict[str, Path | None] = {}
        self._lock = threading.RLock()

    def find(self, python: str) -> Path | None:
        with self._lock:
            if python not in self._found:
                self._found[python] = (
                    _running_interpreter(python)
                    or self._virtualenv.find_python(python)
                    or _pyenv_interpreter(python)
                )
            return self._found[python]

    def provide(self, python: str) -> Path:
        """Finds the interpreter, or else downloads it. Raises BuildError if neither works."""
        with self._lock:
            output = None
            if not self.find(python) and self.may_download:
                output = self._uv.run("python", "install", "--no-bin", "--no-registry", python).output
                del self._found[python]
            if found := self.find(python):
                return found
        why = "uv could not download it" if self.may_download else "downloading one is forbidden"
        reason = f"This build needs Python {python}, which is not on this machine, and {why}."
        raise BuildError(reason, Verdict.UNAVAILABLE, output)


def _running_interpreter(python: str) -> Path | None:
    """The Python that runs ortdiff, if it is the version asked for. This starts no process."""
    is_plain_cpython = sys.implementation.name == "cpython" and not sysconfig.get_config_var(
        "Py_GIL_DISABLED"
    )
    if is_plain_cpython and platform.python_version().startswith(python + "."):
        return Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    return None


def _pyenv_interpreter(python: str) -> Path | None:
    """Looks at every version that pyenv has installed; virtualenv sees only the active ones."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return max(root.glob(f"versions/{python}.*[0-9]/bin/python{python}"), default=None)
