"""`--export-repro`: each export is moved away from its source, and run with only its own pins."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from ortdiff.commands.repro.layout import Layout
from ortdiff.scenarios.models import build_model
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request
from programs import JAVA, NODE, needs, write

pytestmark = [pytest.mark.wheels, pytest.mark.linux]

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SECRETS = [f"madeUp{number}x7Qk92Lm" for number in range(4)]
TAGGER = f"""
import numpy as np, onnxruntime as ort, six
SERVICE = {{"url": "https://h.example/tag", "api_key": "{SECRETS[0]}"}}

class Tagger:
    def __init__(self, path):
        self.session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])

    def tag(self, words):
        return self.session.run(None, {{"x": np.array(words, dtype=object)}})[0]
"""
PYPROJECT = """
[project]
name = "tagger"
version = "0.1"
dependencies = ["onnxruntime==1.21.0", "six==1.15.0"]
"""
SOAK = """
import os, sys
from tagger import Tagger
print(sys.argv[2], os.environ.get("GITHUB_PAT"))
tagger = Tagger("strings.onnx")
while True:
    tagger.tag([os.urandom(20).hex() for _ in range(32)])
"""
STRING_LEAK = 3600  # bytes for 32 such words, up to 1.20.1


@pytest.fixture
def source(tmp_path, monkeypatch):
    (tmp_path / "source").mkdir()
    monkeypatch.chdir("source")
    return tmp_path / "source"


def growth_shown(tmp_path, *arguments, private=()):
    """By the export in tmp_path, in a fresh venv that has no ortdiff."""
    moved, python = tmp_path / "moved", tmp_path / "venv" / "bin" / "python"
    (tmp_path / "export").rename(moved)
    os.chdir(tmp_path)
    shutil.rmtree(tmp_path / "source")
    for path in filter(Path.is_file, moved.rglob("*")):
        assert not [text for text in (str(tmp_path), *private) if text.encode() in path.read_bytes()], path
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "ORT"))}
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", "3.11", python.parent.parent], check=True)
    install = [find_uv_bin(), "pip", "install", "-q", "--python", python]
    subprocess.run([*install, "-r", "requirements.txt"], cwd=moved, check=True, env=env)
    assert subprocess.run([python, "-c", "import ortdiff"], env=env, capture_output=True).returncode
    shown = subprocess.check_output([python, moved / "repro.py", *arguments], env=env, text=True)
    rates = re.findall(r"^  ([\w ]+): (-?[\d,.]+)$", shown, re.MULTILINE)
    return {name: float(rate.replace(",", "")) for name, rate in rates}


def test_a_scenario_with_a_module_of_its_own(cli, source, tmp_path):
    cli.folder = source
    step = "s.session.run(None, {'x': np.array(helper.words(), dtype=object)})"
    scenario = cli.scenario("import helper\n" + step, "s.session = load('strings.onnx', ctx.providers)")
    write({"helper.py": "import os\ndef words(): return [os.urandom(20).hex() for _ in range(32)]"})
    assert cli.run(scenario, "--export-repro", "../export", versions="1.20.1,1.21.0").code == 0
    assert "onnxruntime==1.20.1" in (tmp_path / "export/requirements.txt").read_text()
    assert growth_shown(tmp_path)["live heap"] == pytest.approx(STRING_LEAK, rel=0.1)


def test_a_project_shows_its_leak_and_gives_no_secret_away(cli, source, tmp_path):
    write(
        {
            "pyproject.toml": PYPROJECT,
            "src/tagger/__init__.py": TAGGER,
            "soak.py": SOAK,
            "strings.onnx": build_model("strings.onnx"),
            ".env": f"DB_PASS={SECRETS[1]}",
            "deploy/credentials.json": json.dumps({"id": SECRETS[1]}),
            "deploy/app.yaml": f"db:\r\n  password: {SECRETS[1]}\r\n".encode("utf-16"),
        }
    )
    flags = (
        "--project",
        ".",
        "--export-repro",
        "../export",
        "-o",
        "../r.md",
        "--include-source",
        "--",
        "--token",
        SECRETS[2],
    )
    outcome = cli.run("soak.py", *flags, versions="1.20.1", GITHUB_PAT=SECRETS[3])
    assert outcome.verdicts == ["leak"]
    assert ": scenario/.env, scenario/deploy/app.yaml, scenario/deploy/credentials.json." in outcome.err
    assert "scenario/src/tagger/__init__.py:3" in outcome.err
    assert not (tmp_path / "export/scenario/deploy").exists()
    report = (tmp_path / "r.md").read_text()
    assert report == cli("report", cli.saved, "--format", "markdown").out
    assert all(text in report for text in (SOAK.strip(), "six==1.15.0", "x: string", "Opset: ai.onnx"))
    assert not any(secret in report + cli.saved.read_text() for secret in SECRETS)
    assert growth_shown(tmp_path, private=SECRETS)["live heap"] == pytest.approx(STRING_LEAK, rel=0.1)


def test_a_notebook_whose_second_loop_leaks(cli, source, tmp_path):
    write({"../models/strings.onnx": build_model("strings.onnx")})
    cells = [
        f"%env HF_TOKEN={SECRETS[0]}\nimport os, numpy as np, onnxruntime as ort",
        f"session = ort.InferenceSession({str(tmp_path / 'models/strings.onnx')!r})",
        "for _ in range(1000):\n    session.run(None, {'x': np.array(['a'], dtype=object)})",
        "for _ in range(3000):\n    words = [os.urandom(20).hex() for _ in range(32)]\n"
        "    session.run(None, {'x': np.array(words, dtype=object)})",
    ]
    notebook = [{"cell_type": "code", "source": code, "outputs": [{"text": SECRETS[1]}]} for code in cells]
    write({"report.ipynb": json.dumps({"cells": notebook}, indent=1)})
    flags = ("--export-repro", "../export", "-o", "../r.md", "--include-source")
    outcome = cli.run("report.ipynb", *flags, versions="1.20.1")
    assert outcome.verdicts == ["leak"]
    report = (tmp_path / "r.md").read_text()
    assert "# %% cell 1\n%env HF_TOKEN=***\n" in report
    assert SECRETS[1] not in report
    shutil.rmtree(tmp_path / "models")
    assert growth_shown(tmp_path, private=SECRETS)["live heap"] == pytest.approx(STRING_LEAK, rel=0.1)


@pytest.mark.parametrize(
    ("name", "version", "leak"),
    [
        pytest.param("run_loop.cc", "1.22.0", "leak", marks=needs("c++")),
        pytest.param("run_loop.js", NODE[1], "20000", marks=needs("node", "npm")),
        pytest.param("RunLoop.java", JAVA, "leak", marks=needs("javac", "mvn")),
    ],
)
def test_a_source_file_is_built_and_run(cli, source, tmp_path, name, version, leak):
    write({name: (EXAMPLES / name).read_bytes(), "models/dense.onnx": build_model("dense.onnx")})
    flags = (
        "--iterations",
        2000,
        "--include-source",
        "--export-repro",
        "../export",
        "--",
        source / "models/dense.onnx",
        leak,
    )
    scenario = cli.run(name, *flags, versions=version).result["scenarios"][0]
    assert scenario["listings"][0]["text"] == (EXAMPLES / name).read_text()
    assert scenario["model_summaries"][0]["name"] == "dense.onnx"
    assert growth_shown(tmp_path, "3")["RSS"] > 0


def test_files_keep_their_places_and_no_private_folder(tmp_path, source):
    code = f"import helper\nopen('../shared/labels.txt'); open('.env'); open({str(tmp_path / 'diary.txt')!r})"
    names = ("tools/helper.py", "../shared/labels.txt", ".env", "../diary.txt", "images/a.png", "unused.txt")
    write({"tools/soak.py": code} | dict.fromkeys(names, ""))
    target = make_request("tools/soak.py", "1.0", None, Options(arguments=["--in=images"])).targets[0]
    layout = Layout(target, [], [], tmp_path / "export")
    found = {os.path.relpath(place, layout.folder) for place in layout.files}
    assert found == {"tools/soak.py", "tools/helper.py", "../shared/labels.txt", "images/a.png"}
    assert list(layout.left_out) == [source / ".env"]


@pytest.mark.parametrize(
    "command",
    ["uvicorn app.main:app", "gunicorn -b host:80 app:make()", "python -m app", "flask --app=app run"],
)
def test_the_module_that_a_command_names_is_taken(tmp_path, source, command):
    write({"app/__init__.py": "", "app/main.py": "import helper", "helper.py": "", "host.py": ""})
    target = make_request(command.split(), "1.0", None, Options()).targets[0]
    layout = Layout(target, [], [], tmp_path / "export")
    found = {os.path.relpath(place, layout.folder) for place in layout.files}
    assert found == {"app/__init__.py", "app/main.py", "helper.py"}


def test_a_folder_of_other_files_is_refused(cli, tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    outcome = cli.run("run_loop", "--export-repro", tmp_path)
    assert (outcome.code, (tmp_path / "requirements.txt").read_text()) == (2, "mine")


SIDE_EFFECTS = """
import atexit, sys, numpy as np, onnxruntime as ort
from onnxruntime.datasets import get_example
log = open("log", "w")
atexit.register(lambda: log.write("exit"))
session = ort.InferenceSession(get_example("sigmoid.onnx"))
for _ in range(3000):
    session.run(None, {"x": np.ones((3, 4, 5), np.float32)})
    log.write(".")
log.write(repr(sys.stdin.read()))
"""
ENDLESS = """
try:
    while True:
        session.run(None, {"x": np.ones((3, 4, 5), np.float32)})
except KeyboardInterrupt:
    log.write("stopped")
"""


@pytest.mark.parametrize(
    ("ending", "flags", "logged"),
    [("", ["--stdin", "typed.txt"], "'no'exit"), (ENDLESS, [], "''stoppedexit")],
    ids=["finite", "endless"],
)
def test_a_repro_runs_its_program_as_written(cli, source, tmp_path, ending, flags, logged):
    write({"app.py": SIDE_EFFECTS + ending, "typed.txt": "no"})
    cli.run("app.py", "--export-repro", "../export", *flags)
    assert not (tmp_path / "export/scenario/log").exists()
    assert "live heap" in growth_shown(tmp_path, "100")
    assert (tmp_path / "moved/scenario/log").read_text() == "." * 3000 + logged
