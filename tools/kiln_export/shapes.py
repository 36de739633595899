"""The element type and sizes of every tensor, given the user's sizes for the axes that the model leaves open."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

import onnx

from .errors import ExportError, MissingSizeError
from .graph import Graph, Node


@dataclass(frozen=True)
class TensorType:
    element: int = 0
    dims: tuple[int | str, ...] | None = None  # An open axis has its symbol, which may be empty.

    def sizes(self, start: int = 0) -> tuple[int, ...] | None:
        """The sizes from an axis on, if all of them are known."""
        known = tuple(dim for dim in (self.dims or ())[start:] if isinstance(dim, int))
        return known if self.dims is not None and len(known) == len(self.dims[start:]) else None

    def resized(self, name: str, dims: tuple[int, ...]) -> "TensorType":
        if self.dims is not None and len(self.dims) != len(dims):
            raise ExportError(f"--shape: '{name}' has {len(self.dims)} axes, not {len(dims)}")
        return TensorType(self.element or onnx.TensorProto.FLOAT, dims)


class Shapes:
    def __init__(self, graph: Graph, types: dict[str, TensorType], given: Iterable[str]) -> None:
        """`given` are the tensors whose shapes come from the user."""
        self._graph = graph
        self._types = types
        self._pinned = {*graph.inputs, *given}

    def __getitem__(self, tensor: str) -> TensorType:
        return self._types.get(tensor, TensorType())

    def missing(self, node: Node) -> MissingSizeError:
        """Names the options that would give the sizes of a node's input."""
        options: set[str] = set()
        seen, pending = set(), [node.input(0)]
        while pending:
            name = pending.pop()
            if name in seen:
                continue
            seen.add(name)
            if name not in self._pinned:
                pending += self._graph.producers[name].inputs if name in self._graph.producers else []
            elif (dims := self[name].dims) is None or "" in dims:
                options.add(self._shape_option(name))
            else:
                options.update(f"--size {shlex.quote(f'{dim}=SIZE')}" for dim in dims if isinstance(dim, str))
        advice = " ".join(sorted(options)) or self._shape_option(node.input(0))
        return MissingSizeError(f"a size is missing for {node}: give {advice}")

    def _shape_option(self, name: str) -> str:
        dims = self[name].dims
        pattern = "NxCx..." if dims is None else "x".join(str(dim) if isinstance(dim, int) else "N" for dim in dims)
        return f"--shape {shlex.quote(f'{name}={pattern}')}"


def type_of(value: onnx.ValueInfoProto, sizes: dict[str, int]) -> TensorType:
    """`sizes` are those of symbolic axes."""
    tensor = value.type.tensor_type
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else sizes.get(dim.dim_param, dim.dim_param)
        for dim in tensor.shape.dim
    )
    return TensorType(tensor.elem_type, dims if tensor.HasField("shape") else None)
