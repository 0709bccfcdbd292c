"""Spells a workflow's arguments as the command that repeats it, without the user's folders."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from ortdiff.plan.limits import PARSERS
from ortdiff.plan.options import Options
from ortdiff.results.privacy import without_credentials


def command_line(
    name: str, target: str | Path, flags: Mapping[str, object], options: Options
) -> tuple[str, ...]:
    words = ["ortdiff", name, _portable(target)]
    pairs = [
        *flags.items(),
        *((key, getattr(options, key)) for key in (*PARSERS, "seed", "force", "host_only")),
    ]
    pairs.append(("no_cuda_wheels", not options.cuda_wheels))
    for key, value in pairs:
        flag = "--" + key.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value:
            words += [flag, ",".join(map(_portable, _parts(value)))]
    for setting, values in options.settings.items():
        words += ["--set", f"{setting}={','.join(_parts(values)).lower()}"]
    for flag, given in (("--with", options.with_packages), ("-r", options.requirements)):
        for item in [given] if isinstance(given, str | Path) else given:
            words += [flag, _portable(item)]
    return tuple(words)


def _parts(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return [part for item in items for part in str(item).split(",")]


def _portable(word: str | Path) -> str:
    text = without_credentials(str(word)).strip()
    if not (os.path.isabs(text) or text.startswith("~")):
        return text
    parts = Path(text).parts
    return str(Path(*parts[-3:])) if re.search(r"[/\\](bin|Scripts)[/\\]python[^/\\]*$", text) else parts[-1]
