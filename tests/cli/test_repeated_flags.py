"""A flag that takes a list adds up when it is repeated."""

import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from ortdiff.cli.main import app
from ortdiff.errors import InputError
from ortdiff.scenarios.models import build_model


class Planned(Exception):
    pass


@pytest.fixture
def request_of(monkeypatch):
    """Runs a command line as far as its checked request."""

    def stop(request, options, command, observer):
        raise Planned(request, command)

    def plan(line):
        words = shlex.split(line)
        monkeypatch.setattr(f"ortdiff.commands.{words[0]}.Runner", stop)
        with pytest.raises(Planned) as stopped:
            CliRunner().invoke(app, words, catch_exceptions=False)
        return stopped.value.args

    return plan


@pytest.mark.parametrize(
    ("start", "flag", "values"),
    [
        ("run run_loop", "--versions", ["1.20.1", "1.21-1.22,latest"]),
        ("bisect run_loop", "--versions", ["1.20.1", "1.31+"]),
        ("advise run_loop --current 1.20.1", "--versions", ["1.21", "1.22"]),
        ("explain run_loop", "--versions", ["1.20.1", "1.21.0"]),
        ("run run_loop", "--providers", ["cuda", "cpu,openvino"]),
        ("run dense.onnx", "--inputs", ["a.npz", "b.npz"]),
        ("run dense.onnx", "--pattern", ["sessions", "threads"]),
        ("run issue.md", "--block", ["1", "2"]),
    ],
)
def test_it_is_the_same_as_one_list(request_of, tmp_path, start, flag, values):
    (tmp_path / "dense.onnx").write_bytes(build_model("dense.onnx"))
    (tmp_path / "issue.md").write_text("```python\nx = 1\n```\n```python\ny = x\n```\n")
    for number, name in enumerate("ab"):
        np.savez(name, x=np.full(4, number))
    repeated, _ = request_of(start + "".join(f" {flag} {value}" for value in values))
    assert repeated == request_of(f"{start} {flag} {','.join(values)}")[0]
    assert repeated != request_of(f"{start} {flag} {values[-1]}")[0]


def test_two_specifiers_stay_two_in_the_command_that_repeats_the_run(request_of):
    request, command = request_of("run run_loop --versions '<1.17' --versions '>=1.30'")
    assert [term.text for term in request.versions] == ["<1.17", ">=1.30"]
    assert request_of(shlex.join(command[1:]))[0] == request


def test_two_spellings_of_one_setting_add_up(request_of):
    request, _ = request_of("run run_loop --set enable_mem_pattern=true --set Enable-Mem-Pattern=false")
    assert request.settings == [{"enable_mem_pattern": True}, {"enable_mem_pattern": False}]


def test_a_second_provider_is_refused_where_only_one_is_taken(request_of):
    with pytest.raises(InputError, match="it takes one provider, but got 2"):
        request_of("bisect run_loop --providers cpu --providers cuda")
