"""Collects the secrets that a target is given, so that they can be hidden wherever it prints them."""

import contextlib
import io
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from dotenv.parser import parse_stream

from ortdiff.errors import InputError
from ortdiff.results.redaction.secrets import Secrets, values_in, values_in_command, values_in_variables
from ortdiff.targets.request import Request
from ortdiff.targets.subject import texts_of
from ortdiff.targets.target import Target
from ortdiff.text_files import read_text

_ENV_FILE = re.compile(r"\.env.*|.*\.env")
_MOST_FOLDERS = 2000  # that are searched for such files, the nearest first
# What a result must be able to say, whatever a .env file holds.
_PUBLIC = re.compile(
    r"\d+\.\d+\.\d+|\w+ExecutionProvider|onnxruntime[\w-]*|ortdiff|python[\d.]*|javascript|\w\wmalloc"
    r"|latest|current|newest|nearest|nightly|default"
)


def secrets_of(request: Request) -> Secrets:
    pairs = [(name, str(value)) for settings in request.settings for name, value in settings.items()]
    pairs += [(each.name, each.value) for provider in request.providers for each in provider.options]
    values = [value for extra in request.extras for value in values_in(extra.requirement)]
    values += [value for target in request.targets for value in _given_to(target)]
    private = []
    for text in _env_files(request):
        lines = list(parse_stream(io.StringIO(text)))
        values += values_in(text)
        pairs += [(line.key, line.value) for line in lines if line.key and line.value]
        private += [line.value for line in lines if line.value]
        # A program may read a line that has no proper form.
        private += [line.original.string.partition("=")[2].strip(" \n\"'") for line in lines if line.error]
    values += [value for name, text in pairs for value in values_in_variables({name: text})]
    own = {name for each in request.targets for name in (each.name, Path(each.original or each.path).name)}
    own |= {provider.name for provider in request.providers}
    return Secrets(values, (each for each in private if each not in own and not _PUBLIC.fullmatch(each)))


def _given_to(target: Target) -> Iterator[str]:
    for words in target.command_lines:
        yield from values_in_command(words)
    for file in texts_of(target):
        yield from values_in(file.text, file.language)


def _env_files(request: Request) -> Iterator[str]:
    """Beside each input, in the folders above, where dotenv looks, and in those below where it runs."""
    homes = {
        Path(os.path.abspath(each))
        for target in request.targets
        for each in (target.working_directory, Path(target.original or target.path).parent)
        if each == target.working_directory or not target.command
    }
    above = {folder for path in request.input_files for folder in Path(os.path.abspath(path)).parents}
    for folder in above | {*itertools.islice(_folders_under(sorted(homes)), _MOST_FOLDERS)}:
        for path in _entries_of(folder):
            if _ENV_FILE.fullmatch(path.name) and os.path.isfile(path):
                try:
                    yield read_text(Path(path), "")
                except InputError:
                    with contextlib.suppress(OSError):
                        yield Path(path).read_text(encoding="utf-8", errors="replace")


def _folders_under(folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        yield folder
        if folder.name not in (".git", "node_modules") and not os.path.exists(folder / "pyvenv.cfg"):
            folders += (Path(each) for each in _entries_of(folder) if each.is_dir(follow_symlinks=False))


def _entries_of(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError):
        return list(os.scandir(folder))
    return []
