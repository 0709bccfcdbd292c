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
    OLDEST_RELEASE,
    PYTHONS,
)
from ortdiff.builds.cuda import ships_cuda, stack_for
from ortdiff.builds.environments import conda
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.environments.import_check import check_import
from ortdiff.builds.environments.interpreters import choose_pythons
from ortdiff.builds.environments.native import find_library, version_of
from ortdiff.builds.index.catalog import FRESH_FOR_S, Releases
from ortdiff.builds.index.wheels import Wheel
from ortdiff.builds.recipe import BuildError, Recipe
from ortdiff.builds.requirements import Extra
from ortdiff.builds.specs import Exact, Keyword, Minor, Range, Term, nearest, select
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.model.build import Origin
from ortdiff.storage import file_sha256

_NIGHTLY = Keyword("nightly")


@dataclass(frozen=True)
class Row:
    source: Origin
    version: str
    label: str = ""
    package: str | None = None  # a wheel or an environment brings its own
    path: Path | None = None
    sha256: str | None = None


class Resolver:
    def __init__(self, environments: Environments, packages: Sequence[str]) -> None:
        self._environments = environments
        self._catalog = environments.catalog
        self._packages = list(dict.fromkeys(packages))

    def rows(self, terms: Sequence[Term], place: str) -> list[Row]:
        """Releases by version, then nightlies, then paths in the order given."""
        paths = [self._path_row(term, place) for term in dict.fromkeys(terms) if isinstance(term, Path)]
        named = [term for term in terms if not isinstance(term, Path) and term != _NIGHTLY]
        versions = {version for term in named for version in self._releases_named(term, place)}
        releases = [Row(Origin.INDEX, str(version)) for version in sorted(versions)]
        return releases + (self._nightly_rows() if _NIGHTLY in terms else []) + distinctly_labelled(paths)

    def recipes(
        self,
        rows: Sequence[Row],
        package: str,
        extras: tuple[Extra, ...],
        plugin: str | None,
        cuda_wheels: bool,
    ) -> list[Recipe]:
        """One for each row of a column, on one Python wherever the wheels allow."""
        interpreters = self._environments.interpreters
        fitting = [_pythons(self._wheels(row, package)) for row in rows]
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
        """One that another machine planned, with a Python of this one's where the planned will not do."""
        interpreters, path = self._environments.interpreters, Path(recipe.path) if recipe.path else None
        pythons = _pythons(self._wheels(Row(recipe.source, recipe.version, path=path), recipe.package))
        if recipe.python in pythons and (interpreters.find(recipe.python or "") or interpreters.may_download):
            return recipe
        (python,) = choose_pythons([pythons], interpreters.find, interpreters.may_download)
        return msgspec.structs.replace(recipe, python=python)

    def _wheels(self, row: Row, package: str) -> list[Wheel]:
        if row.path or row.source is Origin.CONDA:
            return [Wheel(row.path.name, row.version, "")] if row.path and row.source is Origin.WHEEL else []
        nightly = row.source is Origin.NIGHTLY
        try:
            return self._catalog.releases(package, nightly=nightly, max_age_s=math.inf).get(row.version, [])
        except OrtdiffError:
            return []  # its cells meet the same error, and report it

    def _listings(self, packages: Sequence[str], max_age_s: float, nightly: bool = False) -> list[Releases]:
        """A package whose list cannot be had is left out, unless none can."""
        listings, errors = [], []
        for package in packages:
            try:
                listings.append(self._catalog.releases(package, nightly=nightly, max_age_s=max_age_s))
            except OrtdiffError as error:
                errors.append(error)
        if errors and not listings:
            raise errors[0]
        return listings

    def _releases_named(self, term: Exact | Minor | Range | Keyword, place: str) -> list[Version]:
        if isinstance(term, Exact | Minor) and term.version.release[:2] < OLDEST_RELEASE.release[:2]:
            guess = nearest(term.version, self._known(math.inf))
            raise InputError(f"{place}: {term.version} is older than 1.15; did you mean '{guess}'?")
        # A release never changes, so a list of any age will do for it. Look again only before giving up.
        for max_age_s in (math.inf if isinstance(term, Exact) else FRESH_FOR_S, 0):
            if found := self._select(term, self._packages, max_age_s):
                break
        # A real release that these providers have no wheel for is a row of `unavailable`, not a mistake.
        found = found or self._select(term, [BASE_PACKAGE], 0)
        if isinstance(term, Range):
            self._check_ends(term, place)
        if found:
            return found
        for package in self._packages:
            self._catalog.check_reachable(package)
        known = self._known(math.inf)
        if not known:
            raise OrtdiffError(f"the package index lists no release of {' or '.join(self._packages)}")
        if isinstance(term, Exact | Minor):
            guess = nearest(term.version, known)
            raise InputError(f"{place}: unknown version '{term.version}'; did you mean '{guess}'?")
        text = term.text if isinstance(term, Range) else term.word
        span = f"{max(min(known), OLDEST_RELEASE)} to {max(known)}"
        raise InputError(f"{place}: no release matches {text!r}; releases run from {span}")

    def _check_ends(self, term: Range, place: str) -> None:
        """`1.2..1.22` would silently start at 1.15."""
        for end in term.ends:
            if end < OLDEST_RELEASE and end.minor < 10:
                guess = nearest(end, self._known(math.inf))
                raise InputError(
                    f"{place}: {end} in {term.text!r} is older than 1.15; did you mean '{guess}'?"
                )

    def _known(self, max_age_s: float) -> list[Version]:
        listings = self._listings([*self._packages, BASE_PACKAGE], max_age_s)
        return [Version(version) for listing in listings for version in listing]

    def _select(
        self, term: Exact | Minor | Range | Keyword, packages: Sequence[str], max_age_s: float
    ) -> list[Version]:
        found: list[Version] = []
        for listing in self._listings(packages, max_age_s):
            if not isinstance(term, Exact):
                listing = {v: wheels for v, wheels in listing.items() if not all(w.yanked for w in wheels)}
            if isinstance(term, Minor | Keyword) and term != Keyword("all"):
                listing = _installable(listing)  # "the newest" means the newest for this platform
            found += select(term, map(Version, listing))
        return found

    def _nightly_rows(self) -> list[Row]:
        listings = [_installable(listing) for listing in self._listings(self._packages, 0, nightly=True)]
        newest = {max(map(Version, listing)) for listing in listings if listing}
        if not newest:
            raise OrtdiffError(f"the nightly index lists no build of {' or '.join(self._packages)}")
        return [Row(Origin.NIGHTLY, str(version)) for version in sorted(newest)]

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
            raise InputError(f"{place}: {path} is not a python that has onnxruntime. {error}") from error
        folder = path.parent.parent if path.parent.name in ("bin", "Scripts") else path.parent
        label, sha256 = f"{contents.version} ({folder.name})", file_sha256(Path(contents.library))
        return Row(Origin.ENVIRONMENT, contents.version, label, contents.package, path, sha256)


