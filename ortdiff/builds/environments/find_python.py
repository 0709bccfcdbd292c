"""A script that prints the path of an installed CPython as JSON, or exits with status 1 if there is none.

Usage: find_python.py VERSION CACHE_FOLDER

It calls python-discovery, the library with which virtualenv finds interpreters.
"""

import json
import os
import sys
from pathlib import Path

from python_discovery import DiskCache, get_interpreter


def main(version: str, cache_folder: str) -> int:
    cache = DiskCache(Path(cache_folder))
    # Search without PATH first, so that a Python installed by uv is preferred, as uv itself prefers it.
    # The choice has to be stable, because the interpreter's path is part of an environment's cache key.
    for env in ({**os.environ, "PATH": ""}, os.environ):
        if found := get_interpreter(f"cpython{version}", cache=cache, env=env):
            sys.stdout.write(f"\n{json.dumps(found.system_executable)}\n")
            return 0
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
