"""The user's own pin on ONNX Runtime. It gives way to the build under test, and is the build `current`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from ortdiff.builds.requirements import Extra
from ortdiff.builds.specs import Exact, Range, Term


@dataclass(frozen=True)
class Pin:
    package: str
    build: Term
    note: str | None = None  # for the report, where `build` had to be chosen


def find_pin(extras: Iterable[Extra]) -> Pin | None:
    """The first that names one build, or else the newest release that all of them allow."""
    ranges = []
    for extra in (extra for extra in extras if extra.is_ort):
        if extra.content_hash:
            from ortdiff.builds.index.listing import local_path  # slow to import

            return Pin(extra.name, local_path(extra.requirement))
        if "://" in extra.requirement:
            return None  # no release is known to be that build
        requirement = Requirement(extra.requirement)
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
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


def notes_on_pin(pin: Pin | None, packages: Collection[str]) -> list[str]:
    """`packages` are those of the providers that are measured."""
    if pin is None:
        return []
    other = (
        f"You pin {pin.package}, but {' and '.join(dict.fromkeys(packages))} was measured; see --providers."
    )
    return [*filter(None, [pin.note]), *[other] * (pin.package not in packages)]