def _cuda_libraries(row: Row, package: str) -> tuple[str, ...]:
    uses_cuda = row.source is Origin.WHEEL and ships_cuda(row.path) if row.path else package == GPU_PACKAGE
    return stack_for(row.version).requirements if uses_cuda else ()


def _folder_row(path: Path) -> Row:
    library = find_library(path)
    assert library
    version = version_of(path, library) or "0"
    return Row(
        Origin.FOLDER, version, f"{version} ({path.name})", "libonnxruntime", path, file_sha256(library)
    )


def with_libraries(rows: Sequence[Row], package: str) -> list[Row]:
    """For a program that loads libonnxruntime, which the older wheels lack."""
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
    """Two environments can share a version and a folder name, and two paths can hold the same wheel."""
    labels = [row.label for row in rows]
    return [
        replace(row, label=f"{row.label} #{labels[: i + 1].count(row.label)}")
        if row.label and labels.count(row.label) > 1
        else row
        for i, row in enumerate(rows)
    ]


def _pythons(wheels: Sequence[Wheel]) -> list[str]:
    return [python for python in PYTHONS if any(wheel.fits(python) for wheel in wheels)]


def _installable(listing: Releases) -> Releases:
    """Everything, if nothing is installable: the cells then say why."""
    return {version: wheels for version, wheels in listing.items() if _pythons(wheels)} or listing
