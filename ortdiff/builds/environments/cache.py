"""Provides the environment for a recipe: from the cache if it is intact, or else by building it."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec
from packaging.version import Version

from ortdiff.builds.bindings import maven, npm
from ortdiff.builds.compatibility import binding_of
from ortdiff.builds.environments import conda
from ortdiff.builds.environments.import_check import Contents, check_import, executable_stack
from ortdiff.builds.environments.install import Installation, python_in
from ortdiff.builds.environments.interpreters import Interpreters
from ortdiff.builds.environments.local_code import LocalCode
from ortdiff.builds.environments.native import Native, find_headers, find_library, library_in
from ortdiff.builds.environments.store import CacheEntry, Manifest
from ortdiff.builds.environments.uv import Uv
from ortdiff.builds.environments.virtualenv import Virtualenv
from ortdiff.builds.index.catalog import Catalog, as_file_name
from ortdiff.builds.index.selection import nightly_index_of, select_wheel
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.results.build import Binding, Origin
from ortdiff.results.redaction import without_credentials
from ortdiff.results.verdict import Verdict
from ortdiff.storage import file_sha256, short_hash
from ortdiff.system.processes.launch import worker_variables
from ortdiff.system.processes.supervisor import Supervisor

# Fills a cache entry. Its argument says whether to download everything again.
Install = Callable[[bool], Contents]


@dataclass(frozen=True)
class Environment:
    python: Path
    contents: Contents
    sha256: str | None = None
    native: Native = field(default_factory=Native)
    inherited: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)  # by its processes

    def variables(self, library_folders: Sequence[Path] = ()) -> dict[str, str]:
        tunables = executable_stack(self.inherited) if self.contents.needs_executable_stack else {}
        return worker_variables(self.python, library_folders, self.inherited) | tunables

    def installed(self, package: str) -> str | None:
        """Returns the name and version, such as "onnxruntime-ep-webgpu 0.4.0", or None if not installed."""
        name = f"site-packages/{package.replace('-', '_')}-*.dist-info"
        found = (path for lib in ("lib/*", "Lib") for path in self.python.parent.parent.glob(f"{lib}/{name}"))
        return next((f"{package} {path.stem.rpartition('-')[2]}" for path in found), None)


class Environments:
    def __init__(
        self, supervisor: Supervisor, catalog: Catalog, say: Callable[[str], None], may_download_python: bool
    ) -> None:
        self.supervisor = supervisor
        self.catalog = catalog
        self.say = say
        self._uv = Uv(supervisor, catalog.config)
        self._virtualenv = Virtualenv(supervisor)
        self.interpreters = Interpreters(self._virtualenv, self._uv, may_download_python)
        self._local_code = LocalCode(self._uv, say)
        self._wheels: dict[Recipe, Wheel] = {}
        self._checked: set[CacheEntry] = set()
        self._failed: dict[CacheEntry, BuildError] = {}

    @contextlib.contextmanager
    def provide(self, recipe: Recipe) -> Iterator[Environment]:
        """The environment is safe from pruning inside the block. Raises BuildError."""
        with contextlib.ExitStack() as in_use:
            environment = self._environment(recipe, in_use)
            if recipe.headers and not environment.native.headers:
                other = self._from_conda(recipe.version, in_use, headers_only=True)
                native = Native(environment.native.library, other.native.headers, other.contents.version)
                environment = replace(environment, native=native)
            yield environment

    def _environment(self, recipe: Recipe, in_use: contextlib.ExitStack) -> Environment:
        if recipe.binding:
            return self._from_registry(recipe, in_use)
        if recipe.source is Origin.CONDA:
            return self._from_conda(recipe.version, in_use, headers_only=False)
        if recipe.source is Origin.FOLDER:
            return _native_environment(Path(recipe.path or ""), recipe.package, recipe.version)
        if recipe.source is Origin.ENVIRONMENT:
            python, sha256 = Path(recipe.path or ""), recipe.sha256
            contents = check_import(self.supervisor, python)
        else:
            wheel, interpreter, entry = self._locate(recipe)
            job = Installation(
                self._virtualenv,
                self._uv,
                self._with_wheels(recipe, interpreter),
                wheel,
                interpreter,
                entry.folder,
                self._fetcher(recipe, wheel),
            )
            extras = tuple(without_credentials(extra.requirement) for extra in recipe.extras)
            contents = self._build_and_lease(entry, recipe, extras, partial(self._install, job), in_use)
            python, sha256 = python_in(entry.folder), wheel.sha256
        return Environment(python, contents, sha256, Native(library_in(Path(contents.library).parent)))

    def _fetcher(self, recipe: Recipe, wheel: Wheel) -> Callable[[Path], object] | None:
        """None for a wheel that uv downloads by itself."""
        if recipe.path:
            return partial(shutil.copyfile, recipe.path)
        if feed := nightly_index_of(recipe, self.catalog):
            from ortdiff.builds.index.wheel_files import download  # slow to import

            return lambda path: download(wheel, path, self.catalog.config, feed, self.supervisor.check)
        return None

    def _from_conda(self, version: str, in_use: contextlib.ExitStack, headers_only: bool) -> Environment:
        release = Version(version).base_version
        recipe = Recipe(source=Origin.CONDA, package=conda.PACKAGE, version=release)
        entry = CacheEntry.named(f"{conda.PACKAGE}-{release}-{'headers' if headers_only else 'conda'}")

        def install(download_again: bool) -> Contents:
            return conda.install_conda(self.supervisor, release, entry.folder, headers_only)

        contents = self._build_and_lease(
            entry, recipe, (("headers only",) if headers_only else ()), install, in_use
        )
        return _native_environment(entry.folder, recipe.package, contents.version)

    def _from_registry(self, recipe: Recipe, in_use: contextlib.ExitStack) -> Environment:
        if binding_of(recipe.package) is not recipe.binding:
            raise BuildError(
                f"ORT for {recipe.binding} has no build with this provider.", Verdict.UNAVAILABLE
            )
        extras = ("cuda",) if recipe.with_cuda else ()
        entry = CacheEntry.named("-".join([as_file_name(recipe.package), recipe.version, *extras]))
        client = npm if recipe.binding is Binding.NODE else maven

        def install(download_again: bool) -> Contents:
            contents: Contents = client.install(self.supervisor, recipe, entry.folder)
            return contents

        contents = self._build_and_lease(entry, recipe, extras, install, in_use)
        library = Path(contents.library)
        return Environment(python_in(entry.folder), contents, file_sha256(library), Native(library))

    def _build_and_lease(
        self,
        entry: CacheEntry,
        recipe: Recipe,
        extras: tuple[str, ...],
        install: Install,
        in_use: contextlib.ExitStack,
    ) -> Contents:
        """Builds the entry unless it is intact, and protects it from pruning until `in_use` closes."""
        with entry.locked(self.supervisor.check):
            manifest = entry.manifest()
            if manifest is None or not (entry in self._checked or entry.is_intact(manifest)):
                contents = self._build_once(entry, recipe, install, damaged=manifest is not None)
                manifest = Manifest(
                    recipe.source, recipe.package, recipe.version, extras, contents, entry.stamp_files()
                )
                entry.write_manifest(manifest)
            self._checked.add(entry)
            in_use.enter_context(entry.leased())
            entry.touch()
        return manifest.contents

    def version_beside(self, requirement: str, package: str, python: str) -> str | None:
        """The release of `package` that uv would install with the requirement. Raises BuildError."""
        with tempfile.TemporaryDirectory(prefix="ortdiff-") as folder:
            where = ("--python", str(self.interpreters.provide(python)), "--target", folder)
            output = self._uv.install("--dry-run", *where, requirement, package).output
        found = re.search(rf"^ \+ {re.escape(package)}==(\S+)", output, re.MULTILINE)
        return found and found[1]

    def announce_downloads(self, recipes: Iterable[Recipe]) -> None:
        missing = {}
        for recipe in (each for each in recipes if each.python):
            with contextlib.suppress(BuildError, OSError):  # each cell that needs the build reports it
                wheel, _, entry = self._locate(recipe)
                if entry.last_used() is None and entry not in self._failed:
                    missing[recipe] = wheel
        if missing:
            from ortdiff.builds.index.downloads import describe_download

            if size := describe_download(missing, self.catalog):
                self.say(size)

    def _locate(self, recipe: Recipe) -> tuple[Wheel, Path, CacheEntry]:
        wheel = self._wheels[recipe] = self._wheels.get(recipe) or select_wheel(recipe, self.catalog)
        interpreter = self.interpreters.provide(recipe.python or "")
        extras = self._with_wheels(recipe, interpreter).extras
        identity = msgspec.json.encode([wheel.sha256, str(interpreter), extras, *recipe.libraries])
        name = f"{recipe.package}-{recipe.version}-py{recipe.python}-{short_hash(identity)}"
        return wheel, interpreter, CacheEntry.named(name)

    def _with_wheels(self, recipe: Recipe, interpreter: Path) -> Recipe:
        """With a wheel in the place of each of the user's folders."""
        extras = tuple(self._local_code.installable(extra, interpreter) for extra in recipe.extras)
        return msgspec.structs.replace(recipe, extras=extras)

    def _build_once(self, entry: CacheEntry, recipe: Recipe, install: Install, damaged: bool) -> Contents:
        """A build that failed is not tried again for each cell that needs it."""
        if entry in self._failed:
            raise self._failed[entry]
        what = f"{recipe.row.package} {recipe.name}"
        self.say(f"rebuilding the damaged environment of {what}" if damaged else f"installing {what}")
        entry.discard()
        try:
            return install(damaged)
        except BaseException as error:
            entry.discard()
            if isinstance(error, BuildError):
                self._failed[entry] = error
            raise

    def _install(self, job: Installation, download_again: bool) -> Contents:
        job.run(download_again=download_again)
        try:
            return check_import(self.supervisor, python_in(job.folder), write_bytecode=True)
        except BuildError:
            if download_again:
                raise
            # The cause may be a damaged file in uv's cache.
            return self._install(job, download_again=True)


def _native_environment(root: Path, package: str, version: str) -> Environment:
    """Describes a conda prefix or an unpacked release, which has libonnxruntime but no Python package."""
    library = find_library(root)
    if library is None:
        raise BuildError(f"There is no libonnxruntime in {root.name} any more.")
    stamp = root / "GIT_COMMIT_ID"
    commit = stamp.read_text(errors="replace").strip()[:10] if stamp.is_file() else None
    contents = Contents(package, version, commit, python="", numpy="", providers=(), library=str(library))
    return Environment(python_in(root), contents, file_sha256(library), Native(library, find_headers(root)))
