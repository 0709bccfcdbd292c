"""Whether this machine has the toolchain that a command needs, known before anything is downloaded."""

from ortdiff.builds.providers.readiness import Obstacle
from ortdiff.builds.recipe import BuildError
from ortdiff.builds.toolchains import find_compiler, lacking_among
from ortdiff.results.build import Binding
from ortdiff.targets.cells import CellSpec

# To run a program, to compile a source file, and to build a project. A cached build needs no npm or Maven.
_TOOLS = {Binding.NODE: ("node", "node", "npm"), Binding.JAVA: ("java", "javac", "mvn")}


def missing_toolchain(spec: CellSpec) -> Obstacle | None:
    command = spec.target.command
    if command is None:
        return None
    if command.source and not command.binding:
        try:
            find_compiler(command.language or "cpp")
        except BuildError as error:
            return Obstacle(str(error), str(error))
    # A Python package, or an earlier step of --prepare, may bring a program.
    programs = [] if spec.recipe.extras else [(*command.prepare, command.words)[0][0]]
    if command.binding:
        runtime, compiler, builder = _TOOLS[command.binding]
        programs += [
            runtime,
            *([compiler] if command.source else []),
            *([builder] if command.project else []),
        ]
    reason = lacking_among(programs)
    return Obstacle(reason, reason) if reason else None
