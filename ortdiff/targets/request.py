"""Merges the target, its matrix file and the flags into one checked request. Needs no network."""

import functools
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs
from packaging.utils import InvalidName, canonicalize_name

from ortdiff.builds.compatibility import ORT_PACKAGES
from ortdiff.builds.providers.model import Provider
from ortdiff.builds.providers.naming import find_provider
from ortdiff.builds.requirements import Extra, parse_requirement, read_requirements
from ortdiff.builds.specs import Term, one_build, parse_spec
from ortdiff.errors import InputError
from ortdiff.results.cell import Settings
from ortdiff.results.measurement import Limits
from ortdiff.settings.parse import combinations, parse_settings
from ortdiff.targets.binding_pins import pinned_release
from ortdiff.targets.find import KEYS as TARGET_KEYS
from ortdiff.targets.find import find_shipped, find_targets
from ortdiff.targets.flag_value import FlagValue
from ortdiff.targets.limits import PARSERS, check_cell_count, default_jobs, make_limits, parse_count
from ortdiff.targets.matrix_file import read_matrix
from ortdiff.targets.options import Options
from ortdiff.targets.projects import project_files
from ortdiff.targets.python.pins import Pin, find_pin
from ortdiff.targets.python.project import Project, read_project
from ortdiff.targets.subject import files_read_by
from ortdiff.targets.target import Target
from ortdiff.text_files import read_text, readable

Names = str | Sequence[str]
What = str | Path | Sequence[str]  # a TARGET: a name, a path, or the words of a command

_NOTHING = FlagValue((), "")
_INCLUDE = re.compile(r"^\s*(?:-r|-c|--requirement|--constraint)[ \t=]*(.+?)(?:\s+#.*)?\s*$", re.MULTILINE)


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
    exit_check: bool
    force: bool
    host_only: bool
    cuda_wheels: bool
    input_files: list[Path]
    pin: Pin | None = None  # the user's own, on ORT
    has_project: bool = False
    pythons: str = ""  # that the project allows
    package: str | None = None  # whose releases are the rows, in place of ORT's
    ort: Term | None = None  # that is then held
    current: Callable[[], Term | None] = field(default=lambda: None, compare=False)  # the user's pin

    def require_one_column(self, command: str) -> None:
        axes: dict[str, Sized] = {"scenario": self.targets, "provider": self.providers}
        for name, values in (axes | {"value of each setting": self.settings}).items():
            if len(values) > 1:
                raise InputError(
                    f"{command}: it takes one {name}, but got {len(values)}; 'run' takes several"
                )


def make_request(
    target: What,
    versions: Names | None,
    providers: Names | None,
    options: Options,
    default_versions: str | None = None,
) -> Request:
    """Without `default_versions`, the default is the release that an issue names, or else `minors`."""
    if not 0 <= options.seed < 2**32:
        raise InputError(f"--seed: expected a number from 0 to {2**32 - 1}, but got {options.seed}")
    files, command = (target, None) if isinstance(target, str | Path) else (None, target)
    if not (files or command):
        raise InputError("TARGET: give a scenario, a model, a script or a matrix, or a command after --")
    path = Path(files or "").expanduser()
    if files and not os.path.exists(path):
        path = find_shipped(str(files)) or path
    is_matrix = path.suffix.lower() == ".toml" and os.path.isfile(path)
    matrix = (
        read_matrix(path)
        if is_matrix
        else {"scenarios": FlagValue(files, "TARGET"), "command": FlagValue(command, "--")}
    )

    def given(key: str, flag_value: object, default: object = None) -> FlagValue:
        flag = FlagValue(default if flag_value is None else flag_value, "--" + key.replace("_", "-"))
        return matrix.get(key, flag) if flag_value is None else flag

    limit_values = {key: given(key, getattr(options, key)) for key in PARSERS}
    limits = make_limits(
        {key: PARSERS[key](g.value, g.place) for key, g in limit_values.items() if g.value is not None},
        given("ignore", options.ignore or None).texts,
    )
    in_file = matrix.get("settings", FlagValue({}, ""))
    axes = parse_settings(in_file.value, in_file.place) | parse_settings(options.settings, "--set")
    flags = {key: given(key, getattr(options, key) or None) for key in TARGET_KEYS}
    flags["arguments"] = replace(
        flags["arguments"], place=flags["arguments"].place.replace("--arguments", "--")
    )
    targets = find_targets(matrix.get("scenarios", _NOTHING), matrix.get("command", _NOTHING), flags)
    stdin = _stdin(given("stdin", options.stdin))
    targets = [structs.replace(each, name=readable(each.name), stdin=stdin) for each in targets]
    spec = given("versions", versions, default_versions or _versions_named_by(targets))
    exit_check = given("exit_check", options.exit_check or None)
    chosen = _providers(given("providers", providers, "cpu"))
    for found in targets:
        _check_command(found, limits, exit_check)
    folder = given("project", options.project)
    project = (
        Project([]) if folder.value is None else read_project(folder.base / os.path.expanduser(folder.value))
    )
    listed = [*_extras(matrix, options), *project.extras]
    pinned = [*listed, *(extra for each in targets for extra in each.extras)]
    pythons = targets[0].pythons or project.pythons
    pin, extras = find_pin(pinned, pythons), _to_install(listed)
    targets = [structs.replace(t, extras=tuple(e for e in t.extras if not e.is_ort)) for t in targets]
    package, ort = _package_axis(given("package", options.package), given("ort", options.ort), targets, pin)

    @functools.cache
    def current() -> Term | None:
        if targets[0].command and targets[0].binding:
            return pinned_release(targets[0].command)
        found = find_pin(pinned, pythons, package) if package else pin
        return found.build if found else None

    if extras and all(found.binding for found in targets):
        flag = folder.place if project.extras else "--with"
        raise InputError(f"{flag}: it installs Python packages, but this is a {targets[0].binding} program")
    check_cell_count(len(targets) * len(chosen) * math.prod(map(len, axes.values())))
    terms = parse_spec(spec.value, spec.place, spec.base, current)
    return Request(
        input_files=[
            path,
            *(file for found in targets for file in _files_of(found)),
            *(
                file
                for given, name in _requirement_files(matrix, options)
                for file in _included(given.base / name)
            ),
            *(file for each in listed if each.content_hash for file in _files_of_package(each)),
            *(term for term in terms if isinstance(term, Path)),
        ],
        targets=targets,
        versions=terms,
        versions_place=spec.place,
        providers=chosen,
        settings=combinations(axes),
        extras=extras,
        pin=pin if not package or options.ort is None else None,
        package=package,
        ort=ort,
        current=current,
        has_project=bool(project.extras),
        pythons=project.pythons,
        limits=limits,
        seed=options.seed,
        exit_check=bool(exit_check.value),
        force=options.force,
        host_only=options.host_only,
        cuda_wheels=options.cuda_wheels,
        jobs=default_jobs(limits) if options.jobs is None else parse_count(options.jobs, "--jobs"),
    )


