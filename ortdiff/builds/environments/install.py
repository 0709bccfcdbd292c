"""Fills one folder with a virtual environment that holds one wheel of ONNX Runtime."""

import contextlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ortdiff.builds.compatibility import FIRST_WITH_NUMPY_2, NUMPY_BY_PYTHON, ORT_PACKAGES
from ortdiff.builds.environments.uv import Uv
from ortdiff.builds.environments.virtualenv import Virtualenv, can_create
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.system.processes.supervisor import Finished, describe_exit

_NETWORK_FAULT = re.compile(r"error sending request|Request failed after|HTTP status (server|client) error")

_NO_ROOM = re.compile(r"No space left|quota exceeded|File too large|not enough space")


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


@dataclass(frozen=True)
class Installation:
    virtualenv: Virtualenv
    uv: Uv
    recipe: Recipe
    wheel: Wheel
    interpreter: Path
    folder: Path
    wheel_index: str | None = None  # where the wheel is from, if that is not one of pip's indexes

    def run(self, *, download_again: bool) -> None:
        """Raises BuildError if the installation fails.

        `download_again` bypasses uv's cache. Environments are hard links into that cache, so a file that
        was damaged in an environment is damaged there too.
        """
        from ortdiff.builds.environments.execstack import clear_executable_stacks  # slow to import

        shutil.rmtree(self.folder, ignore_errors=True)
        self._raise_if_failed(self._create_empty_environment())
        common = ["--python", str(python_in(self.folder)), *(["--no-cache"] if download_again else [])]
        if self.wheel_index and not download_again:  # a nightly can be rebuilt under the same name
            common += ["--refresh-package", self.recipe.package]
        with contextlib.ExitStack() as cleanup:
            ort = f"{self.recipe.package} @ {self._wheel_url(cleanup)}"
            finished = self._install_all(common, ort, self._numpy_pin())
            if finished.status != 0 and "No solution found" in finished.output:
                finished = self._install_all(common, ort, None)  # the build or an extra needs another numpy
            self._raise_if_failed(finished)
            if self.recipe.extras:
                # Install ORT once more, in case an extra package overwrote the onnxruntime folder.
                again = [*common, "--no-deps", "--reinstall", ort]
                self._raise_if_failed(self.uv.install(*again, also_index=self.wheel_index))
        for package_folder in self.folder.glob("lib/*/site-packages/onnxruntime"):
            clear_executable_stacks(package_folder)

    def _create_empty_environment(self) -> Finished:
        assert self.recipe.python
        if can_create(self.recipe.python, self.folder):
            return self.virtualenv.create(self.interpreter, self.folder)
        return self.uv.run("venv", "--no-project", "--python", str(self.interpreter), str(self.folder))

    def _wheel_url(self, cleanup: contextlib.ExitStack) -> str:
        url = self.wheel.url
        if self.recipe.path:
            # uv tells local wheels apart by path and time, not by content, so put the hash in the path.
            copy = self.folder / f"wheel-{self.wheel.sha256}" / self.wheel.filename
            copy.parent.mkdir()
            cleanup.callback(shutil.rmtree, copy.parent, ignore_errors=True)
            url = Path(shutil.copyfile(self.recipe.path, copy)).as_uri()
        return f"{url}#sha256={self.wheel.sha256}"

    def _numpy_pin(self) -> str | None:
        chosen_by_user = any(extra.is_numpy for extra in self.recipe.extras)
        return None if chosen_by_user else NUMPY_BY_PYTHON.get(self.recipe.python or "")

    def _install_all(self, common: list[str], ort: str, numpy_pin: str | None) -> Finished:
        extras = self.recipe.extras
        constraints = [extra.requirement for extra in extras if extra.is_constraint]
        if Version(self.recipe.version) < FIRST_WITH_NUMPY_2:
            constraints.append("numpy<2")
        lists = {
            "--requirements": [ort, f"numpy=={numpy_pin}" if numpy_pin else "numpy", *self.recipe.libraries]
            + [extra.requirement for extra in extras if not extra.is_constraint],
            "--constraints": constraints,
            # Whichever ORT an extra package asks for, it gets the one under test.
            "--overrides": [ort],
            "--excludes": sorted(ORT_PACKAGES - {self.recipe.package}),
        }
        arguments = list(common)
        with contextlib.ExitStack() as cleanup:
            for option, lines in lists.items():
                if lines:
                    path = self.folder / f"{option.lstrip('-')}.txt"
                    path.write_text("\n".join(lines), encoding="utf-8")
                    cleanup.callback(path.unlink, missing_ok=True)  # a requirement's URL may hold a token
                    arguments += [option, path.as_uri()]  # uv splits a plain path at its spaces
            return self.uv.install(*arguments, also_index=self.wheel_index)

    def _raise_if_failed(self, finished: Finished) -> None:
        if finished.status == 0:
            return
        start = re.search(r"^\s*(error:|\u00d7)", finished.output, re.MULTILINE)
        cause = " ".join(finished.output[start.end() if start else 0 :].split())[:400]
        if _NETWORK_FAULT.search(finished.output):
            cause = f"the package index is unreachable ({cause})"
        if _NO_ROOM.search(finished.output) or describe_exit(finished.status).endswith("SIGXFSZ"):
            cause = "the cache has no room; run 'ortdiff envs --prune', or set ORTDIFF_CACHE to move it."
        what = f"{self.recipe.package} {self.recipe.version}"
        raise BuildError(f"Installing {what} failed: {cause}", output=finished.output)
