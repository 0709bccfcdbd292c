"""Builds the native probe on first use, into the cache. Installing ortdiff needs no compiler."""

import importlib.util
import os
import platform
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from ortdiff.results.facts import Unprobed
from ortdiff.storage import cache_dir, held, short_hash
from ortdiff.system.processes.supervisor import Supervisor

SOURCES = Path(__file__).parents[1] / "agents" / "native"
FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread")
LIBRARIES = ("-ldl", "-lm")
NAME = "libortdiff_probe.so"
_MACHINES = ("x86_64", "aarch64")  # whose calling conventions it relies on
_TIMEOUT_S = 300


def provide_probe(supervisor: Supervisor, traces: bool = False, counts_cuda: bool = False) -> Path | Unprobed:
    """The library, or why there is none. With `traces`, it can also remember the stack of each block."""
    libc = platform.libc_ver()
    if sys.platform != "linux" or platform.machine() not in _MACHINES or libc[0] != "glibc":
        return Unprobed.PLATFORM
    flags = ["-DTRACE"] * traces + ["-DCUDA"] * counts_cuda
    sources = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    key = short_hash(sources + repr((FLAGS, flags, platform.machine(), libc)).encode())
    library = cache_dir("probe") / key / NAME
    with held(f"probe-{key}.lock", supervisor.check):
        return (
            library if library.is_file() else compile_library(SOURCES.glob("*.c"), flags, library, supervisor)
        )


def compile_library(
    sources: Iterable[Path], flags: Sequence[str], library: Path, supervisor: Supervisor
) -> Path | Unprobed:
    if not (compiler := _compiler()):
        return Unprobed.NO_COMPILER
    library.parent.mkdir(exist_ok=True)
    partial = library.with_suffix(".partial")
    command = [*compiler, *FLAGS, *flags, *map(str, sorted(sources)), *LIBRARIES, "-o", str(partial)]
    if supervisor.run(command, os.environ, _TIMEOUT_S).status != 0:
        return Unprobed.BUILD_FAILED
    return partial.replace(library)


def _compiler() -> list[str] | None:
    if found := next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None):
        return [found]
    return [sys.executable, "-m", "ziglang", "cc"] if importlib.util.find_spec("ziglang") else None
