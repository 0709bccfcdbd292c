"""Extra packages, from `--with`, `-r` and `--project`, checked before anything is installed."""

import os
import re
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ortdiff.builds.compatibility import FIRST_AS_A_PLUGIN, ORT_PACKAGES
from ortdiff.builds.source_tree import tree_stamp
from ortdiff.errors import InputError
from ortdiff.results.redaction import without_credentials
from ortdiff.storage import file_sha256
from ortdiff.text_files import read_text

_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[\s=]*(.+)")
_INDEX_OPTION = re.compile(r"(-i|-f|--index-url|--extra-index-url|--find-links|--no-index|--trusted-host)\b")
_EDITABLE = re.compile(r"(-e|--editable)[\s=]*")
_ARCHIVES = (".whl", ".tar.gz", ".zip")
# A path or a URL, as in "name[gpu] @ file:///src/name ; python_version < '3.12'" or ".[gpu]".
_LOCATION = re.compile(
    r"(?:[\w.-]+\s*(?P<named>\[[^\]]*\])?\s*@\s*(?=file:))?(?P<where>.+?)(?:#egg=[\w.-]+)?"
    r"(?P<features>\[[\w.,\s-]*\])?(?:\s*;\s+(?P<marker>.+))?"
)


class Index(Struct, frozen=True):
    """One that a uv project names for some of its packages."""

    url: str
    name: str | None  # by which uv finds its login
    is_flat: bool


class Extra(Struct, frozen=True):
    requirement: str  # for local code, its file URL
    is_constraint: bool = False
    content_hash: str | None = None  # of local code, so that a change is never taken for what was measured
    is_editable: bool = False  # a folder whose modules are imported from where they lie
    needs_building: bool = True  # false for a folder that may be an application, and no package
    features: str = ""  # of local code, such as "[gpu]"
    marker: str = ""  # of local code
    is_override: bool = False  # it replaces what other packages ask for
    indexes: tuple[Index, ...] = ()  # beside pip's

    @property
    def name(self) -> str:
        """Normalised. It is empty for a folder, and for a URL that is not a wheel's."""
        if re.match(r"[\w+]+://", self.requirement):
            file = self.requirement.partition("#")[0].rpartition("/")[2]
            return canonicalize_name(re.split(r"-\d", file)[0]) if file.endswith(_ARCHIVES) else ""
        return canonicalize_name(re.split(r"[^\w.-]", self.requirement)[0])

    @property
    def is_numpy(self) -> bool:
        return self.name == "numpy"

    @property
    def is_ort(self) -> bool:
        plugin, named = FIRST_AS_A_PLUGIN.get(self.name), re.search(r"[=>]=\s*(\d+)", self.requirement)
        return self.name in ORT_PACKAGES and not (plugin and named and int(named[1]) >= plugin.major)


def parse_requirement(text: str, place: str, base: Path) -> Extra:
    extra = parse_line(text, place, base)
    if extra.is_ort:
        cure = "choose that with --versions"
        raise InputError(f"{place}: {extra.name} would replace the build under test; {cure}")
    return extra


def parse_line(text: str, place: str, base: Path) -> Extra:
    """As `parse_requirement`, but it may name an ORT package."""
    text = text.strip()
    editable = _EDITABLE.match(text)
    text = text[editable.end() :] if editable else text
    if local := _local_code(text, place, base):
        return replace(local, is_editable=bool(editable))
    if re.match(r"[\w+]+://", text):
        return Extra(text)
    try:
        return Extra(str(Requirement(text)))
    except InvalidRequirement:
        shown = without_credentials(text)
        raise InputError(f"{place}: {shown!r} is not a requirement such as 'pillow>=10'") from None


def _local_code(text: str, place: str, base: Path) -> Extra | None:
    found = _LOCATION.fullmatch(text)
    where = found["where"] if found else ""
    is_path = where.endswith(_ARCHIVES) or where.startswith((".", "~")) or re.search(r"[/\\]", where)
    if not found or not (where.startswith("file:") or (is_path and "://" not in where)):
        return None
    if where.startswith("file:"):
        from ortdiff.builds.index.listing import local_path  # slow to import

        path = base / local_path(where)
    else:
        path = base / os.path.expanduser(where)
    if not os.path.exists(path):
        raise InputError(f"{place}: no such file: {where}")
    features = found["named"] or found["features"] or ""
    return replace(local_extra(path), features=features, marker=found["marker"] or "")


def local_extra(path: Path) -> Extra:
    content_hash = file_sha256(path) if path.is_file() else tree_stamp(path)
    return Extra(path.resolve().as_uri(), content_hash=content_hash)


def read_requirements(path: Path, place: str, parents: tuple[Path, ...] = ()) -> list[Extra]:
    """With the lines that name an ORT package, which the caller must not install."""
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
            included = read_requirements(path.parent / include[2], here, (*parents, path.resolve()))
            if include[1] in ("-c", "--constraint"):
                included = [Extra(extra.requirement, is_constraint=True) for extra in included]
            extras += included
        elif _INDEX_OPTION.match(line):
            raise InputError(f"{here}: set indexes in pip's configuration, such as PIP_EXTRA_INDEX_URL")
        elif line:
            extras.append(parse_line(line, here, path.parent))
    return extras
