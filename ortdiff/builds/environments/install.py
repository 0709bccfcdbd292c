"""Fills one folder with a virtual environment that holds one wheel of ONNX Runtime."""

import contextlib
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ortdiff.builds.compatibility import FIRST_WITH_NUMPY_2, NUMPY_BY_PYTHON, ORT_PACKAGES
from ortdiff.builds.environments.conflicts import find_conflicts, pins_among, requirements_in
from ortdiff.builds.environments.uv import Uv, cause_of_failure
from ortdiff.builds.environments.virtualenv import Virtualenv, can_create
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.builds.requirements import Extra
from ortdiff.results.verdict import Verdict
from ortdiff.system.processes.supervisor import Finished

_NO_SOLUTION = "No solution found"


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
    # Writes the wheel to a path, if uv is not to download it. uv then never learns of the nightly feed,
    # and takes no dependency from it.
    fetch_wheel: Callable[[Path], object] | None = None

    def run(self, *, download_again: bool) -> None:
        """Raises BuildError if the installation fails.

        `download_again` bypasses uv's cache. Environments are hard links into that cache, so a file that
        was damaged in an environment is damaged there too.
        """
        from ortdiff.builds.environments.execstack import clear_executable_stacks  # slow to import

        shutil.rmtree(self.folder, ignore_errors=True)
        self._raise_if_failed(self._create_empty_environment())
        common = ["--python", str(python_in(self.folder)), *(["--no-cache"] if download_again else [])]
        with contextlib.ExitStack() as cleanup:
            ort = f"{self.recipe.package} @ {self._wheel_url(cleanup)}"
            finished = self._install_all(common, ort, self._numpy_pin())
            if finished.status != 0 and _NO_SOLUTION in finished.output:
                # The build, an extra package or this platform needs another numpy.
                finished = self._install_all(common, ort, None)
            if finished.status != 0 and _NO_SOLUTION in finished.output and self.recipe.extras:
                self._raise_if_blocked(common, ort, finished)
            self._raise_if_failed(finished)
            if self.recipe.extras:
                # Install ORT once more, in case an extra package overwrote the onnxruntime folder.
                again = [*common, "--no-deps", "--reinstall", ort]
                self._raise_if_failed(self.uv.install(*again))
        for package_folder in self.folder.glob("lib/*/site-packages/onnxruntime"):
            clear_executable_stacks(package_folder)

    def _create_empty_environment(self) -> Finished:
        assert self.recipe.python
        if can_create(self.recipe.python, self.folder):
            return self.virtualenv.create(self.interpreter, self.folder)
        return self.uv.run("venv", "--no-project", "--python", str(self.interpreter), str(self.folder))

    def _wheel_url(self, cleanup: contextlib.ExitStack) -> str:
        url = self.wheel.url
        if self.fetch_wheel:
            # uv tells local wheels apart by path and time, not by content, so put the hash in the path.
            copy = self.folder / f"wheel-{self.wheel.sha256}" / self.wheel.filename
            copy.parent.mkdir()
            cleanup.callback(shutil.rmtree, copy.parent, ignore_errors=True)
            self.fetch_wheel(copy)
            url = copy.as_uri()
        return f"{url}#sha256={self.wheel.sha256}"

    def _numpy_pin(self) -> str | None:
        chosen_by_user = any(extra.is_numpy for extra in self.recipe.extras)
        return None if chosen_by_user else NUMPY_BY_PYTHON.get(self.recipe.python or "")

    def _own_constraints(self) -> list[str]:
        return ["numpy<2"] if Version(self.recipe.version) < FIRST_WITH_NUMPY_2 else []

    def _install_all(self, common: list[str], ort: str, numpy_pin: str | None) -> Finished:
        own = [ort, f"numpy=={numpy_pin}" if numpy_pin else "numpy", *self.recipe.libraries]
        lists = {
            "--requirements": own + self._lines(constraints=False),
            "--constraints": self._lines(constraints=True) + self._own_constraints(),
            # Whichever ORT an extra package asks for, it gets the one under test.
            "--overrides": [ort, *self._overrides()],
            "--excludes": sorted(ORT_PACKAGES - {self.recipe.package, *self.recipe.libraries}),
        }
        # The pinned numpy has no wheel for Windows on Arm, where uv would try to compile it.
        return self._install([*common, *(["--only-binary", "numpy"] if numpy_pin else [])], lists)

    def _lines(self, constraints: bool) -> list[str]:
        return [
            _line(each)
            for each in self.recipe.extras
            if each.is_constraint == constraints and not each.is_override
        ]

    def _overrides(self) -> list[str]:
        varied = self.recipe.varied and self.recipe.varied.extra
        return [_line(extra) for extra in self.recipe.extras if extra.is_override or extra == varied]

    def _install(self, common: list[str], lists: dict[str, list[str]]) -> Finished:
        arguments = list(common)
        with contextlib.ExitStack() as cleanup:
            for option, lines in lists.items():
                if lines:
                    path = self.folder / f"{option.lstrip('-')}.txt"
                    path.write_text("\n".join(lines), encoding="utf-8")
                    cleanup.callback(path.unlink, missing_ok=True)  # a requirement's URL may hold a token
                    arguments += [option, path.as_uri()]  # uv splits a plain path at its spaces
            return self.uv.install(
                *arguments, indexes=(i for each in self.recipe.extras for i in each.indexes)
            )

    def _raise_if_blocked(self, common: list[str], ort: str, failed: Finished) -> None:
        """If the build and the user's packages can each be installed, but not together."""
        trial, metadata = [*common, "--dry-run"], self.folder / "metadata"
        theirs = {
            "--requirements": ["numpy", *self._lines(constraints=False)],
            "--constraints": self._lines(constraints=True),
            "--overrides": self._overrides(),
            "--excludes": sorted(ORT_PACKAGES),
        }
        if self._install(trial, theirs).status != 0:
            return
        self._install([*common, "--no-deps", "--target", str(metadata)], {"--requirements": [ort]})
        needs = [*requirements_in(metadata), *self._own_constraints()]
        if conflicts := find_conflicts(needs, pins_among(self.recipe.extras), self.recipe.python or ""):
            reason = f"It needs {'; and '.join(map(str, conflicts))}."
        elif self._install(trial, {"--requirements": [ort, *self.recipe.libraries]}).status == 0:
            reason = f"It cannot be installed beside your packages: {cause_of_failure(failed)}"
        else:
            return
        raise BuildError(reason, Verdict.UNAVAILABLE, failed.output, conflicts)

    def _raise_if_failed(self, finished: Finished) -> None:
        if finished.status != 0:
            what = f"{self.recipe.row.package} {self.recipe.row.version}"
            raise BuildError(
                f"Installing {what} failed: {cause_of_failure(finished)}", output=finished.output
            )


def _line(extra: Extra) -> str:
    named = f"{extra.name}{extra.features} @ " if extra.features and extra.name else ""
    return named + extra.requirement + (f" ; {extra.marker}" if extra.marker else "")
