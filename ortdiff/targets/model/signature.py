"""Reads an ONNX file's inputs and the names of its external data, stepping over the weights.

The onnx package would load them: a model's weights are usually inside the same protobuf message.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import BinaryIO

Span = tuple[int, int]  # of a nested message, in the file
Shape = list[int | str | None]
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type
# Outside its graph, a model has a field for each function, opset and property. A file that is filled with
# one byte, such as a space, can read as millions of fields.
_MOST_MODEL_FIELDS = 100_000
# Field numbers, of onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_INITIALIZER, _GRAPH_INPUT = 5, 11
_TENSOR_NAME, _TENSOR_EXTERNAL_DATA = 8, 13
_TYPE_TENSOR, _TYPE_SEQUENCE, _TYPE_OPTIONAL = 1, 4, 9
_MODEL_OPSET, _MODEL_FUNCTION, _GRAPH_NODE, _FUNCTION_NODE = 8, 25, 1, 7
_NODE_OPERATOR, _NODE_ATTRIBUTE, _NODE_DOMAIN, _ATTRIBUTE_GRAPH = 4, 5, 7, 6


@dataclass
class Signature:
    shapes: dict[str, Shape] = field(default_factory=dict)  # by input; for a sequence, of an element
    elements: dict[str, int] = field(default_factory=dict)  # by input: ONNX's number for its type
    sequences: set[str] = field(default_factory=set)
    external_data: set[str] = field(default_factory=set)

    def takes(self, name: str, element: int, shape: Sequence[int]) -> bool:
        if name not in self.shapes or element != self.elements[name]:
            return False
        declared = self.shapes[name]  # empty for a scalar, and also if even the rank is not given
        sizes = zip(declared, shape, strict=False)
        is_same_rank = not declared or len(declared) == len(shape)
        return is_same_rank and all(wanted == size for wanted, size in sizes if isinstance(wanted, int))

    @property
    def axes(self) -> list[str]:
        """The names that --dim takes. An axis without one is INPUT.POSITION."""
        names = (
            term.strip()
            for name, shape in self.shapes.items()
            for i, axis in enumerate(shape)
            if not isinstance(axis, int)
            for term in (axis if axis and axis != "?" else f"{name}.{i}").split("+")
        )
        return [name for name in dict.fromkeys(names) if not name.isdigit()]


def read_signature(path: Path) -> Signature:
    """Raises ValueError if the file is no ONNX model, or is cut short."""
    with path.open("rb") as file:
        reader, found, weights = _Reader(file), Signature(), set()
        fields = reader.fields((0, os.fstat(file.fileno()).st_size))
        graphs = [value for number, value in islice(fields, _MOST_MODEL_FIELDS) if number == _MODEL_GRAPH]
        if next(fields, None):
            raise ValueError("it is not protobuf")
        graph = next((each for each in graphs if isinstance(each, tuple)), None)
        if graph is None:
            raise ValueError("it has no graph")
        for tensor in reader.messages(graph, _GRAPH_INITIALIZER):
            weights.add(reader.text(tensor, _TENSOR_NAME))
            entries = reader.messages(tensor, _TENSOR_EXTERNAL_DATA)
            found.external_data |= {reader.text(e, 2) for e in entries if reader.text(e, 1) == "location"}
        for value in reader.messages(graph, _GRAPH_INPUT):
            if (name := reader.text(value, 1)) not in weights:
                _add_input(found, name, reader, reader.message(value, 2))
        return found


def read_operators(path: Path) -> tuple[dict[str, int], Counter[str]]:
    """The opsets by domain, and the nodes by operator, with those of subgraphs and functions."""
    with path.open("rb") as file:
        reader, model = _Reader(file), (0, os.fstat(file.fileno()).st_size)
        opsets = {
            reader.text(opset, 1) or "ai.onnx": version
            for opset in reader.messages(model, _MODEL_OPSET)
            if isinstance(version := dict(reader.fields(opset)).get(2), int)
        }
        nodes = reader.messages(reader.message(model, _MODEL_GRAPH), _GRAPH_NODE)
        for function in reader.messages(model, _MODEL_FUNCTION):
            nodes += reader.messages(function, _FUNCTION_NODE)
        operators: Counter[str] = Counter()
        for node in nodes:
            names = reader.text(node, _NODE_DOMAIN), reader.text(node, _NODE_OPERATOR)
            operators[".".join(name for name in names if name not in ("", "ai.onnx"))] += 1
            for attribute in reader.messages(node, _NODE_ATTRIBUTE):
                nodes += reader.messages(reader.message(attribute, _ATTRIBUTE_GRAPH), _GRAPH_NODE)
        return opsets, operators


def _add_input(found: Signature, name: str, reader: "_Reader", kind: Span | None) -> None:
    while inner := reader.message(kind, _TYPE_SEQUENCE) or reader.message(kind, _TYPE_OPTIONAL):
        found.sequences.add(name)
        kind = reader.message(inner, 1)
    shape: Shape = []
    for axis in reader.messages(reader.message(reader.message(kind, _TYPE_TENSOR), 2), 1):
        size = next((value for number, value in reader.fields(axis) if number == 1), None)
        shape.append(size if isinstance(size, int) and size < 2**63 else reader.text(axis, 2) or None)
    found.shapes[name] = shape
    fields = dict(reader.fields(reader.message(kind, _TYPE_TENSOR)))
    found.elements[name] = element if isinstance(element := fields.get(1), int) else 0


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._file.read(1)
            value |= (byte[0] & 0x7F if byte else 0) << shift
            if byte and byte[0] < 0x80:
                return value
        raise ValueError("it is cut short, or not protobuf")

    def fields(self, span: Span | None) -> Iterator[tuple[int, int | Span]]:
        position, end = span or (0, 0)
        while position < end:
            self._file.seek(position)
            number, wire_type = divmod(self._varint(), 8)
            if number == wire_type == 0:
                raise ValueError(f"it has a zero at byte {position:,}, as an unfinished download has")
            if number == 0 or wire_type not in (0, 2, *_FIXED_BYTES):
                raise ValueError("it is not protobuf")
            value = _FIXED_BYTES.get(wire_type) or self._varint()
            start = self._file.tell()
            position = start + (value if wire_type else 0)
            if position > end:
                raise ValueError("it is cut short, or not protobuf")
            yield number, (start, position) if wire_type else value

    def messages(self, span: Span | None, number: int) -> list[Span]:
        return [value for found, value in self.fields(span) if found == number and isinstance(value, tuple)]

    def message(self, span: Span | None, number: int) -> Span | None:
        return next(iter(self.messages(span, number)), None)

    def text(self, span: Span, number: int) -> str:
        start, end = self.message(span, number) or (0, 0)
        self._file.seek(start)
        return self._file.read(min(end - start, 4096)).decode(errors="replace")
