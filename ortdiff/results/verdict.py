"""The verdicts, and the failures that take the place of a measurement."""

from enum import StrEnum

from msgspec import Struct


class Verdict(StrEnum):
    LEAK = "leak"
    RETAINED = "retained"
    BOUNDED = "bounded"
    CLEAN = "clean"
    INCONCLUSIVE = "inconclusive"
    UNAVAILABLE = "unavailable"
    UNSUPPORTED = "unsupported"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    ERROR = "error"

    @property
    def is_evidence(self) -> bool:
        """Whether it says anything for or against a leak."""
        return self is Verdict.LEAK or self.rules_out_leak

    @property
    def rules_out_leak(self) -> bool:
        return self in (Verdict.RETAINED, Verdict.BOUNDED, Verdict.CLEAN)


class Conflict(Struct, frozen=True):
    """A package that a release needs in a version which the user's pin rules out."""

    package: str
    needed: str  # a specifier, such as ">=4.25.8"
    pinned: str

    def __str__(self) -> str:
        return f"{self.package}{self.needed}, and you pin {self.pinned.removeprefix('==')}"


class Failure(Struct, frozen=True):
    """Something that went wrong, with a message in whole sentences, as an exception would have."""

    verdict: Verdict
    reason: str
    traceback: str | None = None
    missing_attribute: str | None = None
    # Set if the user's packages block the build. It is empty if they do so only through their dependencies.
    conflicts: tuple[Conflict, ...] | None = None
