"""`ortdiff report`."""

from typing import Annotated

from typer import Argument

from ortdiff.cli.flags import Format, Outputs


def report(
    results: Annotated[
        list[str], Argument(metavar="RESULT.json...", help="Several are joined into one matrix.")
    ],
    format: Format = None,
    output: Outputs = None,
) -> None:
    """Draw a saved result, without measuring."""
    from ortdiff.cli.output import Destinations
    from ortdiff.workflows.merge import load_results

    destinations = Destinations.checked(format, output or (), results)
    result = load_results(results)
    destinations.write_files(result)
    if not destinations.files:
        destinations.show(result)
