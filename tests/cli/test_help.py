import shlex

import pytest
import typer
from typer.testing import CliRunner

from ortdiff.cli.help import EXAMPLES
from ortdiff.cli.main import app

ROOT = typer.main.get_command(app)


@pytest.mark.parametrize("name", EXAMPLES)
def test_help_starts_with_three_examples_that_parse(name):
    shown = CliRunner().invoke(app, [*{name} - {"ortdiff"}, "--help"]).output
    heading, _, examples = shown.split("\n\n")[2].partition("\n")
    examples = [shlex.split(line) for line in examples.replace("\\\n", "").splitlines()]
    assert (heading, len(examples)) == ("Examples:", 3)
    for _, command, *words in examples:
        assert name in ("ortdiff", command)
        ROOT.commands[command].make_context(command, words[: words.index("--")] if "--" in words else words)


@pytest.mark.parametrize("name", ROOT.commands)
def test_every_flag_is_listed_once_and_the_long_lists_are_by_topic(name):
    shown = CliRunner().invoke(app, [name, "--help"]).output
    rows = [line.split("  ")[1].replace(",", "").split() for line in shown.splitlines() if line[:3] == "  -"]
    listed = [word for row in rows for word in row if word.startswith("-")]
    flags = [flag for each in ROOT.commands[name].params for flag in each.opts if flag.startswith("-")]
    assert sorted(listed) == sorted([*flags, "-h", "--help"])
    assert all(section.count("\n  -") <= 8 for section in shown.split("\n\n"))


def test_every_command_is_listed_with_its_whole_sentence():
    shown = " ".join(CliRunner().invoke(app, ["--help"]).output.split())
    for name, command in ROOT.commands.items():
        assert f"{name} {command.help}" in shown
