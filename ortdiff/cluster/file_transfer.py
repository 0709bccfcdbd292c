"""The files that travel with a cell, named by their content."""

import functools
import os
import shutil
from pathlib import Path, PurePosixPath

import msgspec
from msgspec.structs import replace

from ortdiff.builds.index.listing import local_path
from ortdiff.errors import InputError
from ortdiff.results.build import Origin
from ortdiff.storage import cache_dir, file_sha256, held, short_hash
from ortdiff.targets.cells import CellSpec
from ortdiff.targets.inputs import files_of
from ortdiff.text_files import readable_json

_WHEELS = ".wheels"


class Manifest(msgspec.Struct, frozen=True):
    """Each is by a file's place in the folder that the worker lays out."""

    hashes: dict[str, str]
    origins: dict[str, str]  # where the client has it
    programs: tuple[str, ...]


class Packer:
    """On the client."""

    def __init__(self) -> None:
        self._sha256 = functools.cache(file_sha256)
        self._of_target: dict[str, dict[Path, Path]] = {}

    def pack(self, spec: CellSpec) -> Manifest:
        recipe, target = spec.recipe, spec.target
        if recipe.source in (Origin.ENVIRONMENT, Origin.FOLDER):
            raise InputError(
                f"--scheduler: {recipe.path} cannot travel to a worker; give a release or a wheel"
            )
        if target.command and target.command.project:
            raise InputError(f"--scheduler: the project {target.command.project} cannot travel to a worker")
        if target.name not in self._of_target:
            self._of_target[target.name] = files_of(target)
        wheels = [local_path(extra.requirement) for extra in recipe.extras if extra.content_hash]
        if folder := next((path for path in wheels if path.is_dir()), None):
            raise InputError(f"--scheduler: the project {folder} cannot travel to a worker; give its wheel")
        wheels += [Path(recipe.path)] if recipe.path else []
        files = self._of_target[target.name] | {Path(_WHEELS, path.name): path for path in wheels}
        origins = {place.as_posix(): str(path) for place, path in files.items()}
        hashes = {place: self._sha256(Path(path)) for place, path in origins.items()}
        return Manifest(
            hashes, origins, tuple(place for place, path in origins.items() if os.access(path, os.X_OK))
        )


def _blob(sha256: str) -> Path:
    return cache_dir("transfers/files") / sha256


def lacking(hashes: list[str]) -> list[str]:
    return [sha256 for sha256 in hashes if not _blob(sha256).exists()]


def receive(sha256: str, upload: str, chunk: bytes) -> None:
    """An empty chunk ends the file, which is then checked."""
    partial = _blob(f"{sha256}.{upload}")
    with partial.open("ab") as file:
        file.write(chunk)
    if not chunk:
        if file_sha256(partial) != sha256:
            partial.unlink()
            raise OSError("a file changed while it was being sent")
        partial.replace(_blob(sha256))


def unpack(spec: CellSpec, manifest: Manifest) -> tuple[CellSpec, dict[str, str]]:
    """On a worker: the cell with its paths here, and the client's path for each of those."""
    name = short_hash(readable_json([manifest.hashes, manifest.programs]))
    folder = cache_dir(f"transfers/{name}")
    here = {origin: folder / PurePosixPath(place) for place, origin in manifest.origins.items()}
    with held(f"parcel-{name}.lock", lambda: None):
        for place, sha256 in manifest.hashes.items():
            path = folder / PurePosixPath(place)
            if not path.exists():  # a copy, since the target may write to it
                path.parent.mkdir(parents=True, exist_ok=True)
                partial = Path(shutil.copyfile(_blob(sha256), folder / ".partial"))
                partial.chmod(0o755 if place in manifest.programs else 0o644)
                partial.replace(path)
    target, recipe = spec.target, spec.recipe
    target = replace(
        target,
        path=str(here.get(target.path, folder)),
        folder=str(folder),
        stdin=target.stdin and str(here[target.stdin]),
        files={str(here[path]): sha256 for path, sha256 in target.files.items()},
    )
    if target.command and target.command.source:
        target = replace(target, command=replace(target.command, source=str(here[target.command.source])))
    extras = tuple(
        replace(extra, requirement=(folder / _WHEELS / local_path(extra.requirement).name).as_uri())
        if extra.content_hash
        else extra
        for extra in recipe.extras
    )
    recipe = replace(recipe, path=recipe.path and str(here[recipe.path]), extras=extras)
    return replace(spec, target=target, recipe=recipe), {str(path): origin for origin, path in here.items()}
