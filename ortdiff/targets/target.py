"""What is measured."""

from enum import StrEnum
from pathlib import Path

from msgspec import Struct, field

from ortdiff.builds.requirements import Extra
from ortdiff.results.build import Binding
from ortdiff.results.facts import Facts

# Placeholders that ortdiff itself puts in a command, for what is made for each build.
PROGRAM = "{ortdiff_program}"
CLASS_PATH = "{ortdiff_class_path}"
JAR = "{ortdiff_jar}"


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
    binding: Binding | None = None  # set if ortdiff installs it, and takes the rows from its registry
    source: str | None = None  # the path of the file that ortdiff compiles or lays out for each build
    project: str | None = None  # the folder of the package.json or pom.xml that is built in a copy

    @property
    def runs_in_a_copy(self) -> bool:
        return bool(self.prepare or self.project)

    @property
    def needs_headers(self) -> bool:
        return self.mentions("ort_include") or (self.source is not None and self.binding is None)

    @property
    def needs_library(self) -> bool:
        return self.needs_headers or self.mentions("ort_lib")

    def mentions(self, placeholder: str) -> bool:
        words = (*self.words, *self.load, *(word for step in self.prepare for word in step))
        return any(f"{{{placeholder}}}" in word for word in words)


class Import(Struct, frozen=True):
    module: str
    package: str | None  # that has it, if that is well known


class Target(Struct, frozen=True):
    name: str
    path: str  # of the Python file; for a command, the folder that it runs in
    sha256: str
    kind: Kind = Kind.SCENARIO
    is_builtin: bool = False
    files: dict[str, str] = field(default_factory=dict)  # a model and its data: path to SHA-256
    arguments: tuple[str, ...] = ()  # of a script
    stdin: str | None = None  # the path of the file that each start reads
    extras: tuple[Extra, ...] = ()  # that the file asks for itself
    pythons: str = ""  # that it allows, as a specifier
    command: Command | None = None
    folder: str | None = None  # to run in: for a notebook, or on a machine that does not have the user's
    original: str | None = None  # the notebook or the Markdown file that the script was made from
    code: str | None = None  # of that file, as the user wrote it
    imports: tuple[Import, ...] = ()  # of a script, less the standard library and its own modules
    notes: tuple[str, ...] = ()  # on what was chosen or left out, for the report
    versions: tuple[str, ...] = ()  # that an issue says it is about

    @property
    def takes_steps(self) -> bool:
        """Whether ortdiff's own program runs its loop."""
        return self.kind in (Kind.SCENARIO, Kind.MODEL)

    def language_by(self, facts: Facts) -> str | None:
        """What was seen to run ORT counts for more than what the command's words suggest."""
        return (facts.runtime or self.command.language) if self.command else "python"

    @property
    def binding(self) -> Binding | None:
        return self.command.binding if self.command else None

    @property
    def command_lines(self) -> tuple[tuple[str, ...], ...]:
        """All the words that it is given."""
        if (command := self.command) is None:
            return (self.arguments,)
        return command.words, command.load, *command.prepare, *([(command.ready,)] if command.ready else [])

    @property
    def working_directory(self) -> Path:
        return Path(self.path) if self.command else Path(self.folder or Path.cwd())
