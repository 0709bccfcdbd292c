"""When a script fails for want of one module, names all that it lacks, so that one more run is enough."""

import re
import shlex

from msgspec.structs import replace

from ortdiff.builds.environments.import_check import TIMEOUT_S
from ortdiff.measure.program.source import ProgramSource
from ortdiff.model.build import Origin
from ortdiff.model.measurement import Measurement
from ortdiff.model.verdict import Failure, Verdict

_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
_LIST_MISSING = (
    "import importlib.util, sys\n"
    "print('missing:', *(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))"
)


def with_missing_modules(measurement: Measurement, source: ProgramSource) -> Measurement:
    """Only the environment can tell, since any package may bring any module."""

    def reworded(failure: Failure | None) -> Failure | None:
        first = _NO_MODULE.search(failure.reason) if failure and failure.verdict is Verdict.ERROR else None
        return replace(failure, reason=_reason(first[1], source)) if failure and first else failure

    checks = measurement.checks
    return replace(
        measurement,
        recordings=tuple(replace(each, failure=reworded(each.failure)) for each in measurement.recordings),
        checks=checks and replace(checks, failure=reworded(checks.failure)),
    )


def _reason(first: str, source: ProgramSource) -> str:
    environment, imports = source.environment, source.spec.target.imports
    names = [each.module.partition(".")[0] for each in imports]
    command = [str(environment.python), "-I", "-c", _LIST_MISSING, *names]
    output = source.supervisor.run(command, environment.variables(), TIMEOUT_S).output
    listed = re.search(r"^missing:(.*)", output, re.MULTILINE)
    missing = list(dict.fromkeys([first, *(listed[1].split() if listed else ())]))
    packages = {each.module: each.package for each in imports}
    lacks = f"The script imports {', '.join(missing)}, which the environment lacks"
    if source.spec.recipe.source is Origin.ENVIRONMENT:
        return f"{lacks}; ortdiff never changes an existing one, so install there."
    flags = shlex.join(word for name in missing for word in ("--with", packages.get(name) or name))
    return f"{lacks}. Check that the packages have these names, and add: {flags}"
