"""Starts the program that repro.py measures, and stops it as Ctrl-C would."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

CLEAN_UP_SECONDS = 5


def start(words: list[str], stdin: str = "", **options: Any) -> psutil.Popen:
    """In a process group of its own, so that `stop` reaches its children too, and only once."""
    for name in {"SIGINT", "SIGTERM", "SIGHUP"}.intersection(dir(signal)):
        signal.signal(getattr(signal, name), signal.default_int_handler)
    path = Path(__file__).resolve().parent / stdin if stdin else Path(os.devnull)
    if not path.exists():
        sys.exit(f"Add {stdin}, which is the program's standard input.")
    flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    with path.open("rb") as file:
        return psutil.Popen(words, stdin=file, start_new_session=True, creationflags=flags, **options)


def tree_of(program: psutil.Popen) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return [program, *program.children(recursive=True)]
    return []


def stop(program: psutil.Popen) -> None:
    """What has not ended after a few seconds is killed."""
    tree = tree_of(program)
    try:
        with contextlib.suppress(OSError, psutil.Error):
            if sys.platform == "win32":
                program.send_signal(signal.CTRL_BREAK_EVENT)
            else:
                os.killpg(program.pid, signal.SIGINT)
        psutil.wait_procs(tree, timeout=CLEAN_UP_SECONDS)
    finally:
        for process in tree:
            with contextlib.suppress(psutil.Error):
                process.kill()
