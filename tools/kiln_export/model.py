"""From a file to a graph whose constants are folded and whose shapes are known."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from . import onnx_file
from .constants import Constants
from .errors import DamagedModelError, ExportError
from .folding import fold
from .graph import Graph
from .qlinear import expand_quantized_nodes
from .shapes import Shapes, TensorType, type_of


@dataclass(frozen=True)
class Given:
    """What the user adds to a model."""

    sizes: dict[str, int] = field(default_factory=dict)  # Of symbolic axes.
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # They replace whatever the model says.
    values: dict[str, np.ndarray] = field(default_factory=dict)  # For inputs of the graph.


def is_tflite(path: Path) -> bool:
    return path.suffix.lower() in (".tflite", ".lite")


def load(path: Path, given: Given) -> tuple[Graph, Constants, Shapes]:
    from_tflite = is_tflite(path)
    beside: list[Path] = []
    if from_tflite:
        try:
            from . import tflite
        except ImportError as error:
            raise ExportError("a .tflite file needs LiteRT's schema: pip install ai-edge-litert") from error
        model = tflite.read(path, resized=bool(given.shapes))
    else:
        model, beside = onnx_file.read(path)
        expand_quantized_nodes(model)
    _set_values(model, given.values)
    declared = _set_sizes(model.graph, given)
    folded = fold(model, declared, given.shapes)
    graph = Graph(model, [path, *beside], folded.nodes, folded.vanished, integer_only=from_tflite)
    if from_tflite:
        _require_declared(declared, folded.types)
    return graph, folded.constants, Shapes(graph, folded.types, given.shapes)


def _require_declared(declared: dict[str, TensorType], inferred: dict[str, TensorType]) -> None:
    """TFLite Micro goes by the sizes in the file, so they must be those that its operators give."""
    for name, known in declared.items():
        found = inferred.get(name, known)
        if known.sizes() is not None and found.sizes() is not None and found != known:
            raise DamagedModelError(f"tensor '{name}' has other sizes or elements than its operator gives")


def _set_values(model: onnx.ModelProto, values: dict[str, np.ndarray]) -> None:
    """Leaves as inputs only the tensors that have no value."""
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value for value in graph.input if value.name not in stored}
    for name, value in values.items():
        if name not in inputs:
            raise ExportError(f"--value: the model has no input '{name}'")
        _check_value(name, value, type_of(inputs.pop(name), {}))
        graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    for sparse in graph.sparse_initializer:
        name = sparse.values.name
        inputs[name] = onnx.helper.make_tensor_value_info(name, sparse.values.data_type, sparse.dims)
    del graph.sparse_initializer[:], graph.input[:]
    graph.input.extend(inputs.values())
    model.ir_version = max(model.ir_version, 4)  # Before it, every initializer had to be an input.


def _check_value(name: str, value: np.ndarray, declared: TensorType) -> None:
    dtype = onnx_file.dtype_of(declared.element, name)
    if value.dtype != dtype:
        raise ExportError(f"--value: '{name}' must be {dtype}, not {value.dtype}")
    dims = value.shape if declared.dims is None else declared.dims
    if len(dims) != value.ndim or any(isinstance(a, int) and a != b for a, b in zip(dims, value.shape, strict=True)):
        raise ExportError(f"--value: '{name}' must have the shape {list(dims)}, not {list(value.shape)}")


def _set_sizes(graph: onnx.GraphProto, given: Given) -> dict[str, TensorType]:
    """Sizes the inputs. What the model declares of other tensors may be stale, so it is taken out and returned."""
    values = (*graph.input, *graph.value_info, *graph.output)
    symbols = {dim.dim_param for value in values for dim in value.type.tensor_type.shape.dim} - {""}
    for symbol in sorted(given.sizes.keys() - symbols):
        raise ExportError(f"--size: the model has no axis '{symbol}'; it has {sorted(symbols)[:12] or 'none open'}")
    names = {value.name for value in graph.input} | {name for node in graph.node for name in node.output}
    for name in sorted(given.shapes.keys() - names):
        raise ExportError(f"--shape: the model has no tensor '{name}'")

    declared = {value.name: type_of(value, given.sizes) for value in values}
    for value in graph.input:
        if value.type.HasField("tensor_type"):
            known = type_of(value, given.sizes)
            dims = (
                known.resized(value.name, given.shapes[value.name]).dims if value.name in given.shapes else known.dims
            )
            shape = None if dims is None else [None if dim == "" else dim for dim in dims]
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(known.element, shape))
    _forget_shapes(graph)
    # They were worked out for other shapes than the user's.
    return {name: replace(known, dims=None) for name, known in declared.items()} if given.shapes else declared


def _forget_shapes(graph: onnx.GraphProto) -> None:
    del graph.value_info[:]
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        _forget_shapes(attribute.g)
