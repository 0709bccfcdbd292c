import os
import re
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

pytestmark = [pytest.mark.wheels, pytest.mark.linux]


def test_the_export_shows_the_leak_with_only_its_own_pins(cli, tmp_path):
    source, export, moved = tmp_path / "source", tmp_path / "export", tmp_path / "moved"
    source.mkdir()
    cli.folder = source
    step = "s.session.run(None, {'x': np.array(helper.words(), dtype=object)})"
    scenario = cli.scenario("import helper\n" + step, "s.session = load('strings.onnx', ctx.providers)")
    (source / "helper.py").write_text(
        "import os\ndef words(): return [os.urandom(20).hex() for _ in range(32)]"
    )
    assert cli.run(scenario, "--export-repro", export, versions="1.20.1,1.21.0").code == 0
    export.rename(moved)
    shutil.rmtree(source)
    assert "onnxruntime==1.20.1" in (moved / "requirements.txt").read_text()
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in moved.rglob("*.*"))

    python = tmp_path / "venv" / "bin" / "python"
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", "3.11", python.parent.parent], check=True)
    install = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    subprocess.run([*install, "-r", "requirements.txt"], cwd=moved, check=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "ORT"))}
    shown = subprocess.check_output([python, moved / "repro.py"], env=env, text=True)
    rate = re.search(r"live heap: ([\d,.]+)", shown)[1].replace(",", "")
    assert float(rate) == pytest.approx(3600, rel=0.1)


def test_a_folder_of_other_files_is_refused(cli, tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    outcome = cli.run("run_loop", "--export-repro", tmp_path)
    assert (outcome.code, (tmp_path / "requirements.txt").read_text()) == (2, "mine")
