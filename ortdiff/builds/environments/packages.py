"""Lists the Python packages of an environment."""

from pathlib import Path

from packaging.utils import canonicalize_name

from ortdiff.builds.compatibility import ORT_PACKAGES


def packages_of(python: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those from an index and the others, as "name==version", less ORT and ortdiff's links to folders."""
    found: dict[bool, set[str]] = {False: set(), True: set()}
    for lib in ("lib/*", "Lib"):
        for folder in python.parent.parent.glob(f"{lib}/*-packages/*.dist-info"):
            name, _, version = folder.stem.rpartition("-")
            if (name := canonicalize_name(name)) not in ORT_PACKAGES and "ortdiff-project-" not in name:
                found[(folder / "direct_url.json").exists()].add(f"{name}=={version}")
    return tuple(sorted(found[False])), tuple(sorted(found[True]))
