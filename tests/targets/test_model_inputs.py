"""A model's inputs: recorded ones, and the search for sizes where made-up ones are rejected."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from ortdiff.errors import InputError
from ortdiff.targets.options import Options
from ortdiff.targets.request import make_request

SHORT = ("--iterations", 100)


def save_model(text, name="model.onnx"):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), name)
    return name


@pytest.fixture
def lookup():
    """Takes ids below 10, and a mask of the same shape."""
    return save_model("""g (int64[batch, seq] ids, int64[batch, seq] mask) => (float[batch, seq] y)
        <float[10] table = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}>
        { kept = Mul(ids, mask)  y = Gather(table, kept) }""")


def save_test_set(folder, *arrays):
    Path(folder).mkdir()
    for number, array in enumerate(arrays):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"{folder}/input_{number}.pb")


def target_of(model, **options):
    return make_request(model, None, None, Options(**options)).targets[0]


def arrays_of(target):
    (archive,) = (path for path in target.files if path.endswith(".npz"))
    with np.load(archive) as arrays:
        return [array.tolist() for array in arrays.values()]


@pytest.mark.parametrize(
    "given", ["in", "in/*.*", "in/2.npz, in/10.NPZ", ["in/2.npz", "in/10.NPZ"]], ids=lambda given: str(given)
)
def test_several_files_are_taken_in_order(lookup, given):
    Path("in").mkdir()
    np.savez("in/2.npz", ids=[[2]])
    with open("in/10.NPZ", "wb") as file:
        np.savez_compressed(file, ids=[[10]])
    assert arrays_of(target_of(lookup, inputs=given)) == [[[2]], [[10]]]


def test_test_data_is_the_default_only_where_it_fits(lookup):
    for number in (0, 1):
        save_test_set(f"test_data_set_{number}", np.array([[number]]), np.array([[1]]))
    target = target_of(lookup)
    assert arrays_of(target) == [[[0]], [[1]], [[1]], [[1]]]
    assert "test_data_set_0 to test_data_set_1" in target.notes[0]
    assert arrays_of(target_of(lookup, inputs="test_data_set_1")) == [[[1]], [[1]]]
    assert len(target_of(lookup, dim=["seq=4"]).files) == 1
    other = target_of(save_model("g (float[n] x) => (float[n] y) { y = Neg(x) }", "other.onnx"))
    assert len(other.files) == 1
    assert "was not used (test_data_set_0" in other.notes[0]


@pytest.mark.wheels
def test_each_set_is_replayed_and_a_bad_one_is_named(cli, lookup):
    for name, ids in {"a": np.full((1, 3), 9), "b": np.full((2, 7), 9), "c": np.full((1, 3), 50)}.items():
        np.savez(name, ids=ids, **({"mask": np.ones_like(ids)} if name == "c" else {}))
    outcome = cli.run(lookup, "--inputs", "a.npz", "b.npz", *SHORT)
    assert outcome.verdicts == ["clean"]
    assert max(outcome.cell["traces"][0]["signals"]["shapes"]) == 2
    assert "model: the input shapes were ids [1..2, 3..7], mask [1..2, 3..7]." in outcome.out
    reason = cli.run(lookup, "--inputs", "a.npz,b.npz,c.npz", *SHORT).cell["reason"]
    assert "check c.npz" in reason
    assert "idx=50" in reason


# Each works only at some sizes, which its signature does not tell.
PICKY = {
    "audio": """g (float[?, ?] x, float[2, ?, 4] state) => (float[] y, float[] z)
        <int64[2] by = {-1, 64}, int64[1] to = {8}> { y = Reshape(x, by)  z = Reshape(state, to) }""",
    "grey": """g (float[n, c, h, w] x) => (float[] y) <int64[2] to = {1, 50176}> { y = Reshape(x, to) }""",
    "text": """g (float[n, seq] x) => (float[] y) <int64[1] size = {77}> {
        places = ConstantOfShape(size)  y = Add(x, places) }""",
}


@pytest.mark.wheels
@pytest.mark.parametrize(
    ("name", "pattern", "shapes"),
    [
        ("audio", "iobinding", "x [1, 128], state [2, 1, 4]"),
        ("grey", "run", "x [1, 1, 224, 224]"),
        ("text", "threads", "x [1, 77]"),
    ],
)
def test_other_sizes_are_tried(cli, name, pattern, shapes):
    outcome = cli.run(save_model(PICKY[name]), "--pattern", pattern, *SHORT)
    assert outcome.cell["verdict"] in ("clean", "bounded"), outcome.out
    assert f"the input shapes were {shapes}." in outcome.out


@pytest.mark.wheels
def test_the_flag_for_the_input_at_fault_is_named(cli, lookup):
    reason = cli.run(lookup, "--range", "ids=50..60", "--range", "mask=1..1", *SHORT).cell["reason"]
    assert "set --range ids=A..B" in reason
    picky = """g (float[n] fine, float[a, b] x) => (float[] y, float[] z) <int64[2] to = {7, 13}> {
        doubled = Concat<axis = 0>(x, x)  y = Reshape(doubled, to)  z = Neg(fine) }"""
    outcome = cli.run(save_model(picky), *SHORT)
    reason = outcome.cell["reason"]
    assert "Traceback" not in outcome.out
    assert "set --dim a=N (for x) or --dim b=N (for x)," in reason
    assert reason.endswith("requested shape:{7,13} (in Reshape).")
    assert "ORT said: The input tensor cannot be reshaped" in reason


def test_bad_inputs_are_refused(lookup):
    Path("empty").mkdir()
    np.savez("objects.npz", ids=np.array([None]))
    np.savez("unnamed.npz", np.ones(1))
    zipfile.ZipFile("nothing.npz", "w").close()
    save_test_set("floats", np.ones((1, 1)))
    save_test_set("cut", np.ones((9, 9), np.int64))
    Path("cut/input_0.pb").write_bytes(Path("cut/input_0.pb").read_bytes()[:50])
    cases = {
        "empty": "has no .npz file",
        "objects.npz": "holds Python objects",
        "unnamed.npz": "unknown input 'arr_0'",
        "nothing.npz": "has no array",
        "floats": "fits no input",
        "cut": "as an ONNX tensor",
    }
    for given, words in cases.items():
        with pytest.raises(InputError, match=words):
            target_of(lookup, inputs=given)
