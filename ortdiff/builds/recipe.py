"""A build, described so that any machine can provide it."""

from msgspec import Struct

from ortdiff.builds.requirements import Extra
from ortdiff.results.build import Binding, Origin
from ortdiff.results.verdict import Conflict, Verdict


class Varied(Struct, frozen=True):
    """The release of the package that --package names. It is installed over any pin."""

    package: str
    version: str
    source: Origin
    label: str
    extra: Extra


class Recipe(Struct, frozen=True, kw_only=True):
    source: Origin
    package: str
    version: str
    label: str = ""
    python: str | None = None  # such as "3.11"; None if the build needs no Python installed for it
    path: str | None = None  # of the wheel, or of the existing environment's python
    sha256: str | None = None  # of that wheel, or of that environment's extension module
    extras: tuple[Extra, ...] = ()
    headers: bool = False  # whether a command compiles against it
    libraries: tuple[str, ...] = ()  # requirements that the provider loads: CUDA, cuDNN, a plugin
    binding: Binding | None = None  # whose registry has the package, if that is not the Python index
    with_cuda: bool = False  # for a binding: npm has one package, which downloads its CUDA provider
    varied: Varied | None = None  # the other fields are then those of the ORT that is held

    @property
    def row(self) -> "Recipe | Varied":
        """What differs from one row of the matrix to the next."""
        return self.varied or self

    @property
    def name(self) -> str:
        return self.row.label or self.row.version


class BuildError(Exception):
    """A build could not be provided. Only the cells that need this build fail."""

    def __init__(
        self,
        reason: str,
        verdict: Verdict = Verdict.ERROR,
        output: str | None = None,
        conflicts: tuple[Conflict, ...] | None = None,
    ) -> None:
        super().__init__(reason)
        self.verdict = verdict
        self.output = output
        self.conflicts = conflicts
