"""Provides the environment for a recipe: from the cache if it is whole there, or else by building it."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec
from packaging.version import Version

from ortdiff.builds.environments import conda
from ortdiff.builds.environments.import_check import Contents, check_import, executable_stack
from ortdiff.builds.environments.install import Installation, python_in
from ortdiff.builds.environments.interpreters import Interpreters
from ortdiff.builds.environments.native import Native, find_headers, find_library, library_in
from ortdiff.builds.environments.store import Manifest, Slot
from ortdiff.builds.environments.uv import Uv
from ortdiff.builds.environments.virtualenv import Virtualenv
from ortdiff.builds.index.catalog import Catalog
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.errors import OrtdiffError
from ortdiff.model.build import Origin
from ortdiff.model.verdict import Verdict
from ortdiff.privacy import without_credentials
from ortdiff.storage import file_sha256, short_hash
from ortdiff.system.processes.launch import worker_variables
from ortdiff.system.processes.supervisor import Supervisor

Install = Callable[[bool], Contents]  # told whether to distrust what was downloaded before


@dataclass(frozen=True)
class Environment:
    python: Path
    contents: Contents
    sha256: str | None = None
    native: Native = field(default_factory=Native)

    def variables(self, library_folders: Sequence[Path] = ()) -> dict[str, str]:
        tunables = executable_stack() if self.contents.needs_executable_stack else {}
        return worker_variables(self.python, library_folders) | tunables

    def installed(self, package: str) -> str | None:
        """Such as "onnxruntime-ep-webgpu 0.4.0"."""
        name = f"site-packages/{package.replace('-', '_')}-*.dist-info"
        found = (path for lib in ("lib/*", "Lib") for path in self.python.parent.parent.glob(f"{lib}/{name}"))
        return next((f"{package} {path.stem.rpartition('-')[2]}" for path in found), None)


class Environments:
    def __init__(
        self, supervisor: Supervisor, catalog: Catalog, say: Callable[[str], None], may_download_python: bool
    ) -> None:
        self.supervisor = supervisor
        self.catalog = catalog
        self._say = say
        self._uv = Uv(supervisor, catalog.config)
        self._virtualenv = Virtualenv(supervisor)
        self.interpreters = Interpreters(self._virtualenv, self._uv, may_download_python)
        self._wheels: dict[Recipe, Wheel] = {}
        self._checked: set[Slot] = set()
        self._failed: dict[Slot, BuildError] = {}

    @contextlib.contextmanager
    def provide(self, recipe: Recipe) -> Iterator[Environment]:
        """The environment is safe from pruning inside the block. Raises BuildError."""
        with contextlib.ExitStack() as in_use:
            environment = self._environment(recipe, in_use)
            if recipe.headers and not environment.native.headers:
                headers = self._from_conda(recipe.version, in_use, headers_only=True).native.headers
                environment = replace(environment, native=replace(environment.native, headers=headers))
            yield environment

    def _environment(self, recipe: Recipe, in_use: contextlib.ExitStack) -> Environment:
        if recipe.source is Origin.CONDA:
            return self._from_conda(recipe.version, in_use, headers_only=False)
        if recipe.source is Origin.FOLDER:
            return _without_python(Path(recipe.path or ""), recipe.package, recipe.version)
        if recipe.source is Origin.ENVIRONMENT:
            python, sha256 = Path(recipe.path or ""), recipe.sha256
            contents = check_import(self.supervisor, python)
        else:
            wheel, interpreter, slot = self._locate(recipe)
            job = Installation(
                self._virtualenv, self._uv, recipe, wheel, interpreter, slot.folder, self._own_index(recipe)
            )
            extras = tuple(without_credentials(extra.requirement) for extra in recipe.extras)
            contents = self._hold(slot, recipe, extras, partial(self._install, job), in_use)
            python, sha256 = python_in(slot.folder), wheel.sha256
        return Environment(python, contents, sha256, Native(library_in(Path(contents.library).parent)))

    def _from_conda(self, version: str, in_use: contextlib.ExitStack, headers_only: bool) -> Environment:
        release = Version(version).base_version
        recipe = Recipe(source=Origin.CONDA, package=conda.PACKAGE, version=release)
        slot = Slot.named(f"{conda.PACKAGE}-{release}-{'headers' if headers_only else 'conda'}")

        def install(distrust_cache: bool) -> Contents:
            return conda.install_conda(self.supervisor, release, slot.folder, headers_only)

        self._hold(slot, recipe, ("headers only",) * headers_only, install, in_use)
        return _without_python(slot.folder, recipe.package, release)

    def _hold(
        self,
        slot: Slot,
        recipe: Recipe,
        extras: tuple[str, ...],
        install: Install,
        in_use: contextlib.ExitStack,
    ) -> Contents:
        """Builds the slot unless it is whole, and leases it."""
        with slot.locked(self.supervisor.check):
            manifest = slot.manifest()
            if manifest is None or not (slot in self._checked or slot.is_whole(manifest)):
                contents = self._build_once(slot, recipe, install, damaged=manifest is not None)
                manifest = Manifest(
                    recipe.source, recipe.package, recipe.version, extras, contents, slot.stamp_files()
                )
                slot.seal(manifest)
            self._checked.add(slot)
            in_use.enter_context(slot.leased())
            slot.touch()
        return manifest.contents

    def announce_downloads(self, recipes: Iterable[Recipe]) -> None:
        missing = {}
        for recipe in (each for each in recipes if each.python):
            with contextlib.suppress(BuildError, OSError):  # each cell that needs the build reports it
                wheel, _, slot = self._locate(recipe)
                if slot.last_used() is None and slot not in self._failed:
                    missing[recipe] = wheel
        if missing:
            from ortdiff.builds.index.downloads import describe_download

            if size := describe_download(missing, self.catalog):
                self._say(size)

    def _locate(self, recipe: Recipe) -> tuple[Wheel, Path, Slot]:
        wheel = self._wheels[recipe] = self._wheels.get(recipe) or self._wheel(recipe)
        interpreter = self.interpreters.provide(recipe.python or "")
        identity = msgspec.json.encode([wheel.sha256, str(interpreter), recipe.extras, *recipe.libraries])
        name = f"{recipe.package}-{recipe.version}-py{recipe.python}-{short_hash(identity)}"
        return wheel, interpreter, Slot.named(name)

    def _wheel(self, recipe: Recipe) -> Wheel:
        if recipe.path:
            path = Path(recipe.path)
            return _fitting([Wheel(path.name, recipe.version, path.as_uri(), recipe.sha256)], recipe)[0]
        nightly = recipe.source is Origin.NIGHTLY
        try:
            releases = self.catalog.releases(recipe.package, nightly=nightly, max_age_s=math.inf)
        except OrtdiffError as error:
            raise BuildError(f"Cannot look for {recipe.package}: {error}.") from error
        if recipe.version not in releases:
            raise BuildError(f"The index has no {recipe.package} {recipe.version}.", Verdict.UNAVAILABLE)
        wheel = min(_fitting(releases[recipe.version], recipe), key=lambda wheel: wheel.yanked)
        if wheel.sha256 is None or wheel.url.startswith("file:"):
            from ortdiff.builds.index.unhashed import with_content_hash

            return with_content_hash(wheel, self.catalog.config, self._own_index(recipe))
        return wheel

    def _own_index(self, recipe: Recipe) -> str | None:
        return self.catalog.nightly_index if recipe.source is Origin.NIGHTLY else None

    def _build_once(self, slot: Slot, recipe: Recipe, install: Install, damaged: bool) -> Contents:
        """A build that failed is not tried again for each cell that needs it."""
        if slot in self._failed:
            raise self._failed[slot]
        what = f"{recipe.package} {recipe.label or recipe.version}"
        self._say(f"rebuilding the damaged environment of {what}" if damaged else f"installing {what}")
        slot.discard()
        try:
            return install(damaged)
        except BaseException as error:
            slot.discard()
            if isinstance(error, BuildError):
                self._failed[slot] = error
            raise

    def _install(self, job: Installation, distrust_cache: bool) -> Contents:
        job.run(distrust_cache=distrust_cache)
        try:
            return check_import(self.supervisor, python_in(job.folder), write_bytecode=True)
        except BuildError:
            if distrust_cache:
                raise
            return self._install(job, distrust_cache=True)


def _without_python(root: Path, package: str, version: str) -> Environment:
    library = find_library(root)
    if library is None:
        raise BuildError(f"There is no libonnxruntime in {root.name} any more.")
    stamp = root / "GIT_COMMIT_ID"
    commit = stamp.read_text(errors="replace").strip()[:10] if stamp.is_file() else None
    contents = Contents(package, version, commit, python="", numpy="", providers=(), library=str(library))
    return Environment(python_in(root), contents, file_sha256(library), Native(library, find_headers(root)))


def _fitting(wheels: list[Wheel], recipe: Recipe) -> list[Wheel]:
    fitting = [wheel for wheel in wheels if recipe.python and wheel.fits(recipe.python)]
    if not fitting:
        reason = f"{recipe.package} {recipe.version} has no wheel for this platform."
        raise BuildError(reason, Verdict.UNAVAILABLE)
    return fitting
