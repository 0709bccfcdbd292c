"""Collects the secrets that a target is given, so that they can be hidden wherever it prints them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ortdiff.errors import InputError
from ortdiff.model.cell import format_settings
from ortdiff.plan.request import Request
from ortdiff.plan.subject import code_of
from ortdiff.plan.target import Target
from ortdiff.privacy.secrets import Secrets, values_in, values_in_command
from ortdiff.text_files import read_text


def secrets_of(request: Request) -> Secrets:
    texts = [*map(format_settings, request.settings), *(extra.requirement for extra in request.extras)]
    values = [value for text in texts for value in values_in(text)]
    return Secrets([*values, *(value for target in request.targets for value in _given_to(target))])


def _given_to(target: Target) -> Iterator[str]:
    for words in target.command_lines:
        yield from values_in_command(words)
    for code in code_of(target):
        yield from values_in(code.text, code.language)
    # Many programs load their variables from this file.
    for folder in {target.working_directory, Path(target.original or target.path).parent}:
        with contextlib.suppress(InputError):
            yield from values_in(read_text(folder / ".env", "")) if (folder / ".env").is_file() else ()
