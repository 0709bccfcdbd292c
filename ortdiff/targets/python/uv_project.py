"""Asks uv what a project that it has locked installs, as `uv run` would."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.environments.uv import Uv, cause_of_failure
from ortdiff.builds.index.pip_config import read_pip_config
from ortdiff.builds.requirements import Extra, Index, parse_line
from ortdiff.errors import InputError
from ortdiff.system.processes.supervisor import Supervisor
from ortdiff.targets.python.lock_files import Table, read_lock, read_toml

LOCK = "uv.lock"


def export_lock(folder: Path) -> list[Extra] | None:
    """None unless the folder has a lock, or is a member of a workspace that has one."""
    root = next((each for each in (folder, *folder.parents) if (each / LOCK).is_file()), None)
    if root is None:
        return None
    with tempfile.TemporaryDirectory(prefix="ortdiff-") as scratch:
        exported = Path(scratch, "pylock.toml")
        finished = Uv(Supervisor(), read_pip_config()).run(
            "export", "--frozen", "--quiet", "--directory", str(folder), "--output-file", str(exported)
        )
        if finished.status != 0 and root != folder:
            return None
        if finished.status != 0:
            raise InputError(f"{root / LOCK}: uv cannot export it: {cause_of_failure(finished)}")
        table = read_toml(exported)
    settings = {
        each: read_toml(each / "pyproject.toml").get("tool", {}).get("uv", {}) for each in (folder, root)
    }
    indexes = tuple(index for each in settings for index in _indexes(settings[each], each, table))
    overrides = (
        parse_line(line, str(root), root) for line in settings[root].get("override-dependencies", ())
    )
    return [
        *(
            replace(each, is_constraint=False, indexes=indexes)
            for each in read_lock(root / "pylock.toml", table)
        ),
        *(replace(each, is_override=True) for each in overrides if not each.is_ort),
    ]


def _indexes(settings: Table, folder: Path, exported: Table) -> Iterator[Index]:
    """Those that are on this machine, or that a locked package comes from."""
    used = {each.get("index", "").rpartition("://")[2].rstrip("/") for each in exported.get("packages", ())}
    for index in settings.get("index", ()):
        url, is_flat = index["url"], index.get("format") == "flat"
        if "://" not in url:
            yield Index((folder / url).resolve().as_uri(), index.get("name"), is_flat)
        elif url.startswith("file:") or url.rpartition("://")[2].rpartition("@")[2].rstrip("/") in used:
            yield Index(url, index.get("name"), is_flat)
