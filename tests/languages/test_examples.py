"""The examples in Go and Rust, run as docs/targets.md runs them."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ortdiff.scenarios.models import build_model
from programs import needs

pytestmark = [pytest.mark.wheels, pytest.mark.linux]


@pytest.fixture
def examples(tmp_path, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "docs" / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "dense.onnx").write_bytes(build_model("dense.onnx"))


def assert_leaks_only_when_told(cli, *command):
    flags = ("--iterations", 20_000, "--", *command, "../dense.onnx")
    cell = cli.run(None, *flags).cell
    assert cell["verdict"] in ("clean", "bounded"), cell["reason"]
    assert cell["scenario"] == "run_loop"
    cell = cli.run(None, *flags, "leak").cell
    assert cell["verdict"] == "leak", cell["reason"]
    assert cell["handles"]["OrtValue"] == pytest.approx(1, rel=0.05)


@needs("go", "cc")
def test_go(cli, examples, monkeypatch):
    monkeypatch.chdir("go")
    subprocess.run(["go", "build"], check=True)
    assert_leaks_only_when_told(cli, "./run_loop", "{ort_lib}")


@needs("cargo", "cc")
def test_rust(cli, examples, monkeypatch):
    monkeypatch.chdir("rust")
    built = Path(os.environ["ORTDIFF_CACHE"], "cargo")  # which lasts between runs of the tests
    done = subprocess.run(["cargo", "build", "--target-dir", built], capture_output=True, text=True)
    if "requires rustc" in done.stderr or "edition2024" in done.stderr:
        pytest.skip("needs a newer Rust")
    assert done.returncode == 0, done.stderr
    assert_leaks_only_when_told(cli, "env", "ORT_DYLIB_PATH={ort_lib}", built / "debug" / "run_loop")
