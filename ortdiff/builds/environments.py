"""Provides the environment for a recipe: from the cache if it is whole there, or else by building it."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ortdiff.builds.catalog import Catalog
from ortdiff.builds.install import Installation, python_in
from ortdiff.builds.interpreters import Interpreters
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.builds.store import Manifest, Slot
from ortdiff.builds.trial import Contents, executable_stack, trial_import
from ortdiff.builds.uv import Uv
from ortdiff.builds.wheels import Wheel
from ortdiff.errors import OrtdiffError
from ortdiff.processes.launch import worker_variables
from ortdiff.processes.supervisor import Supervisor
from ortdiff.results.model import Source
from ortdiff.results.privacy import without_credentials
from ortdiff.results.trace import Verdict
from ortdiff.storage import short_hash


@dataclass(frozen=True)
class Environment:
    python: Path
    contents: Contents
    sha256: str | None = None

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
        self.interpreters = Interpreters(self._uv, may_download_python)
        self._wheels: dict[Recipe, Wheel] = {}
        self._checked: set[Slot] = set()
        self._failed: dict[Slot, BuildError] = {}

    @contextlib.contextmanager
    def provide(self, recipe: Recipe) -> Iterator[Environment]:
        """The environment is safe from pruning inside the block. Raises BuildError."""
        if recipe.source is Source.ENVIRONMENT:
            python = Path(recipe.path or "")
            yield Environment(python, trial_import(self.supervisor, python), recipe.sha256)
            return
        wheel, interpreter, slot = self._locate(recipe)
        with contextlib.ExitStack() as in_use:
            with slot.locked(self.supervisor.check):
                manifest = slot.manifest()
                if manifest is None or not (slot in self._checked or slot.is_whole(manifest)):
                    own_index = self._own_index(recipe)
                    job = Installation(self._uv, recipe, wheel, interpreter, slot.folder, own_index)
                    manifest = self._build_once(slot, job, damaged=manifest is not None)
                self._checked.add(slot)
                in_use.enter_context(slot.leased())
                slot.touch()
            yield Environment(python_in(slot.folder), manifest.contents, wheel.sha256)

    def announce_downloads(self, recipes: Iterable[Recipe]) -> None:
        missing = {}
        for recipe in recipes:
            with contextlib.suppress(BuildError, OSError):  # each cell that needs the build reports it
                wheel, _, slot = self._locate(recipe)
                if slot.last_used() is None and slot not in self._failed:
                    missing[recipe] = wheel
        if missing:
            from ortdiff.builds.downloads import describe_download  # urllib is slow to import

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
        nightly = recipe.source is Source.NIGHTLY
        try:
            releases = self.catalog.releases(recipe.package, nightly=nightly, max_age_s=math.inf)
        except OrtdiffError as error:
            raise BuildError(f"Cannot look for {recipe.package}: {error}.") from error
        if recipe.version not in releases:
            raise BuildError(f"The index has no {recipe.package} {recipe.version}.", Verdict.UNAVAILABLE)
        wheel = min(_fitting(releases[recipe.version], recipe), key=lambda wheel: wheel.yanked)
        if wheel.sha256 is None or wheel.url.startswith("file:"):
            from ortdiff.builds.unhashed import with_content_hash  # urllib is slow to import

            return with_content_hash(wheel, self.catalog.config, self._own_index(recipe))
        return wheel

    def _own_index(self, recipe: Recipe) -> str | None:
        return self.catalog.nightly_index if recipe.source is Source.NIGHTLY else None

    def _build_once(self, slot: Slot, job: Installation, damaged: bool) -> Manifest:
        """A build that failed is not tried again for each cell that needs it."""
        if slot in self._failed:
            raise self._failed[slot]
        what = f"{job.recipe.package} {job.recipe.label or job.recipe.version}"
        self._say(f"rebuilding the damaged environment of {what}" if damaged else f"installing {what}")
        slot.discard()
        try:
            return self._build(slot, job, distrust_cache=damaged)
        except BaseException as error:
            slot.discard()
            if isinstance(error, BuildError):
                self._failed[slot] = error
            raise

    def _build(self, slot: Slot, job: Installation, distrust_cache: bool) -> Manifest:
        job.run(distrust_cache=distrust_cache)
        try:
            contents = trial_import(self.supervisor, python_in(slot.folder), write_bytecode=True)
        except BuildError:
            if distrust_cache:
                raise
            return self._build(slot, job, distrust_cache=True)
        recipe = job.recipe
        extras = tuple(without_credentials(extra.requirement) for extra in recipe.extras)
        manifest = Manifest(
            recipe.source, recipe.package, recipe.version, extras, contents, slot.stamp_files()
        )
        slot.seal(manifest)
        return manifest


def _fitting(wheels: list[Wheel], recipe: Recipe) -> list[Wheel]:
    fitting = [wheel for wheel in wheels if recipe.python and wheel.fits(recipe.python)]
    if not fitting:
        reason = f"{recipe.package} {recipe.version} has no wheel for this platform."
        raise BuildError(reason, Verdict.UNAVAILABLE)
    return fitting
