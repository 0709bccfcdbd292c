"""Turns a SPEC into the rows of a matrix, and a row into the recipe for one package. Installs nothing."""

import math
import os
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from ortdiff.builds.compatibility import (
    BASE_PACKAGE,
    FIRST_WITH_LIBRARY,
    GPU_PACKAGE,
)
from ortdiff.builds.cuda import for_gpus, ships_cuda, stack_for
from ortdiff.builds.environments import conda
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.environments.import_check import FREE_THREADED, check_import
from ortdiff.builds.environments.native import find_library, version_of
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.python_choice import among_allowed, choose_pythons, supported_pythons
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.builds.releases import ReleaseFinder
from ortdiff.builds.requirements import Extra
from ortdiff.builds.specs import Exact, Keyword, Term
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.results.build import Origin
from ortdiff.storage import file_sha256
from ortdiff.system.gpu.driver import compute_capabilities

_NIGHTLY = Keyword("nightly")


@dataclass(frozen=True)
class Row:
    source: Origin
    version: str
    label: str = ""
    package: str | None = None  # set when the build itself decides the package, as a wheel does
    path: Path | None = None
    sha256: str | None = None


class Resolver:
    def __init__(self, environments: Environments, packages: Sequence[str]) -> None:
        self._environments = environments
        self._catalog = environments.catalog
        self._releases = ReleaseFinder(environments.catalog, packages)

    def rows(self, terms: Sequence[Term], place: str) -> list[Row]:
        """Returns the releases in order of version, then the nightlies, then the paths in the order given."""
        paths = [self._path_row(term, place) for term in dict.fromkeys(terms) if isinstance(term, Path)]
        dated = [
            each for each in terms if isinstance(each, Exact) and self._releases.is_a_nightly(each.version)
        ]
        named = [term for term in terms if not isinstance(term, Path) and term not in (_NIGHTLY, *dated)]
        versions = {version for term in named for version in self._releases.matching(term, place)}
        releases = [Row(Origin.INDEX, str(version)) for version in sorted(versions)]
        newest = self._releases.newest_nightlies() if _NIGHTLY in terms else []
        nightlies = [
            Row(Origin.NIGHTLY, str(version))
            for version in sorted({*newest, *(each.version for each in dated)})
        ]
        return releases + nightlies + distinctly_labelled(paths)

    def recipes(
        self,
        rows: Sequence[Row],
        package: str,
        extras: tuple[Extra, ...],
        plugin: str | None,
        cuda_wheels: bool,
        allowed_pythons: str = "",
    ) -> list[Recipe]:
        """Returns a recipe for each row of a column, all on one Python wherever the wheels allow."""
        fitting = [supported_pythons(self._wheels(row, package)) for row in rows]
        return self._recipes(rows, fitting, package, extras, plugin, cuda_wheels, allowed_pythons)

    def _recipes(
        self,
        rows: Sequence[Row],
        fitting: Sequence[list[str]],
        package: str,
        extras: tuple[Extra, ...],
        plugin: str | None,
        cuda_wheels: bool,
        allowed_pythons: str,
    ) -> list[Recipe]:
        """`fitting` has the Pythons that can install each row."""
        interpreters = self._environments.interpreters
        fitting = [among_allowed(pythons, allowed_pythons) for pythons in fitting]
        pythons = choose_pythons(fitting, interpreters.find, interpreters.may_download)
        return [
            Recipe(
                source=row.source,
                package=row.package or package,
                version=row.version,
                label=row.label,
                python=python,
                path=str(row.path) if row.path else None,
                sha256=row.sha256,
                extras=extras,
                libraries=(*(_cuda_libraries(row, package) if cuda_wheels else ()), *filter(None, [plugin])),
            )
            for row, python in zip(rows, pythons, strict=True)
        ]

    def fitted(self, recipe: Recipe) -> Recipe:
        """Adapts a recipe from another machine: to the GPUs here, and to another Python if it must."""
        if recipe.binding:
            return recipe
        interpreters, path = self._environments.interpreters, Path(recipe.path) if recipe.path else None
        if recipe.libraries:
            recipe = msgspec.structs.replace(
                recipe, libraries=for_gpus(recipe.libraries, compute_capabilities())
            )
        row = Row(recipe.source, recipe.version, path=path)
        # This machine's cached list may be older than the build that the other one has chosen.
        is_stale = row.source is Origin.NIGHTLY or not self._wheels(row, recipe.package)
        pythons = supported_pythons(self._wheels(row, recipe.package, 0 if is_stale else math.inf))
        if recipe.python in pythons and (interpreters.find(recipe.python or "") or interpreters.may_download):
            return recipe
        (python,) = choose_pythons([pythons], interpreters.find, interpreters.may_download)
        return msgspec.structs.replace(recipe, python=python)

    def _wheels(self, row: Row, package: str, max_age_s: float = math.inf) -> list[Wheel]:
        if row.path or row.source is Origin.CONDA:
            return [Wheel(row.path.name, row.version, "")] if row.path and row.source is Origin.WHEEL else []
        nightly = row.source is Origin.NIGHTLY
        try:
            return self._catalog.releases(package, nightly=nightly, max_age_s=max_age_s).get(row.version, [])
        except OrtdiffError:
            return []  # each of the row's cells runs into the same error later, and reports it

    def _path_row(self, path: Path, place: str) -> Row:
        if path.is_dir():
            return _folder_row(path)
        if path.suffix.lower() == ".whl":
            return _wheel_row(path, place)
        if not os.access(path, os.X_OK):
            raise InputError(f"{place}: {path} is neither a wheel nor a python")
        try:
            contents = check_import(self._environments.supervisor, path)
        except BuildError as error:
            what = (
                "cannot be measured"
                if str(error) == FREE_THREADED
                else "is not a python that has onnxruntime"
            )
            raise InputError(f"{place}: {path} {what}. {error}") from error
        folder = path.parent.parent if path.parent.name in ("bin", "Scripts") else path.parent
        label, sha256 = f"{contents.version} ({folder.name})", file_sha256(Path(contents.library))
        return Row(Origin.ENVIRONMENT, contents.version, label, contents.package, path, sha256)


