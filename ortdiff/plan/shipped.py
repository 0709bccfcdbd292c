"""The matrices that come with ortdiff."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel has them inside the package, and a checkout beside it.
_FOLDER = next(filter(Path.is_dir, [_PACKAGE / "matrices"]), _PACKAGE.parent / "matrices")


def shipped_matrices() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_FOLDER.glob("*.toml"))}


def find_shipped(text: str) -> Path | None:
    """By NAME.toml or matrices/NAME.toml, as the docs write them, from any folder."""
    path = Path(text.strip())
    is_named = path.suffix == ".toml" and path.parent in (Path(), Path("matrices"))
    return shipped_matrices().get(path.stem) if is_named else None
