"""Starts ortdiff in a new process that has its imports behind it, which take most of a short test's time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Python reads these as it starts, so a test that changes one gets a new interpreter.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
_MODULES = [
    *("numpy.ma", "pypi_simple", "typer._adapters", "ortdiff.cli.main", "ortdiff.cli.output"),
    *("ortdiff.cli.progress", "ortdiff.measure.program.accounts", "ortdiff.reports.terminal"),
    *(f"ortdiff.commands.{name}" for name in ("run", "bisect", "verify", "advise", "explain")),
]
COMMAND = [sys.executable, "-m", "ortdiff"]
_servers_variables = None


def _read_at_start(variables):
    return {name: value for name, value in variables.items() if name.startswith(_READ_AT_START)}


def start_server():
    global _servers_variables
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(_MODULES)
    forkserver.ensure_running()
    _servers_variables = _read_at_start(os.environ)


def run_ortdiff(words, variables, timeout=900):
    """Its exit status, output and errors."""
    if _read_at_start(variables) != _servers_variables:
        done = subprocess.run(
            [*COMMAND, *words],
            env={"PYTHONIOENCODING": "utf-8"} | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        return done.returncode, done.stdout, done.stderr
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "out"), Path(folder, "err")
        process = multiprocessing.get_context("forkserver").Process(
            target=_main, args=(words, variables, streams)
        )
        process.start()
        process.join(timeout)
        process.kill()
        assert process.exitcode is not None, f"ortdiff did not end in {timeout} s"
        return process.exitcode, *(path.read_text("utf-8") for path in streams)


def _main(words, variables, streams):
    from ortdiff.cli.main import main

    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir, sys.argv = None, ["ortdiff", *words]
    for descriptor, stream, path in zip((1, 2), (sys.stdout, sys.stderr), streams, strict=True):
        with path.open("wb") as file:
            os.dup2(file.fileno(), descriptor)
        stream.reconfigure(encoding="utf-8")
    main()
