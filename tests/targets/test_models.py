"""A model as the target."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from ortdiff.scenarios.models import build_model
from ortdiff.targets.model.signature import read_signature

pytestmark = pytest.mark.wheels
SHORT = ("--iterations", 100)


def save(path, nodes, inputs, outputs, weights=(), opset=17, ir=8, **how):
    graph = helper.make_graph(nodes, "graph", inputs, outputs, weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir), path, **how
    )
    return path


def passing(path, types, **versions):
    """A model that hands each input on as an output."""
    nodes = [helper.make_node("Identity", [name], [f"{name}_out"]) for name in types]
    inputs, outputs = (
        [helper.make_value_info(name + end, kind) for name, kind in types.items()] for end in ("", "_out")
    )
    return save(path, nodes, inputs, outputs, **versions)


def tensor(kind, *shape):
    return helper.make_tensor_type_proto(getattr(TensorProto, kind), shape)


def stock(tmp_path, name):
    (tmp_path / name).write_bytes(build_model(name))
    return name


@pytest.fixture
def lookup(tmp_path):
    """Takes ids below 10, and a mask of the same shape. Its table is external data."""
    nodes = [
        helper.make_node("Mul", ["ids", "mask"], ["kept"]),
        helper.make_node("Gather", ["table", "kept"], ["y"]),
    ]
    inputs = [helper.make_value_info(name, tensor("INT64", "batch", "seq")) for name in ("ids", "mask")]
    table = onnx.numpy_helper.from_array(np.ones((10, 64), np.float32), "table")
    outputs = [helper.make_value_info("y", tensor("FLOAT", "batch", "seq", 64))]
    how = {"save_as_external_data": True, "location": "weights.bin"}
    return save(tmp_path / "lookup.onnx", nodes, inputs, outputs, [table], **how)


def test_every_element_type_gets_inputs(cli, tmp_path):
    plain = ["FLOAT", "DOUBLE", "FLOAT16", "BOOL", "STRING"]
    plain += [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    types = {kind.lower(): tensor(kind, "n", None, 2) for kind in plain} | {"scalar": tensor("FLOAT")}
    types["sequence"] = helper.make_sequence_type_proto(tensor("FLOAT", "n", 3))
    types["maybe"] = helper.make_optional_type_proto(tensor("INT64", 4))
    passing(tmp_path / "plain.onnx", types)
    packed = {
        kind.lower(): tensor(kind, "n", 3) for kind in ("BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2", "FLOAT")
    }
    passing(tmp_path / "packed.onnx", packed, opset=21, ir=10)
    (tmp_path / "m.toml").write_text('scenarios = ["plain.onnx", "packed.onnx"]')
    outcome = cli.run("m.toml", "--iterations", 400, versions="1.15.0,1.22.0")
    assert outcome.verdicts == ["leak", "clean", "unsupported", "clean"], outcome.out
    assert "max supported IR version: 9" in outcome.result["cells"][2]["reason"]


def test_generated_strings_are_fresh(cli, tmp_path):
    outcome = cli.run(
        stock(tmp_path, "strings.onnx"), "--dim", "n=64", "--iterations", 2000, versions="1.20.1"
    )
    assert outcome.cell["verdict"] == "leak"


def test_every_pattern_runs_a_model_with_external_data(cli, lookup):
    patterns = "run,sessions,reload,shapes,threads,iobinding"
    outcome = cli.run(lookup, "--pattern", patterns, "--dim", "seq=2..9", "--range", "ids=0..9", *SHORT)
    assert [
        cell["scenario"].partition(":")[2] or "run" for cell in outcome.result["cells"]
    ] == patterns.split(",")
    assert all(cell["iterations"] == 100 for cell in outcome.result["cells"])
    assert not {"leak", "error", "crashed"} & set(outcome.verdicts), outcome.out


def test_rejected_inputs_name_the_flag_and_recorded_ones_are_used(cli, lookup, tmp_path):
    rejected = cli.run(lookup, "--range", "ids=50..60", *SHORT).cell
    assert rejected["verdict"] == "error"
    assert all(
        words in rejected["reason"] for words in ("--range", "--dim", "--inputs", "out of data bounds")
    )
    np.savez(tmp_path / "in.npz", ids=np.full((2, 5), 9))
    assert cli.run(lookup, "--range", "ids=50..60", "--inputs", "in.npz", *SHORT).verdicts == ["clean"]


@pytest.mark.linux
@pytest.mark.parametrize(
    ("pattern", "sizes", "verdict"),
    [
        ("run", "1000..20000", "bounded"),
        ("iobinding", "1000..20000", "bounded"),
        ("run", "1000..400000", "leak"),
    ],
)
def test_a_cache_that_ends_with_its_shapes_is_not_a_leak(cli, tmp_path, pattern, sizes, verdict):
    cell = cli.run(
        stock(tmp_path, "fan.onnx"), "--pattern", pattern, "--dim", f"n={sizes}", "--iterations", 1500
    ).cell
    assert cell["verdict"] == verdict
    assert "enable_mem_pattern=false" in cell["reason"]


def test_orts_own_format(cli, tmp_path):
    setup = """
        options = ort.SessionOptions()
        options.optimized_model_filepath = str(HERE / "saved.ort")
        ort.InferenceSession(str(HERE / "dense.onnx"), options)
    """
    cli.run(cli.scenario("pass", setup), "--iterations", 1)
    assert cli.run("saved.ort", *SHORT).verdicts == ["clean"]
    assert "it has n" in cli.run("saved.ort", "--dim", "m=3", *SHORT).cell["reason"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--dim", "sq=8"], "did you mean 'seq'"),
        (["--dim", "seq=9..2"], "expected NAME=8"),
        (["--range", "id=0..3"], "did you mean 'ids'"),
        (["--pattern", "thread"], "did you mean 'threads'"),
        (["--inputs", "none.npz"], "cannot read"),
        (["--count", "x"], "only a command"),
    ],
)
def test_mistakes_are_refused(cli, lookup, flags, words):
    outcome = cli("run", lookup, *flags)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert words in outcome.err


def test_damaged_models_are_refused(cli, lookup, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(build_model("dense.onnx")[:5000])
    (tmp_path / "lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "weights.bin").unlink()
    for name, words in {"cut.onnx": "cut short", "lfs.onnx": "git lfs pull", lookup: "weights.bin"}.items():
        outcome = cli("run", name)
        assert outcome.code == 2
        assert words in outcome.err


def test_the_signature_is_read_without_the_weights(tmp_path):
    import tracemalloc

    weight = onnx.numpy_helper.from_array(np.ones(8 << 20, np.float32), "w")
    x = helper.make_value_info("x", tensor("FLOAT", "past + 1", None, 7))
    path = save(tmp_path / "big.onnx", [], [x, helper.make_value_info("w", tensor("FLOAT", 1))], [], [weight])
    tracemalloc.start()
    signature, peak = read_signature(path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (signature.axes, list(signature.shapes)) == (["past", "x.1"], ["x"])
    assert peak < 1 << 20


def test_an_export_carries_the_model_and_no_path(cli, lookup, tmp_path):
    cli.run(lookup, *SHORT, "--export-repro", "out")
    files = {path.name: path for path in (tmp_path / "out" / "scenario").iterdir()}
    assert set(files) == {
        "lookup.onnx",
        "weights.bin",
        "model_loop.py",
        "model_inputs.py",
        "model_fitting.py",
    }
    assert json.dumps(str(tmp_path))[1:-1] not in files["model_loop.py"].read_text()


def test_minilm_needs_no_flags(cli):
    from huggingface_hub import hf_hub_download

    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    assert cli.run(model, *SHORT).cell["verdict"] in ("clean", "bounded")
