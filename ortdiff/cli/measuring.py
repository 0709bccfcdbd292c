"""The commands that measure. Each imports its workflow when it runs, to keep `--help` quick."""

from typing import Annotated

from typer import Option

from ortdiff.cli.flags import Providers, Target, Versions, with_options
from ortdiff.plan.options import Options


@with_options
def run(
    *,
    target: Target,
    versions: Versions = None,
    providers: Providers = None,
    fail_on: Annotated[
        list[str] | None,
        Option(metavar="WORDS", help="Exit 1 on this verdict or transition, such as leak or appeared."),
    ] = None,
    options: Options,
) -> int:
    """Measure a scenario on each build and provider."""
    from ortdiff.cli.exit_codes import exit_code, parse_fail_on
    from ortdiff.cli.output import show_result
    from ortdiff.cli.progress import showing_progress
    from ortdiff.workflows.run import run as run_matrix

    failing = parse_fail_on(fail_on or ())
    with showing_progress() as progress:
        result = run_matrix(target, versions, providers, options, progress)
    show_result(result, progress.result_path)
    return exit_code(result, failing)
