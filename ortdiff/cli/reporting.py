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
    json: Annotated[str | None, Option("--json", metavar="FILE", help="Save the joined result.")] = None,
) -> None:
    """Draw a saved result, without measuring."""
    from ortdiff.cli.output import Destinations
    from ortdiff.plan.outputs import writable_file
    from ortdiff.results.file import save_result
    from ortdiff.workflows.merge import load_results

    destinations = Destinations.checked(format, output or (), results)
    joined = None if json is None else writable_file(json, "--json", results)
    result = load_results(results)
    if joined:
        save_result(result, joined)
    destinations.write_files(result)
    if not destinations.files:
        destinations.show(result)
