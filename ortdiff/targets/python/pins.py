"""The user's own pin on ONNX Runtime. It gives way to the build under test, and is the build `current`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from ortdiff.builds.compatibility import PYTHONS
from ortdiff.builds.environments.interpreters import Interpreters
from ortdiff.builds.environments.uv import Uv
from ortdiff.builds.environments.virtualenv import Virtualenv
from ortdiff.builds.index.pip_config import read_pip_config
from ortdiff.builds.python_choice import among_allowed
from ortdiff.builds.requirements import Extra
from ortdiff.builds.specs import Exact, Range, Term
from ortdiff.system.processes.supervisor import Supervisor


@dataclass(frozen=True)
class Pin:
    package: str
    build: Term
    note: str | None = None  # for the report, where `build` had to be chosen


def find_pin(extras: Iterable[Extra], pythons: str, package: str | None = None) -> Pin | None:
    """On ORT, or on `package`. The first that names one build, or else the newest that all of them allow.

    A marker is evaluated for the Python that the builds will have, among those that `pythons` allows.
    """
    ranges = []
    for extra in (each for each in extras if (each.name == package if package else each.is_ort)):
        if extra.content_hash:
            from ortdiff.builds.index.listing import local_path  # slow to import

            return Pin(extra.name, local_path(extra.requirement))
        if "://" in extra.requirement:
            return None  # no release is known to be that build
        requirement = Requirement(extra.requirement)
        if requirement.marker and not requirement.marker.evaluate(_markers(pythons)):
            continue
        for clause in requirement.specifier:
            if clause.operator == "==" and not clause.version.endswith("*"):
                return Pin(extra.name, Exact(Version(clause.version)))
        ranges.append((extra.name, requirement.specifier))
    if not ranges:
        return None
    package, allowed = ranges[0]
    for _, specifier in ranges[1:]:
        allowed &= specifier
    note = f"'{package}{allowed}' pins no one release, so 'current' is the newest that it allows."
    return Pin(package, Range(str(allowed), allowed, newest_only=True), note)


def _markers(pythons: str) -> dict[str, str]:
    allowed, supervisor = among_allowed(list(PYTHONS), pythons), Supervisor()
    interpreters = Interpreters(Virtualenv(supervisor), Uv(supervisor, read_pip_config()), False)
    python = next(filter(interpreters.find, allowed), allowed[0])
    return {"extra": "", "python_version": python, "python_full_version": f"{python}.99"}


def notes_on_pin(pin: Pin | None, packages: Collection[str]) -> list[str]:
    """`packages` are those of the providers that are measured."""
    if pin is None:
        return []
    other = (
        f"You pin {pin.package}, but {' and '.join(dict.fromkeys(packages))} was measured; see --providers."
    )
    return [*filter(None, [pin.note]), *([other] if pin.package not in packages else [])]
