"""Which package a library or a source file is part of."""

import functools
import re
from pathlib import Path

_OF_NPM = re.compile(r".*/node_modules/((?:@[^/]+/)?[^/]+)/")
_OF_CARGO = re.compile(r".*/registry/src/[^/]+/([^/]+?)-\d+\.\d+\.[^/]+/")
_OF_PYTHON = re.compile(r"(.*/(?:site|dist)-packages)/(.+)")


@functools.cache
def package_of(path: str) -> str | None:
    """A Python distribution, an npm package or a crate. A jar's library is unpacked, and so tells nothing."""
    if found := _OF_PYTHON.match(path):
        for record in Path(found[1]).glob("*.dist-info/RECORD"):
            if found[2] in record.read_text(errors="replace"):
                return re.sub(r"[-_.]+", "-", record.parent.name.partition("-")[0]).lower()
    return found[1] if (found := _OF_NPM.match(path) or _OF_CARGO.match(path)) else None
