"""Finds Python interpreters, and picks one Python for as much of a column as it can."""

import os
import platform
import sys
import sysconfig
import threading
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from ortdiff.builds.compatibility import PYTHONS
from ortdiff.builds.environments.uv import Uv
from ortdiff.builds.environments.virtualenv import Virtualenv
from ortdiff.builds.recipe import BuildError
from ortdiff.model.verdict import Verdict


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
                    _this_one(python) or self._virtualenv.find_python(python) or _under_pyenv(python)
                )
            return self._found[python]

    def provide(self, python: str) -> Path:
        with self._lock:
            output = None
            if not self.find(python) and self.may_download:
                output = self._uv.run("python", "install", "--no-bin", python).output
                del self._found[python]
            if found := self.find(python):
                return found
        cure = "uv could not download it" if self.may_download else "downloading one is forbidden"
        reason = f"This build needs Python {python}, which is not on this machine, and {cure}."
        raise BuildError(reason, Verdict.UNAVAILABLE, output)


def _this_one(python: str) -> Path | None:
    is_plain_cpython = sys.implementation.name == "cpython" and not sysconfig.get_config_var(
        "Py_GIL_DISABLED"
    )
    if is_plain_cpython and platform.python_version().startswith(python + "."):
        return Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    return None


def _under_pyenv(python: str) -> Path | None:
    """Looks at every version that pyenv has installed; virtualenv sees only the active ones."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return max(root.glob(f"versions/{python}.*[0-9]/bin/python{python}"), default=None)


def choose_pythons(
    fitting: Sequence[Collection[str]], is_installed: Callable[[str], object], may_download: bool
) -> list[str | None]:
    """One Python for each build, given those that its wheels fit; the same for as many as possible.

    A Python that is not installed is chosen only for the sake of a build that no installed one fits.
    """
    chosen: list[str | None] = [None] * len(fitting)

    def waiting(python: str) -> list[int]:
        return [i for i, options in enumerate(fitting) if chosen[i] is None and python in options]

    stranded = [
        options for options in fitting if not any(is_installed(p) for p in PYTHONS if p in options)
    ]  # fmt: skip
    downloadable = {python for options in stranded for python in options} if may_download else set()
    for allowed in (lambda python: python in downloadable or is_installed(python), lambda python: True):
        while True:
            ranked = sorted(filter(waiting, PYTHONS), key=lambda python: -len(waiting(python)))
            best = next(filter(allowed, ranked), None)
            if best is None:
                break
            for i in waiting(best):
                chosen[i] = best
    return chosen
