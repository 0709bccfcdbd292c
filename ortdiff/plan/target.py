"""What is measured."""

from enum import StrEnum

from msgspec import Struct, field

from ortdiff.builds.requirements import Extra


class Kind(StrEnum):
    SCENARIO = "scenario"
    MODEL = "model"  # a generated scenario
    SCRIPT = "script"
    COMMAND = "command"


class Command(Struct, frozen=True, kw_only=True):
    """Any program. Each word may hold placeholders."""

    words: tuple[str, ...]
    prepare: tuple[tuple[str, ...], ...] = ()
    count: str | None = None  # a pattern for the lines that mark iterations
    load: tuple[str, ...] = ()  # makes the program a server, and a run of this a round
    ready: str | None = None
    # One of "c", "cpp", "java", "javascript", "go", "rust", "csharp" and "python"; None if nothing tells.
    language: str | None = None

    def mentions(self, placeholder: str) -> bool:
        words = (*self.words, *self.load, *(word for step in self.prepare for word in step))
        return any(f"{{{placeholder}}}" in word for word in words)


class Target(Struct, frozen=True):
    name: str
    path: str  # of the Python file; for a command, the folder that it runs in
    sha256: str
    kind: Kind = Kind.SCENARIO
    is_builtin: bool = False
    files: dict[str, str] = field(default_factory=dict)  # a model and its data: path to SHA-256
    arguments: tuple[str, ...] = ()  # of a script
    extras: tuple[Extra, ...] = ()  # that the file asks for itself
    command: Command | None = None
    folder: str | None = None  # to run in, on a machine that does not have the user's
