"""Writes the files of an export, each without its secrets and private folders."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ortdiff.errors import InputError
from ortdiff.results.redaction.folders import CUT, without_folders
from ortdiff.results.redaction.literals import language_of_file
from ortdiff.results.redaction.secrets import HIDDEN, Secrets
from ortdiff.storage import file_sha256
from ortdiff.targets.model.scenario import SUFFIXES as MODEL_SUFFIXES
from ortdiff.targets.writable import is_same_file, writable_file
from ortdiff.text_files import decoded
from ortdiff.units import MIB

_LARGEST_TEXT_BYTES = 16 * MIB  # a larger file would take long to search
_CONTENTS = ".ortdiff-repro.json"  # the SHA-256 of each file that was written
_CURE = "name a new or empty folder"


def repro_folder(given: str | Path, used: Iterable[str | Path]) -> Path:
    """Checked before measuring. `used` are the command's inputs and its other outputs."""
    folder = Path(given).expanduser()
    for path in used:
        if any(is_same_file(folder, each) for each in (path, *Path(os.path.realpath(path)).parents)):
            raise InputError(f"--export-repro: this command uses {path}, in {given}; {_CURE}")
    if not os.path.exists(folder):
        return writable_file(folder, "--export-repro")
    if not folder.is_dir():
        raise InputError(f"--export-repro: {given} is a file; {_CURE}")
    writable_file(folder / _CONTENTS, "--export-repro")
    if other := _other_file_in(folder):
        raise InputError(f"--export-repro: {given} has other files in it, such as {other}; {_CURE}")
    return folder


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[dict[Path, None]]:
    """Empties an earlier export, and afterwards records the files that are entered as written."""
    if other := _other_file_in(folder):
        raise InputError(f"{other} was put there meanwhile; {_CURE}")
    folder.mkdir(exist_ok=True)
    for path in [*filter(Path.is_file, folder.rglob("*"))]:
        path.unlink()
        with contextlib.suppress(OSError):  # until a folder is not empty
            for emptied in path.relative_to(folder).parents[:-1]:
                (folder / emptied).rmdir()
    written: dict[Path, None] = {}
    try:
        yield written
    finally:
        hashes = {each.as_posix(): file_sha256(folder / each) for each in written if (folder / each).exists()}
        (folder / _CONTENTS).write_text(json.dumps(hashes, indent=1) + "\n", encoding="utf-8")


def _other_file_in(folder: Path) -> str | None:
    """One that ortdiff did not write, or that was changed. It may be neither deleted nor passed on."""
    hashes: dict[str, str] = {}
    with contextlib.suppress(OSError, ValueError, TypeError):
        hashes = dict(json.loads((folder / _CONTENTS).read_bytes()))
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        with contextlib.suppress(OSError):
            is_ours = name in hashes and path.is_file() and hashes[name] == file_sha256(path)
            if not path.is_symlink() and (is_ours or path.is_dir() or name == _CONTENTS):
                continue
        return name
    return None


class Folder:
    def __init__(
        self, path: Path, secrets: Secrets, renamed: Mapping[str, str], written: dict[Path, None]
    ) -> None:
        """`renamed` gives the export's own path for each one of this machine."""
        self.path, self.secrets, self._renamed, self.written = path, secrets, renamed, written
        self.not_searched: list[Path] = []
        self.to_fill_in: dict[Path, list[int]] = {}  # the lines that have a mark

    def copy(self, source: Path, place: Path) -> None:
        destination = self._opened(place)
        with source.open("rb") as file:
            start = file.read(8192)
        is_wide = b"\0" in start and "\0" not in decoded(start)
        is_model = source.suffix.lower() in MODEL_SUFFIXES
        if is_model or (b"\0" in start and not is_wide) or source.stat().st_size > _LARGEST_TEXT_BYTES:
            self.not_searched += [place] if not is_model else []
            shutil.copyfile(source, destination)
        else:
            encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8", "surrogateescape")
            content = source.read_bytes()
            text = content.decode(encoding, errors)
            shown = self._cleaned(text, place)
            destination.write_bytes(content if shown == text else shown.encode(encoding, errors))
        destination.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)

    def write(self, place: Path, text: str) -> None:
        """For a text that ortdiff has made, and that is fit to be shared already."""
        self._opened(place).write_text(text, encoding="utf-8", errors="backslashreplace")

    def shareable(self, text: str) -> str:
        return without_folders(self.secrets.hidden(text))

    def note_marks(self, place: Path, before: str, after: str) -> None:
        pairs = enumerate(zip(before.split("\n"), after.split("\n"), strict=False), start=1)
        if lines := [number for number, (old, new) in pairs if old != new and (HIDDEN in new or CUT in new)]:
            self.to_fill_in[place] = lines

    def _opened(self, place: Path) -> Path:
        self.written[place] = None
        (self.path / place).parent.mkdir(parents=True, exist_ok=True)
        return self.path / place

    def _cleaned(self, text: str, place: Path) -> str:
        for old, new in self._renamed.items():
            text = re.sub(rf"""(?<=["'`]){re.escape(old)}(?=["'`])""", new.replace("\\", r"\\"), text)
        shown = without_folders(self.secrets.hidden_in_file(text, language_of_file(place.name)))
        self.note_marks(place, text, shown)
        return shown
