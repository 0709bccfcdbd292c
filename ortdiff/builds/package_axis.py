"""The rows and recipes of `--package`: that package's releases, each beside one build of ORT."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.python_choice import supported_pythons
from ortdiff.builds.recipe import Recipe, Varied
from ortdiff.builds.releases import ReleaseFinder
from ortdiff.builds.requirements import Extra, local_extra
from ortdiff.builds.resolve import Resolver, Row
from ortdiff.builds.specs import Keyword, Term
from ortdiff.errors import InputError
from ortdiff.results.build import Origin
from ortdiff.storage import file_sha256


class PackageResolver(Resolver):
    def __init__(
        self, environments: Environments, packages: Sequence[str], name: str, ort: Term | None
    ) -> None:
        """`packages` are those of the providers. Without `ort`, the newest that fits is held."""
        super().__init__(environments, packages)
        self._name, self._ort, self._of_ort = name, ort, Resolver(environments, packages)
        self._releases = ReleaseFinder(environments.catalog, [name], is_ort=False)

    def rows(self, terms: Sequence[Term], place: str) -> list[Row]:
        if Keyword("nightly") in terms:
            raise InputError(f"{place}: nightly is a build of ORT; give it to --ort")
        return super().rows(terms, place)

    def _path_row(self, path: Path, place: str) -> Row:
        with contextlib.suppress(InvalidWheelFilename):
            name, version, _, _ = parse_wheel_filename(path.name)
            if name == self._name:
                return Row(
                    Origin.WHEEL, str(version), f"{version} (wheel {file_sha256(path)[:7]})", path=path
                )
        raise InputError(f"{place}: {path.name} is not a wheel of {self._name}")

    def recipes(
        self,
        rows: Sequence[Row],
        package: str,
        extras: tuple[Extra, ...],
        plugin: str | None,
        cuda_wheels: bool,
        allowed_pythons: str = "",
    ) -> list[Recipe]:
        own = [each for each in extras if each.name == self._name and "://" not in each.requirement]
        features = ",".join(sorted({name for each in own for name in Requirement(each.requirement).extras}))
        wanted = self._name + (f"[{features}]" if features else "")
        varied = [
            Varied(
                self._name,
                row.version,
                row.source,
                row.label,
                local_extra(row.path) if row.path else Extra(f"{wanted}=={row.version}"),
            )
            for row in rows
        ]
        pythons = [supported_pythons(self._wheels(row, self._name)) for row in rows]
        ort = (
            self._of_ort.rows([self._ort], "--ort")[-1]
            if self._ort
            else self._newest_that_fits(package, varied, pythons)
        )
        if ort.source in (Origin.ENVIRONMENT, Origin.FOLDER):
            raise InputError(
                "--ort: give a release or a wheel, since ortdiff never changes an existing environment"
            )
        others = tuple(each for each in extras if each.name != self._name)
        of_ort = supported_pythons(self._wheels(ort, package))
        fitting = [[python for python in of_ort if python in each] or of_ort for each in pythons]
        held = self._recipes(
            [ort] * len(rows), fitting, package, others, plugin, cuda_wheels, allowed_pythons
        )
        return [
            replace(recipe, extras=(*others, row.extra), varied=row)
            for recipe, row in zip(held, varied, strict=True)
        ]

    def _newest_that_fits(self, package: str, varied: Sequence[Varied], pythons: Sequence[list[str]]) -> Row:
        """That the first and the last row allow, and that has a Python in common with most rows."""
        rows = self._of_ort.rows([Keyword("all")], "--ort")
        for row, fitting in ((varied[i], pythons[i]) for i in {0, len(varied) - 1} if pythons[i]):
            python = next((each for each in fitting if self._environments.interpreters.find(each)), None)
            chosen = python and self._environments.version_beside(row.extra.requirement, package, python)
            rows = rows[: next((i + 1 for i, each in enumerate(rows) if each.version == chosen), None)]

        def rows_served(ort: Row) -> int:
            own = set(supported_pythons(self._wheels(ort, package)))
            return sum(not own.isdisjoint(each) for each in pythons)

        return max(reversed(rows), key=rows_served)
