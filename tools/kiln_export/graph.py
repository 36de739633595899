"""A model's nodes, and who writes and who reads each tensor."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import onnx
import onnx_ir

from .errors import DamagedModelError, Reason, RefusalError

STANDARD_DOMAINS = ("", "ai.onnx")


class Node:
    """A node whose attributes are read by type, so that a wrong one is reported and never written out."""

    def __init__(self, proto: onnx.NodeProto) -> None:
        self.proto = proto
        self.kind: str = proto.op_type if proto.domain in STANDARD_DOMAINS else f"{proto.domain}.{proto.op_type}"
        self.inputs: list[str] = list(proto.input)
        self.outputs: list[str] = list(proto.output)
        self.name: str = proto.name or next(iter(self.outputs), "")
        self.weights_name = self.optional_input(1)  # As in the file, where folding finds the same tensor under another.
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}

    def __str__(self) -> str:
        return f"{self.kind} '{self.name}'"

    def damaged(self, fault: str) -> DamagedModelError:
        return DamagedModelError(f"{self} {fault}")

    def optional_input(self, index: int) -> str:
        return self.inputs[index] if index < len(self.inputs) else ""

    def input(self, index: int) -> str:
        if not self.optional_input(index):
            raise self.damaged(f"lacks input {index}")
        return self.inputs[index]

    @property
    def output(self) -> str:
        if not self.outputs or not self.outputs[0]:
            raise self.damaged("has no output")
        return self.outputs[0]

    def has(self, name: str) -> bool:
        return name in self._attributes

    def allow_only(self, *names: str) -> None:
        """An attribute from a later version of ONNX may change the arithmetic, so it is never ignored."""
        for name in self._attributes:
            if name not in names:
                raise RefusalError(Reason.ATTRIBUTE, f"'{name}'")

    def integer(self, name: str, default: int) -> int:
        return int(self._typed(name, onnx.AttributeProto.INT).i) if self.has(name) else default

    def real(self, name: str, default: float) -> float:
        return float(self._typed(name, onnx.AttributeProto.FLOAT).f) if self.has(name) else default

    def text(self, name: str, default: str) -> str:
        if not self.has(name):
            return default
        return bytes(self._typed(name, onnx.AttributeProto.STRING).s).decode(errors="replace")

    def integers(self, name: str) -> tuple[int, ...]:
        return tuple(self._typed(name, onnx.AttributeProto.INTS).ints) if self.has(name) else ()

    def nested(self) -> Iterator["Node"]:
        """The nodes of its subgraphs, at any depth."""
        for attribute in self._attributes.values():
            for graph in (attribute.g, *attribute.graphs):
                for node in map(Node, graph.node):
                    yield node
                    yield from node.nested()

    def _typed(self, name: str, kind: int) -> Any:
        if self._attributes[name].type != kind:
            raise self.damaged(f"has a '{name}' of the wrong type")
        return self._attributes[name]


class Graph:
    """The nodes that depend on an input and that an output needs, each after those that feed it."""

    def __init__(
        self,
        source: onnx.ModelProto,
        files: list[Path],
        nodes: list[Node],
        vanished: dict[Node, Reason],
        integer_only: bool,
    ) -> None:
        self._source = source
        self.files = files  # That it was read from.
        self.nodes = nodes
        self.vanished = vanished  # The model's other nodes, and why they are not needed.
        self.integer_only = integer_only  # Whether 8-bit nodes have TFLite's arithmetic, and not ONNX's.
        self.opset: int = max(entry.version for entry in source.opset_import if entry.domain in STANDARD_DOMAINS)
        self.inputs: dict[str, onnx.ValueInfoProto] = {value.name: value for value in source.graph.input}
        self.outputs: list[str] = [value.name for value in source.graph.output]
        self.producers = {name: node for node in nodes for name in node.outputs if name}
        self._results = set(self.outputs)
        self._readers: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            for reader in (node, *node.nested()):
                for name in reader.inputs:
                    self._readers[name].append(node)

    def readers(self, tensor: str) -> list[Node]:
        """A node is listed once for each time that it reads the tensor."""
        return self._readers[tensor]

    def is_used(self, tensor: str) -> bool:
        return bool(tensor) and (tensor in self._results or bool(self._readers[tensor]))

    def sole_reader(self, tensor: str) -> Node | None:
        """The node that takes the tensor as its first input, if nothing else needs the tensor."""
        readers = self._readers[tensor]
        alone = len(readers) == 1 and tensor not in self._results and readers[0].optional_input(0) == tensor
        return readers[0] if alone else None

    def runnable(self) -> onnx.ModelProto:
        """A sorted copy of the model before folding, with the user's sizes and values, for ONNX Runtime."""
        unsorted = onnx_ir.from_proto(self._source)
        unsorted.graph.sort()
        model = onnx_ir.to_proto(unsorted)
        for index, node in enumerate(model.graph.node):
            node.name += f" ({index})"  # It refuses two of one name.
            if node.op_type == "ConvTranspose":
                _avoid_negative_pads(node)
        return model


def _avoid_negative_pads(proto: onnx.NodeProto) -> None:
    """ONNX's checks refuse them. At the end of an axis, they are output padding."""
    node = Node(proto)
    pads = node.integers("pads")
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if min(after, default=0) >= 0:
        return
    extras = [extra - pad for extra, pad in zip_longest(node.integers("output_padding"), after, fillvalue=0)]
    new = {"pads": [*before, *(max(-each, 0) for each in extras)], "output_padding": [max(each, 0) for each in extras]}
    kept = [each for each in proto.attribute if each.name not in new]
    del proto.attribute[:]
    proto.attribute.extend([*kept, *(onnx.helper.make_attribute(*each) for each in new.items())])
