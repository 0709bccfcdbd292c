"""No output is written over an input, however either is spelled."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import ortdiff
from ortdiff.errors import InputError
from ortdiff.scenarios.models import build_model
from programs import write

STORED = Path(__file__).parents[1] / "data" / "schema1.json"
FILES = {
    "app.py": "import helper\nopen('labels.txt'), open('m.onnx')",
    "helper.py": "open('rows.csv')",
    "issue.md": "```python\nimport onnxruntime\n```",
    "matrix.toml": 'scenarios = ["issue.md"]\nrequirements = ["reqs.txt"]\nstdin = "typed.txt"',
    "project/a.py": "import onnxruntime\nonnxruntime.InferenceSession('m').run()",
    "reqs.txt": "-r base.txt",
    "project/requirements.txt": "six",
    **dict.fromkeys(["base.txt", "labels.txt", "rows.csv", "typed.txt", "named.txt"], "six"),
}


def contents():
    files = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "cache")
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize(
    "line",
    [
        "run app.py -o m.onnx --format csv",
        "run app.py -o labels.txt",
        "run app.py -o project/../rows.csv",
        "run app.py -o soft.md",
        "run app.py -o hard.md",
        "run run_loop -o m.onnx --format csv",
        "run matrix.toml -o issue.md",
        "run matrix.toml -o base.txt",
        "run matrix.toml -o typed.txt",
        "run app.py --project project -o project/requirements.txt",
        "run -o named.txt -- sh -c cat<named.txt",
        "run --json old.json -- cat old.json",
        "run app.py --json new.md -o project/../new.md",
        "run project/a.py --export-repro project",
        "run app.py --export-repro empty -o empty/README.md",
        "bisect app.py -o labels.txt",
        "verify app.py --broken 1.20.1 --fixed 1.21.0 -o labels.txt",
        "advise app.py --current 1.20.1 -o labels.txt",
        "explain app.py --versions 1.20.1 -o labels.txt",
        "report old.json --json ./old.json",
        "report old.json --json new.md -o new.md",
        "report old.json -o app.py --format csv",
    ],
)
def test_an_output_that_is_an_input_is_refused(cli, line):
    write(FILES | {"m.onnx": build_model("dense.onnx"), "old.json": STORED.read_bytes()})
    os.symlink("labels.txt", "soft.md")
    os.link("rows.csv", "hard.md")
    os.mkdir("empty")
    before = contents()
    outcome = cli(*line.split())
    assert (outcome.code, contents()) == (2, before)
    causes = ("is an input of this command", "is not a report", "also the result file", "this command uses")
    assert any(cause in outcome.err for cause in causes), outcome.err


def test_the_api_refuses_too():
    write({"app.py": "open('old.json')", "old.json": STORED.read_bytes()})
    with pytest.raises(InputError, match="is an input"):
        ortdiff.run("app.py", options=ortdiff.Options(json="old.json"))


def test_watch_keeps_the_files_of_its_process(cli):
    write({"rows.csv": "1"})
    with subprocess.Popen([sys.executable, "-c", "input()", "rows.csv"], stdin=subprocess.PIPE) as process:
        outcome = cli("watch", process.pid, "--duration", "1s", "-o", "rows.csv")
        process.communicate(b"\n")
    assert (outcome.code, Path("rows.csv").read_text()) == (2, "1")
