"""`ortdiff watch`."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

from ortdiff.cli.flags import Format, Outputs, Verbose


def watch(
    pid: Annotated[int, Argument(metavar="PID", help="It is sampled with its children, and never changed.")],
    duration: Annotated[
        str | None,
        Option(metavar="TIME", help="Watch for this long (default: until the evidence is in, or 10m)."),
    ] = None,
    json: Annotated[
        str | None, Option("--json", metavar="FILE", help="Save the result here, not in the cache.")
    ] = None,
    format: Format = None,
    output: Outputs = None,
    verbose: Verbose = False,
) -> int:
    """Tell whether a process that is already running leaks."""
    from ortdiff.cli.exit_codes import Exit, exit_code
    from ortdiff.cli.output import Destinations
    from ortdiff.cli.progress import showing_progress
    from ortdiff.commands.watch import watch as workflow

    destinations = Destinations.checked(format, output or (), json, _files_of(pid))
    with _interruption() as interrupted, showing_progress() as progress:
        result = workflow(pid, duration, json, progress, interrupted.is_set)
    try:
        destinations.show(result, progress.result_path, verbose=verbose)
    finally:
        destinations.write_files(result)
    return Exit.INTERRUPTED if interrupted.is_set() else exit_code(result)


def _files_of(pid: int) -> Iterator[str]:
    """Those that its command names, and those that it has open."""
    import psutil

    with contextlib.suppress(psutil.Error, ValueError, OverflowError):  # the workflow says what is wrong
        process = psutil.Process(pid)
        yield from (os.path.join(process.cwd(), word.rpartition("=")[2]) for word in process.cmdline())
        yield from (file.path for file in process.open_files())


@contextlib.contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Ctrl-C ends the watch at its next sample, so that there is still a verdict."""
    interrupted = threading.Event()
    before = {
        each: signal.signal(each, lambda *_: interrupted.set()) for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield interrupted
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
