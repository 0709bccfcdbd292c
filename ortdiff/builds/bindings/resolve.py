"""Turns a SPEC into the rows and the recipes of a target that uses a binding."""

from collections.abc import Sequence
from pathlib import Path

from ortdiff.builds.bindings.catalog import BindingCatalog, has_client
from ortdiff.builds.compatibility import BASE_PACKAGE, GPU_PACKAGE, package_of
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.recipe import Recipe
from ortdiff.builds.releases import ReleaseFinder
from ortdiff.builds.requirements import Extra
from ortdiff.builds.resolve import Resolver, Row
from ortdiff.builds.specs import Keyword, Term
from ortdiff.errors import InputError
from ortdiff.results.build import Binding


class BindingResolver(Resolver):
    def __init__(self, environments: Environments, packages: Sequence[str], binding: Binding) -> None:
        """`packages` are the Python packages of the providers."""
        super().__init__(environments, packages)
        self._binding = binding
        own = [package_of(binding, name) or package_of(binding, BASE_PACKAGE) or "" for name in packages]
        catalog = BindingCatalog(environments.say, environments.supervisor)
        # Without npm or Maven, the rows are those of the Python package, and each cell says what to install.
        self._releases = ReleaseFinder(catalog, own, stands_alone=has_client(binding))

    def rows(self, terms: Sequence[Term], place: str) -> list[Row]:
        for term in terms:
            if isinstance(term, Path) or term == Keyword("nightly"):
                name = term.name if isinstance(term, Path) else "nightly"
                raise InputError(
                    f"{place}: a {self._binding} program takes releases only, not {name}; "
                    "install any other build with --prepare"
                )
        return super().rows(terms, place)

    def recipes(
        self,
        rows: Sequence[Row],
        package: str,
        extras: tuple[Extra, ...],
        plugin: str | None,
        cuda_wheels: bool,
        allowed_pythons: str = "",
    ) -> list[Recipe]:
        # For a provider that the binding lacks, the recipe keeps the Python package's name and is refused.
        own = plugin or package_of(self._binding, package) or package
        return [
            Recipe(
                source=row.source,
                package=own,
                version=row.version,
                label=row.label,
                binding=self._binding,
                with_cuda=package == GPU_PACKAGE,
            )
            for row in rows
        ]
