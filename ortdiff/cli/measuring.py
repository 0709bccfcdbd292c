"""The commands that measure. Each imports its workflow when it runs, to keep `--help` quick."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ortdiff.cli.flags import Format, Outputs, Provider, Providers, Verbose, Versions, joined, with_options
from ortdiff.targets.options import Options

if TYPE_CHECKING:
    from ortdiff.commands.observer import Observer
    from ortdiff.results.result import Result

_BUILD = "a release, latest, current, nightly, a wheel, or the python of an environment"


@with_options
def run(
    *,
    target: str | Sequence[str],
    versions: Versions = None,
    providers: Providers = None,
    fail_on: Annotated[
        list[str] | None,
        Option(
            metavar="WORDS",
            help="Exit 1 on this verdict, transition or memory budget: leak, appeared, 'peak>500MiB'.",
        ),
    ] = None,
    format: Format = None,
    output: Outputs = None,
    verbose: Verbose = False,
    options: Options,
) -> int:
    """Measure a target on each build and provider."""
    from ortdiff.cli.exit_codes import parse_fail_on
    from ortdiff.commands.run import run as workflow

    failing = parse_fail_on(fail_on or ())
    bound = partial(
        workflow,
        target,
        versions or None,
        joined(providers),
        budgets=failing.budgets,
        fails_on_leak="leak" in failing.words,
    )
    return _perform(bound, target, options, format, output, verbose, failing.words)


@with_options
def bisect(
    *,
    target: str | Sequence[str],
    versions: Versions = None,
    providers: Provider = None,
    metric: Annotated[str, Option(metavar="NAME", help="What to follow: leak or footprint.")] = "leak",
    exhaustive: Annotated[bool, Option("--exhaustive", help="Measure every build.")] = False,
    format: Format = None,
    output: Outputs = None,
    verbose: Verbose = False,
    options: Options,
) -> int:
    """Find where a leak appeared, was fixed or changed rate."""
    from ortdiff.commands.bisect import bisect as workflow

    bound = partial(workflow, target, versions or None, joined(providers), metric, exhaustive)
    return _perform(bound, target, options, format, output, verbose)


@with_options
def verify(
    *,
    target: str | Sequence[str],
    broken: Annotated[str, Option(metavar="BUILD", help=f"The build that leaks: {_BUILD}.")],
    fixed: Annotated[str, Option(metavar="BUILD", help="The build that is said to fix it.")],
    providers: Provider = None,
    find_release: Annotated[
        bool, Option("--find-release", help="Name the first release with the fix.")
    ] = False,
    format: Format = None,
    output: Outputs = None,
    verbose: Verbose = False,
    options: Options,
) -> int:
    """Check a claim that one build fixes the leak of another."""
    from ortdiff.commands.verify import verify as workflow

    bound = partial(workflow, target, broken, fixed, joined(providers), find_release)
    return _perform(bound, target, options, format, output, verbose)


@with_options
def advise(
    *,
    target: str | Sequence[str],
    current: Annotated[
        str,
        Option(
            metavar="BUILD", help=f"The build in use (default: the one that --project or -r pins): {_BUILD}."
        ),
    ] = "current",
    versions: Annotated[
        list[str] | None, Option(metavar="SPEC", help="The builds to choose from (default all).")
    ] = None,
    providers: Provider = None,
    format: Format = None,
    output: Outputs = None,
    verbose: Verbose = False,
    options: Options,
) -> int:
    """Say which release or setting to use, from measuring them."""
    from ortdiff.commands.advise import advise as workflow

    bound = partial(workflow, target, current, versions or None, joined(providers))
    return _perform(bound, target, options, format, output, verbose)


@with_options
def explain(
    *,
    target: str | Sequence[str],
    versions: Annotated[list[str], Option(metavar="BUILD[,BUILD]", help="One build, or two to compare.")],
    providers: Provider = None,
    format: Format = None,
    output: Outputs = None,
    verbose: Verbose = False,
    options: Options,
) -> int:
    """Say whose a leak is, and where its memory is allocated."""
    from ortdiff.commands.explain import explain as workflow

    return _perform(
        partial(workflow, target, versions, joined(providers)), target, options, format, output, verbose
    )


def _perform(
    workflow: "Callable[[Options, Observer], Result]",
    target: str | Sequence[str],
    options: Options,
    format: str | None,
    outputs: list[str] | None,
    verbose: bool,
    failing: Collection[str] = (),
) -> int:
    from ortdiff.cli.exit_codes import exit_code
    from ortdiff.cli.output import Destinations
    from ortdiff.cli.progress import showing_progress

    named = target if isinstance(target, str) else None
    destinations = Destinations.checked(format, outputs or (), options.json, filter(None, [named]))
    with showing_progress() as progress:
        result = workflow(replace(options, reports=tuple(destinations.files)), progress)
    try:
        destinations.show(result, progress.result_path, bool(failing or result.budgets), verbose)
    finally:
        destinations.write_files(result)
    return exit_code(result, failing)
