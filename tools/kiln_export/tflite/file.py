"""The tensors and operators of a .tflite file, read with LiteRT's schema."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_DTYPES = {
    name: np.dtype(name)
    for name in ("bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64")
} | {"bfloat16": np.dtype(ml_dtypes.bfloat16)}


def names_of(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if isinstance(value, int) and name.isupper()}


_ELEMENTS, _OPERATORS = names_of(schema.TensorType), names_of(schema.BuiltinOperator)


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    element: str  # Such as float32 or int8.
    shape: tuple[int, ...]  # In TFLite's order.
    open_axes: tuple[int, ...]  # Those after the first whose sizes come at run time, so that `shape` only guesses them.
    values: np.ndarray | None
    scales: np.ndarray  # None, one, or one for each index of `axis`.
    zero_points: np.ndarray
    axis: int
    lacking: str  # What keeps kiln from reading it, if anything.

    @property
    def dtype(self) -> np.dtype:
        return _DTYPES.get(self.element, np.dtype(np.float32))

    @property
    def affine(self) -> tuple[list[float], list[int]]:
        return self.scales.tolist(), self.zero_points.tolist()


@dataclass(frozen=True)
class Operator:
    index: int
    kind: str  # Such as CONV_2D.
    inputs: list[Tensor | None]  # An optional one may be absent.
    outputs: list[Tensor]
    options: Any  # The schema's, such as a Conv2DOptionsT.

    def __str__(self) -> str:
        return f"{self.kind} '{self.index}'"

    def optional_input(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def input(self, index: int) -> Tensor:
        tensor = self.optional_input(index)
        if tensor is None:
            raise ValueError(f"it lacks input {index}")
        return tensor

    @property
    def output(self) -> Tensor:
        return self.outputs[0]


def read_subgraph(data: bytes) -> tuple[list[Tensor], list[Operator], list[Tensor]]:
    """The inputs, operators and outputs of the first subgraph, which is the one that runtimes run."""
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = model.subgraphs[0]
    tensors = {index: _tensor(index, each, model.buffers, data) for index, each in enumerate(graph.tensors)}
    operators = []
    for index, each in enumerate(graph.operators or ()):
        code = model.operatorCodes[each.opcodeIndex]
        number = max(code.builtinCode, code.deprecatedBuiltinCode)  # Older files have only the second.
        kind = _OPERATORS.get(number, f"operator {number}")
        kind += f" {code.customCode.decode(errors='replace')}" if kind == "CUSTOM" and code.customCode else ""
        inputs = [None if i == -1 else tensors[i] for i in _integers(each.inputs)]
        outputs = [tensors[i] for i in _integers(each.outputs)]
        operators.append(Operator(index, kind, inputs, outputs, each.builtinOptions))
    return [tensors[i] for i in _integers(graph.inputs)], operators, [tensors[i] for i in _integers(graph.outputs)]


def _integers(vector: Any) -> tuple[int, ...]:
    return () if vector is None else tuple(map(int, vector))


def _tensor(index: int, tensor: Any, buffers: Any, data: bytes) -> Tensor:
    element, shape = _ELEMENTS.get(tensor.type, "an unknown type").lower(), _integers(tensor.shape)
    if min(shape, default=0) < 0:
        raise ValueError(f"tensor {index} has a negative size")
    quantization = tensor.quantization or schema.QuantizationParametersT()
    scales = np.array(() if quantization.scale is None else quantization.scale, np.float32)
    zero_points = np.array(_integers(quantization.zeroPoint) or [0] * scales.size, np.int64)
    lacking = "" if element in _DTYPES else element
    if tensor.sparsity or tensor.isVariable or tensor.externalBuffer or quantization.detailsType:
        lacking = "a sparse, variable, external or block-quantized tensor"

    buffer, values = buffers[tensor.buffer], None
    stored = buffer.data
    if buffer.offset > 1:  # It then lies behind the schema's part of the file.
        stored = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
    if stored is not None and len(stored) and not lacking:
        values = stored.view(_DTYPES[element]).reshape(shape)
    name = (tensor.name or b"").decode(errors="replace")
    open_axes = tuple(axis for axis, size in enumerate(_integers(tensor.shapeSignature)) if axis > 0 and size == -1)
    axis = quantization.quantizedDimension if len(shape) > 1 else 0
    return Tensor(index, name, element, shape, open_axes, values, scales, zero_points, axis, lacking)
