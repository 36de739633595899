"""Reads a model, checks that its graph is whole, and answers who writes and who reads a tensor."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner

from .errors import DamagedModelError, ExportError, Reason, RefusalError, first_line

STANDARD_DOMAINS = ("", "ai.onnx")


class Node:
    """A node whose attributes are read by type, so that a wrong one is reported and never written out."""

    def __init__(self, proto: onnx.NodeProto) -> None:
        self.proto = proto
        self.kind: str = proto.op_type if proto.domain in STANDARD_DOMAINS else f"{proto.domain}.{proto.op_type}"
        self.inputs: list[str] = list(proto.input)
        self.outputs: list[str] = list(proto.output)
        self.name: str = proto.name or next(iter(self.outputs), "")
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
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = _read(path)
        graph = self.model.graph
        self.opset: int = max(entry.version for entry in self.model.opset_import if entry.domain in STANDARD_DOMAINS)
        self.nodes = [Node(proto) for proto in graph.node]
        self.initializers: dict[str, onnx.TensorProto] = {tensor.name: tensor for tensor in graph.initializer}
        self.inputs: dict[str, onnx.ValueInfoProto] = {
            value.name: value for value in graph.input if value.name not in self.initializers
        }
        self.producers: dict[str, Node] = {}
        self._readers: dict[str, list[Node]] = defaultdict(list)
        self._results = {value.name for value in graph.output}

        known = {"", *self.initializers, *self.inputs, *(sparse.values.name for sparse in graph.sparse_initializer)}
        for node in self.nodes:
            for name in node.inputs:
                if name not in known:
                    raise node.damaged(f"reads '{name}', which nothing before it writes")
                self._readers[name].append(node)
            for inner in node.nested():
                for name in inner.inputs:
                    self._readers[name].append(node)
            for name in filter(None, node.outputs):
                if name in known:
                    raise node.damaged(f"writes '{name}', which exists already")
                known.add(name)
                self.producers[name] = node
        for name in sorted(self._results - known):
            raise DamagedModelError(f"nothing writes its output '{name}'")

    def is_used(self, tensor: str) -> bool:
        return bool(tensor) and (tensor in self._results or bool(self._readers[tensor]))

    def sole_reader(self, tensor: str) -> Node | None:
        """The node that takes the tensor as its first input, if nothing else needs the tensor."""
        readers = self._readers[tensor]
        alone = len(readers) == 1 and tensor not in self._results and readers[0].optional_input(0) == tensor
        return readers[0] if alone else None


def _read(path: Path) -> onnx.ModelProto:
    data = path.read_bytes()
    try:
        model = onnx.load_model_from_string(data)
    except Exception as error:  # Each of protobuf's back ends has errors of its own.
        raise ExportError(f"{path} is not an ONNX model, or is cut off or damaged") from error
    if not model.HasField("graph") or not any(entry.domain in STANDARD_DOMAINS for entry in model.opset_import):
        raise ExportError(f"{path} is not an ONNX model, or is cut off: it lacks a graph or an operator set")
    _require_text(model)
    if not model.functions:
        return model
    try:
        return onnx.inliner.inline_local_functions(model)
    except Exception as error:
        raise DamagedModelError(f"its functions cannot be inlined: {first_line(error)}") from error


def _require_text(message: Any) -> None:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    for field in message.DESCRIPTOR.fields:
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE) or field.name in ("doc_string", "metadata_props"):
            continue
        value = getattr(message, field.name)
        if isinstance(value, str | bytes) or hasattr(value, "DESCRIPTOR"):
            value = [value] if message.HasField(field.name) else []
        for item in value:
            if isinstance(item, bytes):
                raise DamagedModelError("a name in it is not UTF-8")
            if not isinstance(item, str):
                _require_text(item)
