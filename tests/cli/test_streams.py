"""A closed stdout or stderr changes neither the exit code nor the files."""

import os
import subprocess
from pathlib import Path

import pytest

import ortdiff
from support import COMMAND, RELEASE

pytestmark = pytest.mark.linux
STORED = Path(__file__).parents[1] / "data" / "schema1.json"


def run_with(redirection, *arguments):
    """`>&0` and `2>&0` lead to a pipe that nobody reads any more."""
    reader, writer = os.pipe()
    os.close(reader)
    shell = ["sh", "-c", f'exec "$@" {redirection} <&-', "sh", *COMMAND, *map(str, arguments)]
    with os.fdopen(writer) as unread:
        return subprocess.run(shell, stdin=unread, capture_output=True, text=True, timeout=900)


@pytest.mark.wheels
@pytest.mark.parametrize("redirection", [">&0 2>&0", ">&- 2>&-"])
def test_a_run_goes_on_and_writes_its_files(redirection):
    flags = ("--versions", RELEASE, "--iterations", 300, "--json", "r.json", "-o", "r.md", "-o", "r.html")
    assert run_with(redirection, "run", "run_loop", *flags).returncode == 0
    result = ortdiff.load_result("r.json")
    assert (result.complete, result.cells[0].iterations) == (True, 300)
    assert "run_loop" in Path("r.md").read_text()
    assert Path("r.html").read_text().rstrip().endswith("</html>")


@pytest.mark.parametrize(
    ("redirection", "arguments", "code"),
    [
        (">&0", ["--help"], 0),
        (">&0", ["scenarios"], 0),
        (">&0", ["report", STORED, "--format", "html"], 0),
        (">&0", ["report", STORED, "--format", "csv", "--output", "/dev/stdout"], 0),
        (">&-", ["report", STORED], 0),
        ("2>&0", ["report", "missing.json"], 2),
        ("2>/dev/full", ["report", STORED, "-o", "r.md"], 0),
    ],
)
def test_the_exit_code_is_the_commands_own(redirection, arguments, code):
    done = run_with(redirection, *arguments)
    assert (done.returncode, done.stderr.replace("Report: /dev/stdout\n", "")) == (code, "")


def test_a_report_that_is_lost_to_a_full_disk_is_a_failure():
    done = run_with(">/dev/full", "report", STORED)
    assert done.returncode == 125
    assert done.stderr == "ortdiff: cannot write to standard output: No space left on device\n"
