"""Turns the user's folders into wheels, anew for each command, so that the code on disk is what runs."""

import io
import tempfile
import threading
import zipfile
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ortdiff.builds.environments.uv import Uv, cause_of_failure
from ortdiff.builds.folder_copy import FolderCopy, place_in
from ortdiff.builds.recipe import BuildError
from ortdiff.builds.requirements import Extra
from ortdiff.builds.source_tree import is_source
from ortdiff.storage import cache_dir, short_hash, write_atomically

Members = dict[str, tuple[bytes, int]]  # of a wheel, by name: the content, and the file's attributes
_PLAIN_FILE = 0o100644 << 16


class LocalCode:
    def __init__(self, uv: Uv, say: Callable[[str], None]) -> None:
        self._uv, self._say = uv, say
        self._lock = threading.Lock()
        self._built: dict[tuple[Extra, Path], Path | BuildError] = {}

    def installable(self, extra: Extra, interpreter: Path) -> Extra:
        """For a folder, its wheel, at a path that its content decides. Raises BuildError."""
        if not extra.content_hash:
            return extra
        from ortdiff.builds.index.listing import local_path  # slow to import

        folder, key = local_path(extra.requirement), (extra, interpreter)
        if not folder.is_dir():
            return extra
        with self._lock:
            if key not in self._built:
                try:
                    self._built[key] = self._wheel(extra, folder, interpreter)
                except BuildError as error:
                    self._built[key] = error
        if isinstance(wheel := self._built[key], BuildError):
            raise wheel
        return replace(extra, requirement=wheel.as_uri(), content_hash=wheel.parent.name)

    def _wheel(self, extra: Extra, folder: Path, interpreter: Path) -> Path:
        if not (extra.needs_building or _is_a_package(folder)):
            return _store(*_path_only(folder))
        try:
            name, members = self._build(folder, interpreter)
        except BuildError as error:
            if extra.needs_building:
                raise
            self._say(f"importing {folder.name} from its folder, with nothing built. {error}")
            return _store(*_path_only(folder))
        return _store(name, _editable(members, folder) if extra.is_editable else members)

    def _build(self, folder: Path, interpreter: Path) -> tuple[str, Members]:
        with tempfile.TemporaryDirectory(prefix="ortdiff-", ignore_cleanup_errors=True) as scratch:
            copy, out = copy_tree(folder, Path(scratch, "source")), Path(scratch, "out")
            finished = self._uv.build_wheel(copy, interpreter, out)
            if finished.status != 0:
                cause = cause_of_failure(finished).replace(str(copy), str(folder))
                raise BuildError(f"Building {folder.name} failed: {cause}", output=finished.output)
            (wheel,) = out.glob("*.whl")
            with zipfile.ZipFile(wheel) as archive:
                files = (each for each in archive.infolist() if not each.is_dir())
                return wheel.name, {each.filename: (archive.read(each), each.external_attr) for each in files}


def copy_tree(root: Path, scratch: Path) -> Path:
    """A build backend writes into the folder that it builds, and reuses what it finds there."""
    root = root.resolve()
    # Git's files are for a version that is taken from a tag.
    copy = FolderCopy(lambda path: ".git" not in path.parts and path.is_dir() and not is_source(path, root))
    copy.add(root)
    copy.make(scratch)
    return place_in(scratch, root)


def _is_a_package(folder: Path) -> bool:
    pyproject = folder / "pyproject.toml"
    return (folder / "setup.py").is_file() or (
        pyproject.is_file() and b"[build-system]" in pyproject.read_bytes()
    )


def _editable(members: Members, folder: Path) -> Members:
    """Points to the modules where they lie, unless the build made or changed one, such as an extension."""
    code = {name for name in members if not name.partition("/")[0].endswith((".dist-info", ".data"))}
    for root in (folder / "src", folder, *sorted(path for path in folder.iterdir() if path.is_dir())):
        if code and all((root / n).is_file() and (root / n).read_bytes() == members[n][0] for n in code):
            return {name: members[name] for name in members.keys() - code} | _path_file(root)
    return members


def _path_only(folder: Path) -> tuple[str, Members]:
    """For an application, which is no package."""
    stem = f"ortdiff_project_{short_hash(bytes(folder))}-0"
    texts = {
        "METADATA": f"Metadata-Version: 2.1\nName: {stem.removesuffix('-0')}\nVersion: 0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    members = {f"{stem}.dist-info/{name}": (text.encode(), _PLAIN_FILE) for name, text in texts.items()}
    return f"{stem}-py3-none-any.whl", members | _path_file(folder / "src", folder)


def _path_file(*roots: Path) -> Members:
    # In ASCII, since Python reads a .pth file in the locale's encoding.
    line = f"import sys; sys.path.extend({[str(root) for root in roots]!a})\n".encode()
    return {f"ortdiff-{short_hash(line)}.pth": (line, _PLAIN_FILE)}


def _store(name: str, members: Members) -> Path:
    """Without times, so that the same code gives the same wheel, and keeps its environments."""
    record = next(each for each in members if each.endswith(".dist-info/RECORD") and each.count("/") == 1)
    listing = "".join(f'"{each}",,\n' for each in sorted(members)).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member, (content, attributes) in sorted((members | {record: (listing, _PLAIN_FILE)}).items()):
            info = zipfile.ZipInfo(member)
            info.external_attr = attributes
            archive.writestr(info, content)
    path = cache_dir(f"projects/{short_hash(buffer.getvalue())}") / name
    if not path.exists():
        write_atomically(path, buffer.getvalue())
    return path
