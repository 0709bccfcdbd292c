"""Builds the models of the built-in scenarios, at an IR version and opset that every release loads."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

IR_VERSION = 8
OPSET = 17

node = helper.make_node


def _tensor(name: str, *shape: int | str, kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def _weight(name: str, *shape: int) -> TensorProto:
    rng = np.random.default_rng(list(name.encode()))
    return numpy_helper.from_array(rng.random(shape, dtype=np.float32) * 0.02 - 0.01, name)


def _graph(
    nodes: Sequence[onnx.NodeProto],
    x: onnx.ValueInfoProto,
    y: onnx.ValueInfoProto,
    weights: Sequence[TensorProto] = (),
) -> onnx.GraphProto:
    return helper.make_graph(nodes, "graph", [x], [y], weights)


def _strings() -> onnx.GraphProto:
    x, y = (_tensor(name, "n", kind=TensorProto.STRING) for name in "xy")
    return _graph([node("Identity", ["x"], ["y"])], x, y)


def _dense() -> onnx.GraphProto:
    nodes = [node("MatMul", ["x", "w"], ["t"]), node("Relu", ["t"], ["y"])]
    return _graph(nodes, _tensor("x", "n", 128), _tensor("y", "n", 128), [_weight("w", 128, 128)])


def _sequence() -> onnx.GraphProto:
    x = helper.make_tensor_sequence_value_info("x", TensorProto.FLOAT, ["n"])
    return _graph([node("ConcatFromSequence", ["x"], ["y"], axis=0)], x, _tensor("y", "m"))


def _fan() -> onnx.GraphProto:
    """Sixteen intermediates, all alive at the Concat, so that each has its own block in the memory plan."""
    parts = [f"p{i}" for i in range(16)]
    nodes = [node("ReduceSum", ["x"], ["s"])]
    nodes += [node("Add", ["s", f"c{i}"], [part]) for i, part in enumerate(parts)]
    nodes += [node("Concat", parts, ["y"], axis=0)]
    return _graph(nodes, _tensor("x", "n"), _tensor("y", 16), [_weight(f"c{i}", 1) for i in range(16)])


def _small() -> onnx.GraphProto:
    names = ["x", "t1", "t2", "t3", "y"]
    nodes = [node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(4)]
    weights = [_weight(f"w{i}", 256, 256) for i in range(4)]
    return _graph(nodes, _tensor("x", 4, 256), _tensor("y", 4, 256), weights)


def _conv3d() -> onnx.GraphProto:
    x, y = (_tensor(name, 2, 8, 48, 48, 48) for name in "xy")
    return _graph([node("Conv", ["x", "w"], ["y"], pads=[1] * 6)], x, y, [_weight("w", 8, 8, 3, 3, 3)])


GRAPHS: dict[str, Callable[[], onnx.GraphProto]] = {
    "strings.onnx": _strings,
    "dense.onnx": _dense,
    "sequence.onnx": _sequence,
    "fan.onnx": _fan,
    "small.onnx": _small,
    "conv3d.onnx": _conv3d,
}


def build_model(filename: str) -> bytes:
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(GRAPHS[filename](), opset_imports=opsets, ir_version=IR_VERSION)
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())
