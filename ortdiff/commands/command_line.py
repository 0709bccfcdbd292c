"""Spells a workflow's arguments as the command that repeats it, without secrets or private folders."""

from collections.abc import Mapping
from pathlib import Path

from ortdiff.results.redaction import without_secret_arguments
from ortdiff.results.redaction.folders import portable
from ortdiff.targets.limits import PARSERS
from ortdiff.targets.options import Options
from ortdiff.targets.request import What


def command_line(name: str, target: What, flags: Mapping[str, object], options: Options) -> tuple[str, ...]:
    words = ["ortdiff", name, *([str(target).strip()] if isinstance(target, str | Path) else [])]
    pairs = [
        *flags.items(),
        *(
            (key, getattr(options, key))
            for key in (
                *PARSERS,
                "project",
                "package",
                "ort",
                "stdin",
                "block",
                "pattern",
                "inputs",
                "exit_check",
                "seed",
                "shard",
                "force",
                "host_only",
                "include_source",
            )
        ),
    ]
    if isinstance(specs := flags.get("versions"), list):  # joined, two specifiers would narrow each other
        pairs = [*(("versions", spec) for spec in specs), *(pair for pair in pairs if pair[0] != "versions")]
    pairs.append(("no_cuda_wheels", not options.cuda_wheels))
    for key, value in pairs:
        flag = "--" + key.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value:
            words += [flag, ",".join(_parts(value))]
    for setting, values in options.settings.items():
        words += ["--set", f"{setting}={','.join(_parts(values))}"]
    repeated = {"--with": options.with_packages, "-r": options.requirements, "--dim": options.dim}
    repeated |= {"--range": options.range, "--prepare": options.prepare, "--ignore": options.ignore}
    for flag, given in repeated.items():
        for item in [given] if isinstance(given, str | Path) else given:
            words += [flag, str(item)]
    for flag, text in (("--count", options.count), ("--load", options.load), ("--ready", options.ready)):
        words += [flag, text] if text else []
    rest = options.arguments if isinstance(target, str | Path) else target
    words += ["--", *map(str, rest)] if rest else []
    return tuple(map(portable, without_secret_arguments(words)))


def _parts(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return [
        part.strip()
        for item in items
        for part in (str(item).lower() if isinstance(item, bool) else str(item)).split(",")
    ]
