"""Finds libonnxruntime and its headers: in a wheel's environment, a conda prefix or a release archive."""

import re
from dataclasses import dataclass
from pathlib import Path

_LIBRARY = re.compile(r"libonnxruntime(\.so(\.[\d.]+)?|(\.[\d.]+)?\.dylib)|onnxruntime\.dll")
_LIBRARY_FOLDERS = ("lib", "lib64", "Library/bin", ".")
_LINK_NAMES = {
    ".so": ("libonnxruntime.so", "libonnxruntime.so.1"),
    ".dylib": ("libonnxruntime.dylib", "libonnxruntime.1.dylib"),
}


@dataclass(frozen=True)
class Native:
    library: Path | None = None
    headers: Path | None = None
    headers_version: str | None = None  # if they came apart from the library


def find_library(root: Path) -> Path | None:
    return next(filter(None, (library_in(root / folder) for folder in _LIBRARY_FOLDERS)), None)


def library_in(folder: Path) -> Path | None:
    found = [
        path for path in folder.glob("*onnxruntime.*") if _LIBRARY.fullmatch(path.name) and path.is_file()
    ]
    return max(found, key=lambda path: len(path.name), default=None)


def find_headers(root: Path) -> Path | None:
    return next((path.parent for path in root.glob("include/**/onnxruntime_c_api.h")), None)


def version_of(root: Path, library: Path) -> str | None:
    stamp = root / "VERSION_NUMBER"
    texts = [library.resolve().name, stamp.read_text(errors="replace") if stamp.is_file() else "", root.name]
    return next((found[0] for text in texts if (found := re.search(r"\d+\.\d+\.\d+", text))), None)


def linkable(library: Path, folder: Path) -> Path:
    """Returns a path to the library in a folder that also has the names that linked programs look for.

    A wheel has only the fully versioned name, so for a wheel this creates symbolic links in `folder`.
    """
    suffix = next((each for each in _LINK_NAMES if each in library.suffixes), None)
    if suffix is None or all((library.parent / name).exists() for name in _LINK_NAMES[suffix]):
        return library
    folder.mkdir(exist_ok=True)
    links = {path.name: path for path in library.parent.glob(f"lib*{suffix}*")}
    links |= dict.fromkeys(_LINK_NAMES[suffix], library)
    for name, path in links.items():
        (folder / name).symlink_to(path)
    return folder / library.name
