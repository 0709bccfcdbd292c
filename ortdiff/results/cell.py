"""One entry of the matrix."""

from functools import cached_property
from typing import Any

from msgspec import field
from msgspec.structs import replace

from ortdiff.results.advice import Owner
from ortdiff.results.build import Build, Machine, Origin
from ortdiff.results.finding import Finding
from ortdiff.results.measurement import Attempt, Loss, Placement
from ortdiff.results.recording import Recording
from ortdiff.results.trace import Trace
from ortdiff.results.verdict import Conflict

Settings = dict[str, bool | int | str]


class Cell(Finding, frozen=True, kw_only=True, dict=True):
    """One scenario, measured on one build with one provider and one set of settings."""

    id: str
    scenario: str
    version: str
    provider: str
    build: Build
    label: str = ""  # names a wheel or an environment, whose version may not be unique
    settings: Settings = field(default_factory=dict)
    owner: Owner | None = None  # whose leak it is, where the evidence tells
    owner_package: str | None = None  # if the owner is `package`
    simulated: bool = False  # its device was, so it says nothing of outputs or time
    install_failed: bool = False
    placement: Placement | None = None  # how many nodes ran on the provider, if it is not the CPU
    ineffective_settings: tuple[str, ...] = ()  # those that did not take effect
    exit_losses: tuple[Loss, ...] = ()  # of --exit-check
    repeats: tuple[Finding, ...] = ()  # each further measurement
    traces: tuple[Trace, ...] = ()  # of each attempt, the main one and then its cross-checks
    attempts: tuple[Attempt, ...] = ()  # the first, and then one for each repeat
    starts: int = 0  # of the target, in all of them
    seconds: float = 0.0  # the cell's time
    machine: Machine | None = None  # if it may not be the result's
    variables: dict[str, str] | None = None  # the user's, that steer its allocator or its threads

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

    @cached_property
    def recordings(self) -> list[Recording]:
        return [trace.as_recording() for trace in self.traces]

    @property
    def conflicts(self) -> tuple[Conflict, ...] | None:
        """None unless the user's packages kept the build from being installed."""
        checks = self.attempts[0].checks if self.attempts else None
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