def _package_axis(
    package: FlagValue, ort: FlagValue, targets: Sequence[Target], pin: Pin | None
) -> tuple[str | None, Term | None]:
    """The package whose releases are the rows, and the build of ORT to hold if the user has chosen one."""
    if package.value is None:
        if ort.value is not None:
            raise InputError(
                f"{ort.place}: it goes with --package; without that, --versions names ORT's builds"
            )
        return None, None
    try:
        name = canonicalize_name(package.value.strip(), validate=True)
    except InvalidName:
        raise InputError(
            f"{package.place}: expected a name such as piper-tts; --versions names its releases"
        ) from None
    if name in ORT_PACKAGES:
        raise InputError(f"{package.place}: {name} is ORT itself, whose releases are the default")
    if binding := next((each.binding for each in targets if each.binding), None):
        raise InputError(f"{package.place}: it takes a Python package, but this is a {binding} program")
    pinned = pin.build if pin else None
    return name, pinned if ort.value is None else one_build(ort.value, ort.place, lambda: pinned, ort.base)


def _stdin(given: FlagValue) -> str | None:
    if given.value is None:
        return None
    path = given.base / os.path.expanduser(given.value)
    if not os.path.exists(path):
        raise InputError(f"{given.place}: no such file: {given.value}")
    if not os.path.isfile(path):
        raise InputError(
            f"{given.place}: {given.value} is not a regular file, which each start could read anew"
        )
    return str(os.path.abspath(path))


def _versions_named_by(targets: Sequence[Target]) -> list[str]:
    return [version for target in targets for version in target.versions or ["minors"]]


def _check_command(target: Target, limits: Limits, exit_check: FlagValue) -> None:
    """Refuses the flags that a command would ignore."""
    if (command := target.command) is None:
        return
    if limits.rate_per_s:
        raise InputError("--rate: a command keeps its own pace")
    if exit_check.value and (command.load or not command.mentions("iterations")):
        raise InputError(f"{exit_check.place}: it needs a command that takes {{iterations}} and then ends")


def _providers(given: FlagValue) -> list[Provider]:
    names = [name for text in _listed(given.value) for name in text.split(",") if name.strip()]
    if not names:
        raise InputError(f"{given.place}: no provider given; try 'cpu'")
    return list(dict.fromkeys(find_provider(name, given.place) for name in names))


def _extras(matrix: dict[str, FlagValue], options: Options) -> list[Extra]:
    extras = []
    for given in (matrix.get("with", _NOTHING), FlagValue(options.with_packages, "--with")):
        extras += [parse_requirement(text, given.place, given.base) for text in _listed(given.value)]
    for given, name in _requirement_files(matrix, options):
        extras += read_requirements(given.base / name, given.place)
    return extras


def _requirement_files(matrix: dict[str, FlagValue], options: Options) -> list[tuple[FlagValue, str]]:
    both = matrix.get("requirements", _NOTHING), FlagValue(options.requirements, "-r")
    return [(given, name) for given in both for name in _listed(given.value)]


def _included(requirements: Path) -> list[Path]:
    found = [requirements]
    for path in filter(os.path.isfile, found):
        named = (path.parent / name for name in _INCLUDE.findall(read_text(path, "-r")))
        found += [each.resolve() for each in named if each.resolve() not in found]
    return found


def _files_of(target: Target) -> Iterator[Path]:
    yield from files_read_by(target)
    yield from (
        project_files(Path(target.command.project)) if target.command and target.command.project else ()
    )


def _files_of_package(local: Extra) -> list[Path]:
    """An archive, or the files that say what a project needs."""
    from ortdiff.builds.index.listing import local_path  # slow to import

    path = local_path(local.requirement)
    lists = (
        each for pattern in ("requirements.txt", "pyproject.toml", "*.lock") for each in path.glob(pattern)
    )
    return [
        path,
        *(file for each in lists for file in (_included(each) if each.suffix == ".txt" else [each])),
    ]


def _to_install(extras: Sequence[Extra]) -> tuple[Extra, ...]:
    """Each once, and without ORT. Of several mentions of one folder, the first counts."""
    once = {
        (extra.requirement, extra.is_constraint, extra.is_override): extra
        for extra in reversed(extras)
        if not extra.is_ort
    }
    return tuple(once[key] for key in sorted(once))


def _listed(value: str | Path | Sequence[str | Path]) -> list[str]:
    return [str(value)] if isinstance(value, str | Path) else [str(item) for item in value]
