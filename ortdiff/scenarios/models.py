"""Builds the models of the built-in scenarios, at an IR version and opset that every release loads."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

IR_VERSION = 8
OPSET = 17
CONTRIB = "com.microsoft"

node = helper.make_node


def _tensor(name: str, *shape: int | str, kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def _weight(name: str, *shape: int, kind: int = TensorProto.FLOAT) -> TensorProto:
    values = np.random.default_rng(list(name.encode())).random(shape, dtype=np.float32) * 0.02 - 0.01
    return numpy_helper.from_array(values.astype(helper.tensor_dtype_to_np_dtype(kind)), name)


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


def _separable_stack(widths: Sequence[int], kind: int) -> tuple[list[onnx.NodeProto], list[TensorProto]]:
    """MobileNet's body, from "x" to "features": a stem, then blocks that each halve the image."""
    layers = [(3, widths[0], 3, 1)]  # channels in and out, kernel, groups
    for narrow, wide in itertools.pairwise(widths):
        layers += [(narrow, narrow, 3, narrow), (narrow, wide, 1, 1)]
    names = ["x", *(f"t{i}" for i in range(1, len(layers))), "features"]
    nodes, weights = [], []
    for i, (channels, filters, kernel, groups) in enumerate(layers):
        weights.append(_weight(f"w{i}", filters, channels // groups, kernel, kernel, kind=kind))
        pads, strides = [kernel // 2] * 4, [2 if kernel > 1 else 1] * 2
        nodes.append(node("Conv", [names[i], f"w{i}"], [f"c{i}"], pads=pads, strides=strides, group=groups))
        nodes.append(node("Relu", [f"c{i}"], [names[i + 1]]))
    return nodes, weights


def _mobilenet(kind: int) -> onnx.GraphProto:
    """Thin, so that a step takes about a millisecond and a run is long enough to judge."""
    nodes, weights = _separable_stack((8, 16, 32, 64), kind)
    nodes += [node("GlobalAveragePool", ["features"], ["pooled"]), node("Flatten", ["pooled"], ["flat"])]
    nodes += [node("MatMul", ["flat", "classes"], ["y"])]
    x, y = _tensor("x", 1, 3, 224, 224, kind=kind), _tensor("y", 1, 1000, kind=kind)
    return _graph(nodes, x, y, [*weights, _weight("classes", 64, 1000, kind=kind)])


def _pose() -> onnx.GraphProto:
    """A heat map for each of 32 joints."""
    nodes, weights = _separable_stack((8, 16, 32), TensorProto.FLOAT)
    nodes += [node("Sigmoid", ["features"], ["y"])]
    return _graph(nodes, _tensor("x", 1, 3, 128, 128), _tensor("y", 1, 32, 16, 16), weights)


def _image() -> onnx.GraphProto:
    """Small enough to lie in the repository, as matrices/image.onnx, for programs in other languages."""
    nodes = [
        node("Conv", ["x", "w"], ["features"], strides=[4, 4]),
        node("GlobalAveragePool", ["features"], ["y"]),
    ]
    return _graph(nodes, _tensor("x", 1, 3, 224, 224), _tensor("y", 1, 4, 1, 1), [_weight("w", 4, 3, 3, 3)])


def _residual() -> onnx.GraphProto:
    names, nodes = ["x", "t1", "t2", "t3", "y"], []
    for i in range(4):
        nodes += [
            node("Conv", [names[i], f"w{i}"], [f"c{i}"], pads=[1] * 4),
            node("Relu", [f"c{i}"], [f"r{i}"]),
        ]
        nodes += [node("Add", [f"r{i}", names[i]], [names[i + 1]])]
    weights = [_weight(f"w{i}", 3, 3, 3, 3) for i in range(4)]
    return _graph(nodes, _tensor("x", 1, 3, 4, 4), _tensor("y", 1, 3, 4, 4), weights)


def _fft() -> onnx.GraphProto:
    nodes = [
        node(op, [source], [target], domain=CONTRIB, signal_ndim=1, onesided=1, normalized=0)
        for op, source, target in (("Rfft", "x", "spectrum"), ("Irfft", "spectrum", "y"))
    ]
    return _graph(nodes, _tensor("x", 2, 2**22), _tensor("y", 2, 2**22))


GRAPHS: dict[str, Callable[[], onnx.GraphProto]] = {
    "strings.onnx": _strings,
    "dense.onnx": _dense,
    "sequence.onnx": _sequence,
    "fan.onnx": _fan,
    "small.onnx": _small,
    "conv3d.onnx": _conv3d,
    "mobilenet.onnx": lambda: _mobilenet(TensorProto.FLOAT),
    "mobilenet_fp16.onnx": lambda: _mobilenet(TensorProto.FLOAT16),
    "pose.onnx": _pose,
    "image.onnx": _image,
    "residual.onnx": _residual,
    "fft.onnx": _fft,
}


def build_model(filename: str) -> bytes:
    graph, opsets = GRAPHS[filename](), [helper.make_opsetid("", OPSET)]
    if any(each.domain == CONTRIB for each in graph.node):
        opsets.append(helper.make_opsetid(CONTRIB, 1))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())
