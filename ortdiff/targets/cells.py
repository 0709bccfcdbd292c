"""The cells of a request, and the share of them that `--shard` names."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ortdiff.builds.bindings.catalog import BindingCatalog
from ortdiff.builds.bindings.resolve import BindingResolver
from ortdiff.builds.environments.cache import Environments
from ortdiff.builds.package_axis import PackageResolver
from ortdiff.builds.providers.model import Provider
from ortdiff.builds.recipe import Recipe
from ortdiff.builds.releases import ReleaseFinder
from ortdiff.builds.requirements import Extra
from ortdiff.builds.resolve import Resolver, Row, with_libraries
from ortdiff.errors import InputError, OrtdiffError
from ortdiff.results.build import Origin
from ortdiff.results.cell import Settings, format_settings
from ortdiff.results.measurement import Limits
from ortdiff.results.redaction.secrets import shown_value
from ortdiff.targets.limits import check_cell_count
from ortdiff.targets.python.imports import packages_for
from ortdiff.targets.request import Request
from ortdiff.targets.target import Command, Target

T = TypeVar("T")


class CellSpec(Struct, frozen=True, kw_only=True):
    """All that is needed to measure one cell. It serialises, so that it can be sent to where it runs."""

    id: str
    target: Target
    recipe: Recipe
    provider: Provider
    settings: Settings
    limits: Limits
    seed: int
    force: bool = False  # try a provider that seems unable to run here
    host_only: bool = False
    exit_check: bool = False
    replays: bool = False  # a control, in which ORT's first answers stand in for its later ones


def resolver_for(request: Request, environments: Environments) -> Resolver:
    """For a request whose targets take their builds from one registry."""
    binding, packages = request.targets[0].binding, [provider.package for provider in request.providers]
    if request.package:
        return PackageResolver(environments, packages, request.package, request.ort)
    return BindingResolver(environments, packages, binding) if binding else Resolver(environments, packages)


def plan_matrix(request: Request, environments: Environments) -> list[CellSpec]:
    """Every cell of a request. Each target has the rows that its own registry has."""
    specs = []
    for binding in dict.fromkeys(target.binding for target in request.targets):
        part = dataclasses.replace(request, targets=[t for t in request.targets if t.binding is binding])
        resolver = resolver_for(part, environments)
        rows = resolver.rows(request.versions, request.versions_place)
        specs += [spec for column in plan_columns(part, rows, resolver) for spec in column]
    order = {target.name: number for number, target in enumerate(request.targets)}
    return sorted(specs, key=lambda spec: order[spec.target.name])


def plan_columns(request: Request, rows: Sequence[Row], resolver: Resolver) -> list[list[CellSpec]]:
    """One list for each scenario, provider and set of settings, with a cell for each row."""
    existing = [row.source is Origin.ENVIRONMENT for row in rows]
    # Such an environment would run its own copy of local code, which may be an old one.
    if (request.extras and all(existing)) or (any(existing) and any(e.content_hash for e in request.extras)):
        flag = "--project" if request.has_project else "--with"
        raise InputError(f"{flag}: ortdiff never changes an existing environment; install the packages there")
    check_cell_count(len(request.targets) * len(request.providers) * len(request.settings) * len(rows))
    recipes = functools.cache(functools.partial(_recipes, request, tuple(rows), resolver))
    return [
        [
            CellSpec(
                id=_cell_id(target, recipe, provider.name, settings),
                target=target,
                recipe=recipe,
                provider=provider,
                settings=settings,
                limits=request.limits,
                seed=request.seed,
                force=request.force,
                host_only=request.host_only,
                exit_check=request.exit_check,
            )
            for recipe in recipes(provider, _extras(request, target), target.command, target.pythons)
        ]
        for target in request.targets
        for provider in request.providers
        for settings in request.settings
    ]


def releases_of(specs: Sequence[CellSpec], environments: Environments) -> dict[str, tuple[str, ...]]:
    """By package, every release that there is, whether or not it has a cell."""
    releases = {}
    recipes = [spec.recipe for spec in specs if spec.recipe.row.source is Origin.INDEX]
    for package, binding, is_ort in {(each.row.package, each.binding, not each.varied) for each in recipes}:
        catalog = environments.catalog
        if binding:
            catalog = BindingCatalog(environments.say, environments.supervisor)
        with contextlib.suppress(OrtdiffError):  # its cells say why
            releases[package] = tuple(
                map(str, sorted(ReleaseFinder(catalog, [package], is_ort=is_ort).listed()))
            )
    return dict(sorted(releases.items()))


def with_settings(spec: CellSpec, settings: Settings) -> CellSpec:
    settings = spec.settings | settings
    return replace(
        spec, id=_cell_id(spec.target, spec.recipe, spec.provider.name, settings), settings=settings
    )


def _extras(request: Request, target: Target) -> tuple[Extra, ...]:
    asked = [*request.extras, *target.extras]
    # In order, so that scripts with the same imports share an environment.
    implied = sorted(packages_for(target.imports, asked), key=lambda extra: extra.requirement)
    return tuple(dict.fromkeys([*asked, *implied]))


def _recipes(
    request: Request,
    rows: Sequence[Row],
    resolver: Resolver,
    provider: Provider,
    extras: tuple[Extra, ...],
    command: Command | None,
    pythons: str,
) -> list[Recipe]:
    headers = bool(command and command.needs_headers and not command.binding)
    if command and command.needs_library and not command.binding:
        rows = with_libraries(rows, provider.package)
    elif folder := next((row for row in rows if row.source is Origin.FOLDER), None):
        raise InputError(
            f"{request.versions_place}: {folder.path} has no Python; it is for a command with {{ort_lib}}"
        )
    cuda_wheels = request.cuda_wheels and not provider.is_simulated
    recipes = resolver.recipes(
        rows, provider.package, extras, provider.plugin, cuda_wheels, pythons or request.pythons
    )
    return [replace(recipe, headers=headers) for recipe in recipes]


def _cell_id(target: Target, recipe: Recipe, provider: str, settings: Settings) -> str:
    """It is printed everywhere, so it never has the secret of an option or a setting."""
    build = recipe.name + (" (nightly)" if recipe.row.source is Origin.NIGHTLY else "")
    name, *options = re.split(r":(?=\w+=)", provider)
    pairs = (option.split("=", 1) for option in options)
    provider = ":".join([name, *(f"{key}={shown_value(key, value)}" for key, value in pairs)])
    shown = {key: shown_value(key, each) if isinstance(each, str) else each for key, each in settings.items()}
    return "/".join(filter(None, [target.name, build, provider, format_settings(shown)]))


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise InputError(f"--shard: expected a part and their number, from 1, such as 2/4, but got {text!r}")
    return int(found[1]), int(found[2])


def share_of(cells: Sequence[T], part: int, parts: int) -> Sequence[T]:
    """Neighbours stay together, so that most transitions have both sides on one machine."""
    return cells[-(-len(cells) * (part - 1) // parts) : -(-len(cells) * part // parts)]
