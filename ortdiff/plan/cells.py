"""The cells of a request."""

from collections.abc import Sequence

from msgspec import Struct

from ortdiff.builds.recipe import Recipe
from ortdiff.builds.resolve import Resolver, Row
from ortdiff.errors import InputError
from ortdiff.plan.request import Request
from ortdiff.plan.targets import Target
from ortdiff.providers.model import Provider
from ortdiff.results.model import Limits, Settings, Source, format_settings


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


def plan_columns(request: Request, rows: Sequence[Row], resolver: Resolver) -> list[list[CellSpec]]:
    """One list for each scenario, provider and set of settings, with a cell for each row."""
    if request.extras and any(row.source is Source.ENVIRONMENT for row in rows):
        raise InputError("--with: ortdiff never changes an existing environment; install the packages there")
    recipes = {
        provider: resolver.recipes(
            rows, provider.package, request.extras, provider.plugin, request.cuda_wheels
        )
        for provider in request.providers
    }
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
            )
            for recipe in recipes[provider]
        ]
        for target in request.targets
        for provider in recipes
        for settings in request.settings
    ]


def _cell_id(target: Target, recipe: Recipe, provider: str, settings: Settings) -> str:
    build = recipe.label or recipe.version + (" (nightly)" if recipe.source is Source.NIGHTLY else "")
    return "/".join(filter(None, [target.name, build, provider, format_settings(settings)]))
