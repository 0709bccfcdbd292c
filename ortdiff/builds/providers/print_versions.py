"""A script that loads NVIDIA's libraries by name, and prints the number that each gives for its version.

Usage: print_versions.py KEY=LIBRARY...

It is run with a cell's variables, so that the loader finds the copies that the cell gets.
"""

import contextlib
import ctypes
import sys


def _number(key: str, library: ctypes.CDLL) -> int:
    if key == "cuda":
        library.cudaRuntimeGetVersion(ctypes.byref(number := ctypes.c_int()))
        return number.value
    return int(library.cudnnGetVersion() if key == "cudnn" else library.getInferLibVersion())


if __name__ == "__main__":
    for key, _, name in (argument.partition("=") for argument in sys.argv[1:]):
        with contextlib.suppress(OSError, AttributeError):
            # On Windows, only this mode searches PATH.
            sys.stdout.write(f"\n{key}={_number(key, ctypes.CDLL(name, winmode=0))}\n")
            sys.stdout.flush()  # the next library may crash
