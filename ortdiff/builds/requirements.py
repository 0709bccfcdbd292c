"""Extra packages, from `--with` and `-r`, checked before anything is installed."""

import os
import re
from pathlib import Path

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ortdiff.builds.compatibility import ORT_PACKAGES
from ortdiff.errors import InputError
from ortdiff.privacy import without_credentials
from ortdiff.storage import file_sha256, short_hash
from ortdiff.text_files import read_text

_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[\s=]*(.+)")
_INDEX_OPTION = re.compile(r"(-i|-f|--index-url|--extra-index-url|--find-links|--no-index|--trusted-host)\b")


class Extra(Struct, frozen=True):
    requirement: str
    is_constraint: bool = False
    content_hash: str | None = None  # of a local wheel or project, so that a change gets a new environment

    @property
    def is_numpy(self) -> bool:
        return bool(re.match(r"numpy(?![\w.-])", self.requirement, re.IGNORECASE))


def parse_requirement(text: str, place: str, base: Path) -> Extra:
    text = text.strip()
    path = base / os.path.expanduser(text)
    if text.endswith((".whl", ".tar.gz", ".zip")) or text.startswith((".", "/", "~")):
        if os.path.exists(path):
            _refuse_ort(path.name.partition("-")[0] if path.is_file() else "", place)
            return Extra(path.resolve().as_uri(), content_hash=_content_hash(path))
        if "://" not in text:
            raise InputError(f"{place}: no such file: {text}")
    if re.match(r"[\w+]+://", text):
        _refuse_ort(text.rpartition("/")[2].partition("-")[0] if text.endswith(".whl") else "", place)
        return Extra(text)
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        shown = without_credentials(text)
        raise InputError(f"{place}: {shown!r} is not a requirement such as 'pillow>=10'") from None
    _refuse_ort(requirement.name, place)
    return Extra(str(requirement))


def read_requirements(
    path: Path, place: str, parents: tuple[Path, ...] = (), skips_ort: bool = False
) -> list[Extra]:
    if path.resolve() in parents:
        raise InputError(f"{place}: {path} includes itself")
    extras: list[Extra] = []
    pending = ""
    for number, raw in enumerate(read_text(path, place).splitlines(), start=1):
        pending += re.sub(r"(^|\s)#.*", "", raw)
        if pending.endswith("\\"):
            pending = pending[:-1]
            continue
        line, pending = re.sub(r"\s--hash[=\s]\S+", "", pending).strip(), ""
        here = f"{path}:{number}"
        if include := _INCLUDE.fullmatch(line):
            included = read_requirements(
                path.parent / include[2], here, (*parents, path.resolve()), skips_ort
            )
            if include[1] in ("-c", "--constraint"):
                included = [Extra(extra.requirement, is_constraint=True) for extra in included]
            extras += included
        elif _INDEX_OPTION.match(line):
            raise InputError(f"{here}: set indexes in pip's configuration, such as PIP_EXTRA_INDEX_URL")
        elif line and not (skips_ort and canonicalize_name(re.split(r"[^\w.-]", line)[0]) in ORT_PACKAGES):
            extras.append(parse_requirement(re.sub(r"^(-e|--editable)\s+", "", line), here, path.parent))
    return extras


def _refuse_ort(name: str, place: str) -> None:
    if canonicalize_name(name) in ORT_PACKAGES:
        raise InputError(f"{place}: {name} would replace the build under test; choose that with --versions")


def _content_hash(path: Path) -> str:
    if path.is_file():
        return file_sha256(path)
    stamps = []
    for folder, subfolders, files in os.walk(path):
        subfolders[:] = sorted(
            name for name in subfolders if not re.match(r"\.|__py|build$|.*\.egg-info", name)
        )
        stamps += [(name, os.lstat(os.path.join(folder, name)).st_mtime_ns) for name in sorted(files)]
    return short_hash(repr(stamps).encode())
