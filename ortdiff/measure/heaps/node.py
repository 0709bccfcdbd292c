"""Reads a heap snapshot of V8, which snapshot.cjs has written."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from ortdiff.measure.heaps.names import COLLECTION, Name, Weights, weigh
from ortdiff.system.ledger.libraries import package_of

OPTIONS = f'--require "{Path(__file__).with_name("snapshot.cjs").as_posix()}"'


class _Snapshot:
    """A node is known by its place in the flat list of all nodes' fields, as the edges know it."""

    def __init__(self, path: Path) -> None:
        whole = json.loads(path.read_bytes())
        meta = whole["snapshot"]["meta"]
        self._nodes, self._edges, self._strings = whole["nodes"], whole["edges"], whole["strings"]
        self._node_types, self._edge_types = meta["node_types"][0], meta["edge_types"][0]
        self._width, self._fields = (
            len(meta["node_fields"]),
            {n: i for i, n in enumerate(meta["node_fields"])},
        )
        counts = self._nodes[self._fields["edge_count"] :: self._width]
        self._starts = [0, *itertools.accumulate(3 * count for count in counts)]

    def field(self, node: int, name: str) -> int:
        return int(self._nodes[node + self._fields[name]])

    def name(self, node: int) -> str:
        return str(self._strings[self.field(node, "name")])

    def kind(self, node: int) -> str:
        return str(self._node_types[self.field(node, "type")])

    def edges(self, node: int) -> Iterator[tuple[str, str, int]]:
        """The kind, the name and the target of each."""
        edges, number = self._edges, node // self._width
        for at in range(self._starts[number], self._starts[number + 1], 3):
            kind = self._edge_types[edges[at]]
            yield kind, "" if kind in ("element", "hidden") else self._strings[edges[at + 1]], edges[at + 2]

    def follow(self, node: int | None, *names: str) -> int | None:
        for wanted in names:
            found = (child for _, name, child in self.edges(node) if name == wanted) if node else iter(())
            node = next(found, None)
        return node

    def script_of(self, function: int | None) -> str:
        shared = self.follow(function, "shared")
        script = self.follow(shared, "script") or self.follow(shared, "script_or_debug_info")
        return self.name(script) if script else ""

    def nodes(self, kind: str) -> Iterator[int]:
        return (node for node in range(0, len(self._nodes), self._width) if self.kind(node) == kind)


def weights_in(path: Path) -> Weights:
    heap = _Snapshot(path)
    scopes = {heap.follow(each, "context"): heap.script_of(each) for each in heap.nodes("closure")}
    noted = (each for each in heap.nodes("object") if heap.name(each) == "OrtdiffVariables")
    keys = [
        (child, key)
        for each in noted
        for kind, key, child in heap.edges(each)
        if kind == "property" and " " in key
    ]
    variables = {child: key.partition(" ")[0] for child, key in reversed(keys)}
    classes: dict[str, str] = {
        "Object": "",
        "OrtdiffVariables": "",
        "global": "globalThis",
    }  # the script of each

    def named(text: str, script: str) -> Name | None:
        package = package_of(script)
        is_own = script and not script.startswith("node:") and not (package or "").startswith("onnxruntime-")
        return Name(text, package) if is_own else None

    def name_of(node: int, kind: str, label: str) -> Name | None:
        """The keys of a plain object may be the program's data, so only a class's fields are named."""
        if kind == "context":
            return named(label, scopes.get(node, ""))
        if label == "parameters_and_registers":  # of a suspended function
            return named("a local variable", heap.script_of(heap.follow(node, "function")))
        if kind != "property" or heap.kind(node) != "object" or label == "__proto__":
            return None
        if (owner := heap.name(node).partition(" ")[0]) not in classes:
            classes[owner] = heap.script_of(heap.follow(node, "__proto__", "constructor"))
        name = named(f"{owner}.{label}", classes[owner])
        return None if name and name.package and COLLECTION.search(owner) else name

    def edges_of(node: int) -> Iterator[tuple[Name | None, int]]:
        for kind, label, child in heap.edges(node):
            if kind != "weak" and heap.kind(child) != "code":  # which the compiler adds to for a long time
                variable = variables.get(child)
                yield Name(variable) if variable else name_of(node, kind, label), child

    return weigh(0, edges_of, lambda node: heap.field(node, "self_size"))
