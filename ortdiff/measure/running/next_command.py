"""The `ortdiff run` command that would measure a running process from inside."""

import contextlib
import os
import re
import shlex
from pathlib import Path

import psutil

from ortdiff.measure.running.loaded import Loaded
from ortdiff.results.redaction import scrubbed, without_secret_arguments

_SOURCE_FILES = (".js", ".mjs", ".java")


def next_command(process: psutil.Process, loaded: Loaded) -> str | None:
    """LOAD stands for the user's own load generator. None if the command line may not be read."""
    try:
        words = without_secret_arguments([word for word in process.cmdline() if word])
    except psutil.Error:
        return None
    if not words:
        return None
    ours = ["ortdiff", "run", *["--load", "LOAD"] * _listens(process)]
    library, versions = loaded.library, loaded.version or "latest"
    source = next((i for i, word in enumerate(words) if word.endswith(_SOURCE_FILES)), None)
    if re.match(r"python|pypy", os.path.basename(words[0]), re.IGNORECASE):
        versions, words = _python_that_has(library) or versions, ["{python}", *words[1:]]
    elif loaded.runtime in ("java", "javascript"):
        ours, words = (ours, words) if source is None else ([*ours, words[source]], words[source + 1 :])
    elif library:  # the placeholder is what makes ortdiff put that library on the search path
        versions, words = str(library.parent), ["env", "ORT_LIB={ort_lib}", *words]
    return scrubbed(shlex.join([*ours, "--versions", versions, *(["--"] if words else []), *words]))


def _listens(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return any(each.status == psutil.CONN_LISTEN for each in process.net_connections())
    return False


def _python_that_has(library: Path | None) -> str | None:
    """Of the environment that the library lies in, which has the program's other packages too."""
    pythons = (
        up / name
        for up in (library.parents if library else ())
        for name in ("bin/python", "Scripts/python.exe")
    )
    return next((str(path) for path in pythons if os.path.exists(path)), None)