def _cuda_libraries(row: Row, package: str) -> tuple[str, ...]:
    uses_cuda = row.source is Origin.WHEEL and ships_cuda(row.path) if row.path else package == GPU_PACKAGE
    return for_gpus(stack_for(row.version).requirements, compute_capabilities()) if uses_cuda else ()


def _folder_row(path: Path) -> Row:
    library = find_library(path)
    assert library
    version = version_of(path, library) or "0"
    return Row(
        Origin.FOLDER, version, f"{version} ({path.name})", "libonnxruntime", path, file_sha256(library)
    )


def with_libraries(rows: Sequence[Row], package: str) -> list[Row]:
    """Takes old releases from conda-forge, for a program that needs the libonnxruntime their wheels lack."""
    return [
        replace(row, source=Origin.CONDA, package=conda.PACKAGE)
        if row.source is Origin.INDEX
        and package == BASE_PACKAGE
        and Version(row.version) < FIRST_WITH_LIBRARY
        else row
        for row in rows
    ]


def _wheel_row(path: Path, place: str) -> Row:
    try:
        package, version, _, _ = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as archive:
            has_ort = "onnxruntime/__init__.py" in archive.namelist()
    except InvalidWheelFilename:
        example = "onnxruntime-1.21.0-cp311-cp311-linux_x86_64.whl"
        raise InputError(f"{place}: {path.name} must keep a wheel's name, such as {example}") from None
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{place}: cannot read the wheel {path}: {error}") from error
    if not has_ort:
        raise InputError(f"{place}: {path.name} is not a wheel of ONNX Runtime")
    sha256 = file_sha256(path)
    return Row(Origin.WHEEL, str(version), f"{version} (wheel {sha256[:7]})", package, path, sha256)


def distinctly_labelled(rows: Sequence[Row]) -> list[Row]:
    """Numbers the rows whose labels are equal, as when two paths hold the same wheel."""
    labels = [row.label for row in rows]
    return [
        replace(row, label=f"{row.label} #{labels[: i + 1].count(row.label)}")
        if row.label and labels.count(row.label) > 1
        else row
        for i, row in enumerate(rows)
    ]
