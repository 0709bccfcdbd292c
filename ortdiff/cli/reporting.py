"""`ortdiff report`."""

from typing import Annotated

from typer import Argument, Option

from ortdiff.cli.flags import Format, Outputs


def report(
    results: Annotated[
        list[str], Argument(metavar="RESULT.json...", help="Several are joined into one matrix.")
    ],
    format: Format = None,
    output: Outputs = None,
    json: Annotated[
        str | None, Option("--json", metavar="FILE", help="Save the joined or rejudged result.")
    ] = None,
    rejudge: Annotated[
        bool, Option("--rejudge", help="Judge the stored recordings again, by this release's rule.")
    ] = False,
) -> None:
    """Draw a saved result, without measuring."""
    from ortdiff.cli.output import Destinations
    from ortdiff.plan.outputs import writable_file
    from ortdiff.privacy.secrets import Secrets
    from ortdiff.results.convert import from_saved
    from ortdiff.results.file import load_result, replaceable, save_result
    from ortdiff.results.privacy import fit_to_save
    from ortdiff.workflows.merge import join_results
    from ortdiff.workflows.rejudge import rejudge_and_join

    destinations = Destinations.checked(format, output or (), json, results)
    saved = None if json is None else replaceable(writable_file(json, "--json", results))
    loaded = [from_saved(load_result(path)) for path in results]
    result = rejudge_and_join(results, loaded) if rejudge else join_results(results, loaded)
    result = fit_to_save(result, Secrets())  # a file of an earlier release may hold some
    if saved:
        save_result(result, saved)
    destinations.write_files(result)
    if not destinations.files:
        destinations.show(result)
