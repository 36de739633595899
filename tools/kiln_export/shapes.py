"""The element type and sizes of every tensor, given the user's sizes for the axes that the model leaves open."""

import math
import shlex
from dataclasses import dataclass, replace

import onnx

from .constants import Constants, is_external
from .errors import DamagedModelError, ExportError, MissingSizeError, RefusalError, first_line
from .geometry import CONVOLUTIONS, POOLS, deconv_axes, pool_axes
from .graph import Graph, Node

_SMALL = 64  # Inference needs the values of shapes, scales and pads, but not those of weights.


@dataclass(frozen=True)
class TensorType:
    element: int = 0
    dims: tuple[int | str, ...] | None = None  # An open axis has its symbol, which may be empty.

    def sizes(self, start: int = 0) -> tuple[int, ...] | None:
        """The sizes from an axis on, if all of them are known."""
        known = tuple(dim for dim in (self.dims or ())[start:] if isinstance(dim, int))
        return known if self.dims is not None and len(known) == len(self.dims[start:]) else None


class Shapes:
    def __init__(
        self, graph: Graph, constants: Constants, sizes: dict[str, int], shapes: dict[str, tuple[int, ...]]
    ) -> None:
        """`sizes` are those of symbolic axes. `shapes` replace whatever the model says of some tensors."""
        self._graph = graph
        self._constants = constants
        values = (*graph.inputs.values(), *graph.model.graph.value_info, *graph.model.graph.output)
        symbols = {dim.dim_param for value in values for dim in value.type.tensor_type.shape.dim} - {""}
        for symbol in sorted(sizes.keys() - symbols):
            raise ExportError(f"--size: the model has no axis '{symbol}'; it has {sorted(symbols)[:12] or 'none open'}")
        declared = {value.name: _type_of(value, sizes) for value in values}

        # Inference starts from these, and takes no notice of the nodes that write them.
        self._pinned = {name: _type_of(value, sizes) for name, value in graph.inputs.items()}
        self._types = self._infer()
        for name, dims in shapes.items():
            if name not in graph.inputs and name not in graph.producers:
                raise ExportError(f"--shape: the model has no tensor '{name}'")
            if self[name].dims is not None and len(self[name].dims or ()) != len(dims):
                raise ExportError(f"--shape: '{name}' has {len(self[name].dims or ())} axes, not {len(dims)}")
            element = self[name].element or declared.get(name, TensorType()).element or onnx.TensorProto.FLOAT
            self._pinned[name] = TensorType(element, dims)
        if shapes:
            self._types = self._infer()
            declared = {}  # They were worked out for other shapes.
        while corrections := self._first_wrong_output() or self._gaps_filled_by(declared):
            self._pinned.update(corrections)
            self._types = self._infer()

    def __getitem__(self, tensor: str) -> TensorType:
        return self._types.get(tensor, TensorType())

    def elements(self) -> dict[str, int]:
        return {name: known.element for name, known in self._types.items()}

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
                options.update(f"--size {shlex.quote(f'{dim}=N')}" for dim in dims if isinstance(dim, str))
        advice = " ".join(sorted(options)) or self._shape_option(node.input(0))
        return MissingSizeError(f"a size is missing for {node}: give {advice}")

    def _shape_option(self, name: str) -> str:
        dims = self[name].dims
        pattern = "NxCx..." if dims is None else "x".join(str(dim) if isinstance(dim, int) else "N" for dim in dims)
        return f"--shape {shlex.quote(f'{name}={pattern}')}"

    def _first_wrong_output(self) -> dict[str, TensorType]:
        """ONNX's inference departs from its runtimes in corners, such as `ceil_mode` before operator set 22."""
        for node in self._graph.nodes:
            if node.kind not in (*CONVOLUTIONS, *POOLS) or node.output in self._pinned:
                continue
            sizes, inferred = self[node.input(0)].sizes(2), self[node.output]
            kernel = self[node.input(1)].sizes(2) if node.kind in CONVOLUTIONS else sizes
            if not sizes or not kernel or len(kernel) != len(sizes) or inferred.dims is None:
                continue
            try:
                axes = pool_axes(node, sizes) if node.kind in POOLS else deconv_axes(node, sizes, kernel)
            except RefusalError:
                continue
            dims = inferred.dims[:2] + tuple(axis.output for axis in axes)
            if dims != inferred.dims:
                return {node.output: replace(inferred, dims=dims)}
        return {}

    def _gaps_filled_by(self, declared: dict[str, TensorType]) -> dict[str, TensorType]:
        """What the model declares may be stale, so it counts only where inference fails, as after a custom node."""
        return {
            name: given
            for name, given in declared.items()
            if name in self._graph.producers and name not in self._pinned
            if given.sizes(1) and self[name].sizes(1) is None
        }

    def _infer(self) -> dict[str, TensorType]:
        source = self._graph.model
        model = onnx.ModelProto(ir_version=max(source.ir_version, 4), opset_import=source.opset_import)
        graph = model.graph
        types = dict(self._pinned)
        for name, value in self._constants.given.items():
            types[name] = TensorType(onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, tensor in self._graph.initializers.items():
            types[name] = TensorType(tensor.data_type, tuple(tensor.dims))
        for name, known in types.items():
            if name in self._constants and math.prod(known.sizes() or ()) <= _SMALL and self._is_at_hand(name):
                graph.initializer.append(onnx.numpy_helper.from_array(self._constants[name], name))
            else:
                dims = None if known.dims is None else [None if dim == "" else dim for dim in known.dims]
                graph.input.append(onnx.helper.make_tensor_value_info(name, known.element, dims))

        domains = {entry.domain for entry in source.opset_import}
        for index, node in enumerate(self._graph.nodes):
            if node.proto.domain not in domains | {""}:
                raise node.damaged("belongs to no operator set of the model")
            graph.node.append(node.proto)
            graph.node[-1].output[:] = [f"\0{index} {name}" if name in types else name for name in node.outputs]
        try:
            inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
        except Exception as error:
            raise DamagedModelError(f"its shapes cannot be worked out: {first_line(error)}") from error
        return {value.name: _type_of(value, {}) for value in inferred.graph.value_info} | types

    def _is_at_hand(self, name: str) -> bool:
        """Integers may be shapes. Other external data is left unread until a layer needs it."""
        tensor = self._graph.initializers.get(name)
        return tensor is None or not is_external(tensor) or tensor.data_type == onnx.TensorProto.INT64


def _type_of(value: onnx.ValueInfoProto, sizes: dict[str, int]) -> TensorType:
    tensor = value.type.tensor_type
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else sizes.get(dim.dim_param, dim.dim_param)
        for dim in tensor.shape.dim
    )
    return TensorType(tensor.elem_type, dims if tensor.HasField("shape") else None)
