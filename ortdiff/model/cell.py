"""One entry of the matrix."""

from typing import Any

from msgspec import field
from msgspec.structs import replace

from ortdiff.model.advice import Owner
from ortdiff.model.build import Build, Origin
from ortdiff.model.finding import Finding
from ortdiff.model.machine import Machine
from ortdiff.model.measurement import Loss, Measurement, Placement
from ortdiff.model.recording import Recording
from ortdiff.model.verdict import Conflict

Settings = dict[str, bool | int | str]


class Cell(Finding, frozen=True, kw_only=True):
    """One scenario, measured on one build with one provider and one set of settings."""

    id: str
    scenario: str
    version: str
    provider: str
    build: Build
    label: str = ""  # names a wheel or an environment, whose version may not be unique
    settings: Settings = field(default_factory=dict)
    owner: Owner | None = None  # set by `explain`
    install_failed: bool = False
    # These three repeat checks of the first measurement, which older result files store in no other form.
    placement: Placement | None = None
    ineffective_settings: tuple[str, ...] = ()
    exit_losses: tuple[Loss, ...] = ()
    repeats: tuple[Finding, ...] = ()
    measurements: tuple[Measurement, ...] = ()  # the first, and then one for each repeat
    starts: int = 0  # of the target, in all of them
    seconds: float = 0.0
    machine: Machine | None = None  # if it may not be the result's
    # The user's, that steer its allocator or its threads. None if it never ran, or in an older result file.
    variables: dict[str, str] | None = None

    @property
    def name(self) -> str:
        """The build as its row is headed."""
        return self.label or self.version

    @property
    def column(self) -> tuple[str, str, str, Origin]:
        return self.scenario, self.provider, format_settings(self.settings), self.build.source

    def variables_unlike(self, other: "Cell") -> list[str]:
        """The names of those that differ between the two cells. Such cells must not be compared."""
        if self.variables is None or other.variables is None:
            return []
        return sorted({name for name, _ in self.variables.items() ^ other.variables.items()})

    @property
    def recordings(self) -> list[Recording]:
        return [recording for measurement in self.measurements for recording in measurement.recordings]

    @property
    def conflicts(self) -> tuple[Conflict, ...] | None:
        """None unless the user's packages kept the build from being installed."""
        checks = self.measurements[0].checks if self.measurements else None
        return checks.failure.conflicts if checks and checks.failure else None

    @property
    def finding(self) -> Finding:
        return Finding(**_fields_of(self))

    def with_finding(self, finding: Finding) -> "Cell":
        return replace(self, **_fields_of(finding))


def _fields_of(finding: Finding) -> dict[str, Any]:
    return {name: getattr(finding, name) for name in Finding.__struct_fields__}


def format_settings(settings: Settings) -> str:
    return ",".join(
        f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in sorted(settings.items())
    )
