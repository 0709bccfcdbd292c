"""`ortdiff report`."""

from typing import Annotated

from typer import Argument, Option

from ortdiff.cli.flags import Format, Outputs, Verbose


def report(
    results: Annotated[
        list[str], Argument(metavar="RESULT.json...", help="Several are joined into one matrix.")
    ],
    format: Format = None,
    output: Outputs = None,
    verbose: Verbose = False,
    json: Annotated[str | None, Option("--json", metavar="FILE", help="Save the joined result.")] = None,
) -> None:
    """Draw a saved result, without measuring."""
    from ortdiff.cli.output import Destinations
    from ortdiff.commands.merge import join_results
    from ortdiff.results.file import load_result, replaceable, save_result
    from ortdiff.results.redaction.secrets import Secrets
    from ortdiff.results.sharing import fit_to_save
    from ortdiff.targets.writable import writable_file

    destinations = Destinations.checked(format, output or (), json, results)
    saved = None if json is None else replaceable(writable_file(json, "--json", results))
    loaded = [load_result(path) for path in results]
    result = join_results(results, loaded)
    result = fit_to_save(result, Secrets())  # a file of an earlier release may hold some
    if saved:
        save_result(result, saved)
    destinations.write_files(result)
    if not destinations.files:
        destinations.show(result, verbose=verbose)
