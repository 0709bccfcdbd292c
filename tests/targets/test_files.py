"""Files that are damaged, oddly named, or in the way."""

import json
import os
import shutil
from pathlib import Path

import onnx
import pytest

import ortdiff
from ortdiff.errors import InputError
from ortdiff.results.file import replaceable
from ortdiff.scenarios.builtin import lay_out
from ortdiff.scenarios.models import build_model
from ortdiff.targets.model import signature
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request
from support import RELEASE

STORED = Path(__file__).parents[1] / "data" / "schema1.json"
ODD = os.fsdecode(b"caf\xe9")


@pytest.mark.parametrize("command", [["run", "run_loop"], ["watch", os.getpid()], ["report", STORED]])
def test_json_does_not_overwrite_another_file(cli, command):
    Path("package.json").write_text('{"name": "mine"}')
    outcome = cli(*command, "--json", "package.json")
    assert (outcome.code, Path("package.json").read_text()) == (2, '{"name": "mine"}')
    assert "package.json exists and is not an ortdiff result" in outcome.err


@pytest.mark.parametrize(
    "content", [b"import os\n", b'{"schema": 1}', b'{"cells": [], "nbformat": 4}', b"{\xff"]
)
def test_what_only_looks_like_a_result_is_kept(content):
    Path("out").write_bytes(content)
    with pytest.raises(InputError, match="not an ortdiff result"):
        replaceable(Path("out"))


def test_a_result_or_an_empty_file_is_replaced():
    newer = json.loads(STORED.read_text()) | {"schema": 99}
    for content in (
        STORED.read_bytes(),
        json.dumps(newer, indent=2, sort_keys=True).encode("utf-8-sig"),
        b"",
    ):
        Path("out").write_bytes(content)
        assert replaceable(Path("out")) == Path("out")
    assert replaceable(Path(os.devnull)) == Path(os.devnull)


@pytest.mark.parametrize(
    ("kept_bytes", "filler", "message", "most_reads"),
    [
        (0, b"\0", "a zero at byte 0", 1),
        (40, b"\0", "a zero at byte", 100),
        (0, b" ", "not protobuf", 250_000),
    ],
)
def test_a_model_that_is_filled_with_one_byte_is_not_read_through(
    monkeypatch, kept_bytes, filler, message, most_reads
):
    Path("m.onnx").write_bytes(build_model("dense.onnx")[:kept_bytes].ljust(20_000_000, filler))
    reads, read = [], signature._Reader._varint
    monkeypatch.setattr(signature._Reader, "_varint", lambda self: reads.append(1) or read(self))
    with pytest.raises(InputError, match=f"m.onnx: not a model: .*{message}"):
        make_request("m.onnx", None, None, Options())
    assert len(reads) <= most_reads


def replace_with_a_folder(path):
    path.unlink()
    (path / "inside").mkdir(parents=True)


def replace_its_folder_with_a_file(path):
    shutil.rmtree(path.parent)
    path.parent.touch()


@pytest.mark.parametrize("name", ["strings.onnx", "string_inputs.py"])
@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        replace_with_a_folder,
        replace_its_folder_with_a_file,
    ],
)
def test_a_damaged_built_in_scenario_is_repaired(name, damage):
    path = lay_out("string_inputs").with_name(name)
    whole = path.read_bytes()
    damage(path)
    assert lay_out("string_inputs").with_name(name).read_bytes() == whole


@pytest.mark.wheels
@pytest.mark.linux
@pytest.mark.parametrize("target", [f"{ODD}.onnx", f"{ODD}.py"])
def test_a_name_that_is_not_utf_8_is_measured(cli, tmp_path, monkeypatch, target):
    model = onnx.load_from_string(build_model("dense.onnx"))
    os.mkdir("plain")  # onnx cannot save under such names
    onnx.save(model, "plain/m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    monkeypatch.chdir(Path("plain").rename(tmp_path / ODD))
    assert Path("weights").stat().st_size
    os.rename("m.onnx", f"{ODD}.onnx")
    Path(f"{ODD}.py").write_text("def setup(ctx): pass\ndef step(state): pass\n")
    flags = ("--versions", RELEASE, "--iterations", 200, "--json", f"{ODD}.json", "-o", f"{ODD}.html")
    outcome = cli("run", target, *flags)
    (cell,) = ortdiff.load_result(f"{ODD}.json").cells
    assert (outcome.code, cell.scenario, cell.iterations) == (0, "caf\\xe9", 200), cell.reason
    assert "caf\\xe9" in Path(f"{ODD}.html").read_text()


@pytest.mark.linux
def test_a_missing_file_is_named_by_its_bytes(cli):
    Path("cafe.py").touch()  # the message that suggests it quotes the name
    outcome = cli("run", f"{ODD}.py")
    assert (outcome.code, "'caf\\xe9.py'" in outcome.err) == (2, True), outcome.err
