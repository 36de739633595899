"""The values of the tensors that do not depend on the model's input."""

import math
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import onnx

from .errors import DamagedModelError, ExportError, Reason, RefusalError, first_line
from .graph import Graph, Node

# What exporters leave between an initializer and its layer: casts, layout changes, quantization and weight norm.
_FOLDED = frozenset({
    "Abs", "Add", "Cast", "CastLike", "Clip", "Concat", "Constant", "ConstantOfShape", "DequantizeLinear", "Div",
    "Expand", "Flatten", "Gather", "Identity", "Mul", "Neg", "Pow", "QuantizeLinear", "Reciprocal", "ReduceL2",
    "ReduceSum", "Reshape", "Shape", "Slice", "Sqrt", "Squeeze", "Sub", "Transpose", "Unsqueeze",
})  # fmt: skip


class Constants:
    def __init__(self, graph: Graph, given: dict[str, np.ndarray]) -> None:
        """`given` holds values for inputs of the graph."""
        self._graph = graph
        self.given = given
        self.elements: dict[str, int] = {}  # The element type of every tensor, once inference has found it.
        self._values = dict(given)
        for name, value in given.items():
            _check_given(graph, name, value)
        self._known = {"", *given, *graph.initializers}
        for node in graph.nodes:
            if node.kind in _FOLDED and self._known.issuperset(_operands(node)):
                self._known.update(node.outputs)

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            advice = f"give --value '{name}=FILE'" if name in self._graph.inputs else f"'{name}'"
            raise RefusalError(Reason.NOT_CONSTANT, advice)
        pending = [name]
        while pending:
            top = pending.pop()
            if top in self._values:
                continue
            if top in self._graph.initializers:
                self._values[top] = read_tensor(self._graph.initializers[top], self._graph.path)
                continue
            node = self._graph.producers[top]
            if missing := [each for each in _operands(node) if each not in self._values]:
                pending += [top, *missing]
            else:
                self._values[top] = self._evaluate(node)
        return self._values[name]

    def _evaluate(self, node: Node) -> np.ndarray:
        if node.kind == "Constant" and node.has("value"):
            return read_tensor(next(each.t for each in node.proto.attribute if each.name == "value"), self._graph.path)
        if node.kind == "CastLike":
            if not self.elements.get(node.input(1)):
                raise RefusalError(Reason.NOT_CONSTANT, f"'{node.output}'")
            return self._values[node.input(0)].astype(_dtype(self.elements[node.input(1)], node.output))
        for attribute in node.proto.attribute:
            tensors = (attribute.t, attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
            if any(map(is_external, tensors)):  # The evaluator would look for the file by rules of its own.
                raise RefusalError(Reason.NOT_CONSTANT, f"'{node.output}'")
        from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

        inputs = {name: self._values[name] for name in _operands(node)}
        untyped = onnx.helper.make_empty_tensor_value_info
        graph = onnx.helper.make_graph([node.proto], "constant", list(map(untyped, inputs)), [untyped(node.output)])
        graph.node[0].domain = ""
        # The evaluator knows the quantization operators from version 19 on, which extends the earlier ones.
        opset = max(self._graph.opset, 19) if node.kind.endswith("Linear") else self._graph.opset
        try:
            with np.errstate(all="ignore"):
                return np.asarray(ReferenceEvaluator(graph, opsets={"": opset}).run(None, inputs)[0])
        except Exception as error:
            raise node.damaged(f"cannot be evaluated: {first_line(error)}") from error


def _operands(node: Node) -> list[str]:
    """The inputs whose values it needs."""
    return [name for name in (node.inputs[:1] if node.kind == "CastLike" else node.inputs) if name]


def is_external(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def read_tensor(tensor: onnx.TensorProto, owner: Path) -> np.ndarray:
    """The value of a tensor that lies in the file `owner`, or beside it."""
    if is_external(tensor):
        data = _external_bytes(tensor, owner)
        tensor = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a size is negative")
        return onnx.numpy_helper.to_array(tensor)
    except Exception as error:
        raise DamagedModelError(f"tensor '{tensor.name}' cannot be read: {first_line(error)}") from error


def read_value(path: Path) -> np.ndarray:
    """A .npy file, or a tensor in the format of ONNX's test data."""
    try:
        if path.suffix == ".pb":
            return read_tensor(onnx.load_tensor_from_string(path.read_bytes()), path)
        with path.open("rb") as file:
            value = np.lib.format.read_array(file, allow_pickle=False)
        return value.astype(value.dtype.newbyteorder("="))
    except OSError:
        raise
    except Exception as error:
        raise ExportError(f"{path} is not a whole .npy or .pb file of numbers") from error


def _check_given(graph: Graph, name: str, value: np.ndarray) -> None:
    if name not in graph.inputs:
        raise ExportError(f"--value: the model has no input '{name}'")
    declared = graph.inputs[name].type.tensor_type
    if value.dtype != _dtype(declared.elem_type, name):
        raise ExportError(f"--value: '{name}' must be {_dtype(declared.elem_type, name)}, not {value.dtype}")
    dims = [dim.dim_value for dim in declared.shape.dim]
    fits = len(dims) == value.ndim and all(a < 1 or a == b for a, b in zip(dims, value.shape, strict=True))
    if declared.HasField("shape") and not fits:
        raise ExportError(f"--value: '{name}' must have the shape {dims}, not {list(value.shape)}")


def _dtype(element: int, name: str) -> np.dtype:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(element)
    except KeyError as error:
        raise DamagedModelError(f"tensor '{name}' has no known element type") from error


def _external_bytes(tensor: onnx.TensorProto, owner: Path) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = _external_path(entries.get("location", ""), owner)
    size = path.stat().st_size
    try:
        offset = int(entries.get("offset", 0))
        whole = math.prod(tensor.dims) * _dtype(tensor.data_type, tensor.name).itemsize
        length = int(entries.get("length", whole))
    except ValueError as error:
        raise DamagedModelError(f"tensor '{tensor.name}' has an offset or length that is no number") from error
    if offset < 0 or length < 0 or offset + length > size:
        raise DamagedModelError(f"tensor '{tensor.name}' lies outside {path}, which may be cut off")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _external_path(location: str, owner: Path) -> Path:
    """A model must not be able to copy other files of this computer into the weights."""
    outside = ExportError(f"the model's external data '{location}' lies outside its folder")
    if "\0" in location or any(
        p.anchor or ".." in p.parts for p in (PurePosixPath(location), PureWindowsPath(location))
    ):
        raise outside
    path = owner.parent / location
    if not path.is_file():
        raise ExportError(f"the model's external data {path} is missing")
    # In a download cache, both the model and its data are links into one other folder.
    path = path.resolve()
    if not path.is_relative_to(owner.parent.resolve()) and path.parent != owner.resolve().parent:
        raise outside
    return path
