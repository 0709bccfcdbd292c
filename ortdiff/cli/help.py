"""Lays out --help: three examples, and then the commands or the flags by topic."""

from collections.abc import Mapping
from typing import Any

from typer.core import TyperCommand, TyperGroup

EXAMPLES = {
    "ortdiff": (
        "ortdiff run model.onnx --versions 1.20-1.22 --providers cpu,cuda",
        "ortdiff bisect report.py --versions all",
        "ortdiff advise report.py --current 1.17.3",
    ),
    "run": (
        "ortdiff run model.onnx --versions 1.20-1.22 --providers cpu,cuda",
        "ortdiff run report.py --versions latest --output report.html",
        "ortdiff run --versions 1.22 --load '{python} load.py {port}' \\\n    -- {python} server.py {port}",
    ),
    "bisect": (
        "ortdiff bisect report.py",
        "ortdiff bisect speech.py --package piper-tts --ort 1.22.0",
        "ortdiff bisect model.onnx --versions all --metric footprint",
    ),
    "verify": (
        "ortdiff verify report.py --broken 1.20.1 --fixed nightly",
        "ortdiff verify report.py --broken 1.20.1 --fixed latest --find-release",
        "ortdiff verify model.onnx --broken 1.22 --fixed latest --format markdown",
    ),
    "advise": (
        "ortdiff advise report.py --current 1.17.3",
        "ortdiff advise soak.py --project .",
        "ortdiff advise model.onnx --current 1.20.1 --versions 1.20+ -o advice.html",
    ),
    "explain": (
        "ortdiff explain report.py --versions 1.20.1",
        "ortdiff explain report.py --versions 1.20.1,1.21.0",
        "ortdiff explain app.cc --versions latest --format markdown",
    ),
    "watch": (
        "ortdiff watch 4242",
        "ortdiff watch 4242 --duration 1h30m",
        "ortdiff watch 4242 --json watch.json --output watch.html",
    ),
    "report": (
        "ortdiff report result.json --format markdown",
        "ortdiff report result.json --format csv --output cells.csv",
        "ortdiff report shard1.json shard2.json --output report.html",
    ),
}
_COMMANDS = {
    "Find a leak": "run watch",
    "Follow it up": "bisect verify advise explain report",
    "See what is here": "scenarios envs doctor",
}
_FLAGS = {
    "What to compare": "--versions --broken --fixed --current --providers --set --package --ort",
    "What to look for": (
        "--metric --exhaustive --find-release --fail-on --threshold --ignore --host-only --exit-check"
    ),
    "Reports and files": "--verbose --format --output --json --include-source --export-repro",
    "Length and limits": "--iterations --duration --rate --timeout --max-memory",
    "Any program": "--stdin",
    "A model": "--pattern --dim --range --inputs",
    "A Python script or project": "--with --requirements --project --block --seed",
    "A command or a server": "--prepare --count --load --ready",
    "Running the cells": "--jobs --shard --scheduler --fresh",
    "Installing the builds": "--force --no-cuda-wheels --no-python-downloads --nightly-index",
}

Row = tuple[str, str]


# The context and the formatter are click's, which newer releases of typer keep private.
class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, self.name or "")
        arguments: dict[str, Row] = {}
        flags: dict[str, Row] = {}
        for each in self.get_params(ctx):
            if each.param_type_name == "argument":
                arguments[each.opts[0]] = (each.metavar or "", getattr(each, "help", ""))
            elif row := each.get_help_record(ctx):
                flags[max(each.opts, key=len)] = row
        _write_by_topic(formatter, arguments, {}, "Arguments")
        _write_by_topic(formatter, flags, _FLAGS, "Options")


class Group(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, "ortdiff")
        commands = {name: (name, command.help or "") for name, command in self.commands.items()}
        _write_by_topic(formatter, commands, _COMMANDS, "Commands")
        rows = filter(None, (each.get_help_record(ctx) for each in self.get_params(ctx)))
        _write_by_topic(formatter, {row[0]: row for row in rows}, {}, "Options")


def _write_examples(formatter: Any, name: str) -> None:
    if name in EXAMPLES:
        with formatter.section("Examples"):
            formatter.write("".join(f"  {line}\n" for line in EXAMPLES[name]))  # unwrapped, to be copied


def _write_by_topic(formatter: Any, rows: Mapping[str, Row], topics: Mapping[str, str], rest: str) -> None:
    """The rows that have no topic come last, under the heading `rest`."""
    left = dict(rows)
    groups = {title: [left.pop(n) for n in names.split() if n in left] for title, names in topics.items()}
    for title, group in (groups | {rest: list(left.values())}).items():
        if group:
            with formatter.section(title):
                formatter.write_dl(group)
