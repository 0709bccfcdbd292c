"""Writes the files of an export, each without its secrets and private folders."""

import codecs
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from ortdiff.plan.model_target import SUFFIXES as MODEL_SUFFIXES
from ortdiff.privacy.folders import CUT, without_folders
from ortdiff.privacy.literals import language_of_file
from ortdiff.privacy.secrets import HIDDEN, Secrets
from ortdiff.units import MIB

_LARGEST_TEXT_BYTES = 16 * MIB  # a larger file would take long to search


class Folder:
    def __init__(self, path: Path, secrets: Secrets, renamed: Mapping[str, str]) -> None:
        """`renamed` gives the export's own path for each one of this machine."""
        self.path, self.secrets, self._renamed = path, secrets, renamed
        self.written: dict[Path, None] = {}
        self.not_searched: list[Path] = []
        self.to_fill_in: dict[Path, list[int]] = {}  # the lines that have a mark

    def copy(self, source: Path, place: Path) -> None:
        destination = self._opened(place)
        if destination.exists() and destination.samefile(source):  # an export is being measured again
            return
        with source.open("rb") as file:
            start = file.read(8192)
        is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and len(start) % 2 == 0
        is_model = source.suffix.lower() in MODEL_SUFFIXES
        if is_model or (b"\0" in start and not is_wide) or source.stat().st_size > _LARGEST_TEXT_BYTES:
            self.not_searched += [place] * (not is_model)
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
        shown = without_folders(self.secrets.hidden(text, language_of_file(place.name)))
        self.note_marks(place, text, shown)
        return shown
