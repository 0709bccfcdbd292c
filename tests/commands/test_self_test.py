"""`ortdiff doctor --self-test`, on this machine's own meters and on stand-ins for a GPU's libraries."""

import re
import subprocess
import sys
import zipfile

import pytest

from fake_builds import fake_ort, serve_index
from fake_gpu import compile_standin, compile_standins
from support import RELEASE

pytestmark = [pytest.mark.wheels, pytest.mark.linux]


def rows_of(outcome):
    rows = (re.split(r"\s{2,}", line) for line in outcome.out.splitlines())
    return {row[0]: row[1:] for row in rows if len(row) > 1 and row[0] not in ("", "meter")}


@pytest.fixture
def gpu(tmp_path):
    compile_standin("vulkan.c", compile_standins(tmp_path) / "libvulkan.so.1")
    return {"LD_LIBRARY_PATH": str(tmp_path), "GPU_STATE": str(tmp_path)}


def test_each_meter_reads_what_was_planted(cli, gpu):
    outcome = cli("doctor", "--self-test", "--versions", RELEASE, GPU_MODE="graphics", **gpu)
    rows = rows_of(outcome)
    assert (outcome.code, [row[0] for row in rows.values()]) == (0, ["passed"] * 7), outcome.out
    assert rows["live heap"][1:3] == ["256 B", "272 B"]
    assert rows["descriptors"][1:3] == ["1 in 100", "1 in 100"]
    assert rows["CUDA counters"][1:3] == ["128 B", "128 B"]
    assert 1 <= float(rows["live heap"][-1].removesuffix(" B")) < 64
    assert "GPU, CUDA: Read from NVML's total for the device" in outcome.out
    assert "GPU, Vulkan: Read from NVML's list of graphics processes" in outcome.out


def test_a_stuck_meter_fails_and_a_missing_one_is_absent_with_no_network(cli, gpu, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    with zipfile.ZipFile(fake_ort(tmp_path, RELEASE)) as wheel:
        wheel.extractall(packages)
    (packages / "numpy").mkdir()
    (packages / "numpy/__init__.py").write_text("__version__ = '0'")
    (packages / "numpy/random.py").write_text("seed = id")
    (tmp_path / "libvulkan.so.1").unlink()
    with serve_index(tmp_path) as (url, asked):
        variables = gpu | {"PIP_INDEX_URL": url, "ORTDIFF_CACHE": str(tmp_path / "cache")}
        variables |= {"GPU_MODE": "constant", "VK_ICD_FILENAMES": str(tmp_path / "none.json")}
        outcome = cli("doctor", "--self-test", "--versions", tmp_path / "env/bin/python", **variables)
    assert (outcome.code, asked) == (1, [])
    assert {meter: row[0] for meter, row in rows_of(outcome).items()} == {
        **dict.fromkeys(["live heap", "RSS", "descriptors", "CUDA counters"], "passed"),
        **dict.fromkeys(["probe", "GPU, Vulkan"], "absent"),
        "GPU, CUDA": "FAILED",
    }
    assert rows_of(outcome)["GPU, CUDA"][2:] == ["no leak", "clean"]
    assert "gpu went from 419,430,400 to 419,430,400" in " ".join(outcome.out.split())
    assert str(tmp_path) not in outcome.out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--versions", RELEASE], "goes with --self-test"),
        (["--self-test", "--versions", "1.20..1.22"], "one build"),
    ],
)
def test_it_takes_one_build(cli, flags, words):
    outcome = cli("doctor", *flags)
    assert outcome.code == 2
    assert words in outcome.err
