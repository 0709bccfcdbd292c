"""The entry point: wires the commands, and turns every failure into one line and an exit code."""

import errno
import gc
import os
import re
import sys
from typing import Annotated

import typer

from ortdiff import __version__
from ortdiff.cli import listing, measuring, reporting, watching
from ortdiff.cli.help import Command, Group
from ortdiff.cli.streams import guard_streams
from ortdiff.errors import InputError, OrtdiffError

app = typer.Typer(
    cls=Group,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    measuring.run,
    measuring.bisect,
    measuring.verify,
    measuring.advise,
    measuring.explain,
    watching.watch,
    reporting.report,
    listing.scenarios,
    listing.envs,
    listing.doctor,
):
    app.command(cls=Command)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"ortdiff {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure ONNX Runtime memory leaks across releases and execution providers."""


def main() -> None:
    guard_streams()
    gc.set_threshold(50_000)  # the default spends a tenth of a short command on scanning fresh imports
    try:
        ours, theirs = _split(sys.argv[1:] or ["--help"])
        code = typer.main.get_command(app).main(ours, "ortdiff", standalone_mode=False, obj=theirs)
    except (Exception, KeyboardInterrupt) as error:
        code = _report(error)
    gc.freeze()  # or they are scanned again at exit
    sys.exit(int(code or 0))


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """What follows -- belongs to the target, and typer would not say where it began."""
    cut = words.index("--") if "--" in words and words[0] != "report" else len(words)
    return _with_inputs_repeated(words[:cut]), words[cut + 1 :]


def _with_inputs_repeated(words: list[str]) -> list[str]:
    """A shell turns `--inputs *.npz` into many words, and typer gives an option only one."""
    ours: list[str] = []
    for word in words:
        is_another = ours[-2:-1] == ["--inputs"] and re.search(
            r"\.(npz|pb)$|test_data_set_\d+/?$", word, re.I
        )
        ours += ["--inputs", word] if is_another and not word.startswith("-") else [word]
    return ours


def _report(error: BaseException) -> int:
    from ortdiff.cli.exit_codes import Exit
    from ortdiff.reports.text import one_line
    from ortdiff.text_files import readable

    if isinstance(error, KeyboardInterrupt | typer.Abort):
        return Exit.INTERRUPTED
    code, message = Exit.CANNOT_TELL, str(error)
    if isinstance(error, InputError):
        code = Exit.BAD_INPUT
    elif format_message := getattr(error, "format_message", None):  # typer does not export its usage errors
        code, message = Exit.BAD_INPUT, format_message()
    elif os.environ.get("ORTDIFF_DEBUG"):
        sys.excepthook(type(error), error, error.__traceback__)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += "; run 'ortdiff envs --prune', or set ORTDIFF_CACHE to move the cache"
    elif not isinstance(error, OrtdiffError | OSError):
        message = f"internal failure: {error!r}; set ORTDIFF_DEBUG=1 for the traceback"
    message = re.sub(r"\\udc([89a-f][0-9a-f])", r"\\x\1", message)  # as repr spells a byte that is not UTF-8
    typer.echo(f"ortdiff: {one_line(readable(message))}", err=True)
    return code
