"""Merges the target, its matrix file and the flags into one checked request. Needs no network."""

import os
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from ortdiff.builds.requirements import Extra, parse_requirement, read_requirements
from ortdiff.builds.specs import Term, parse_spec
from ortdiff.errors import InputError
from ortdiff.plan.limits import PARSERS, default_jobs, make_limits, parse_count
from ortdiff.plan.matrix_file import Given, read_matrix
from ortdiff.plan.options import Options
from ortdiff.plan.settings import combinations, parse_settings
from ortdiff.plan.targets import Target, find_scenario
from ortdiff.providers.model import Provider
from ortdiff.providers.naming import find_provider
from ortdiff.results.model import Limits, Settings

Names = str | Sequence[str]


@dataclass(frozen=True)
class Request:
    targets: list[Target]
    versions: list[Term]
    versions_place: str
    providers: list[Provider]
    settings: list[Settings]
    extras: tuple[Extra, ...]
    limits: Limits
    seed: int
    jobs: int
    force: bool
    host_only: bool
    cuda_wheels: bool
    input_files: list[str | Path]

    def require_one_column(self, command: str) -> None:
        axes: dict[str, Sized] = {"scenario": self.targets, "provider": self.providers}
        for name, values in (axes | {"value of each setting": self.settings}).items():
            if len(values) > 1:
                raise InputError(
                    f"{command}: it takes one {name}, but got {len(values)}; 'run' takes several"
                )


def make_request(
    target: str | Path, versions: Names | None, providers: Names | None, options: Options
) -> Request:
    if not 0 <= options.seed < 2**32:
        raise InputError(f"--seed: expected a number from 0 to {2**32 - 1}, but got {options.seed}")
    path = Path(target).expanduser()
    is_matrix = path.suffix.lower() == ".toml" and os.path.isfile(path)
    matrix = read_matrix(path) if is_matrix else {"scenarios": Given([str(target)], "TARGET")}

    def given(key: str, flag_value: object, default: object = None) -> Given:
        flag = Given(default if flag_value is None else flag_value, "--" + key.replace("_", "-"))
        return matrix.get(key, flag) if flag_value is None else flag

    spec = given("versions", versions, "minors")
    limit_values = {key: given(key, getattr(options, key)) for key in PARSERS}
    limits = make_limits(
        {key: PARSERS[key](g.value, g.place) for key, g in limit_values.items() if g.value is not None}
    )
    in_file = matrix.get("settings", Given({}, ""))
    axes = parse_settings(in_file.value, in_file.place) | parse_settings(options.settings, "--set")
    targets = _targets(matrix["scenarios"])
    return Request(
        input_files=[path, *(found.path for found in targets), *_listed(options.requirements)],
        targets=targets,
        versions=parse_spec(spec.value, spec.place, spec.base),
        versions_place=spec.place,
        providers=_providers(given("providers", providers, "cpu")),
        settings=combinations(axes),
        extras=_extras(matrix, options),
        limits=limits,
        seed=options.seed,
        force=options.force,
        host_only=options.host_only,
        cuda_wheels=options.cuda_wheels,
        jobs=default_jobs(limits) if options.jobs is None else parse_count(options.jobs, "--jobs"),
    )


def _targets(given: Given) -> list[Target]:
    found = list(dict.fromkeys(find_scenario(text, given.place, given.base) for text in given.value))
    names = [target.name for target in found]
    # Two files of one name must not share a column, or a transition would join them.
    return [
        target
        if target.is_builtin or names.count(target.name) == 1
        else msgspec.structs.replace(target, name=os.path.relpath(target.path, given.base))
        for target in found
    ]


def _providers(given: Given) -> list[Provider]:
    names = [name for text in _listed(given.value) for name in text.split(",") if name.strip()]
    if not names:
        raise InputError(f"{given.place}: no provider given; try 'cpu'")
    return list(dict.fromkeys(find_provider(name, given.place) for name in names))


def _extras(matrix: dict[str, Given], options: Options) -> tuple[Extra, ...]:
    nothing = Given((), "")
    extras = []
    for given in (matrix.get("with", nothing), Given(options.with_packages, "--with")):
        extras += [parse_requirement(text, given.place, given.base) for text in _listed(given.value)]
    for given in (
        matrix.get("requirements", nothing),
        replace(nothing, value=options.requirements, place="-r"),
    ):
        for name in _listed(given.value):
            extras += read_requirements(given.base / name, given.place)
    return tuple(sorted(set(extras), key=lambda extra: (extra.requirement, extra.is_constraint)))


def _listed(value: str | Path | Sequence[str | Path]) -> list[str]:
    return [str(value)] if isinstance(value, str | Path) else [str(item) for item in value]
