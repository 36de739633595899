"""Translates a .tflite file into an ONNX model, so that the rest of the exporter meets one kind of graph.

Tensors that depend on the input get ONNX's order of axes: TFLite's N, H, W, C becomes N, C, H, W. With a channels-last
layout they still hold TFLite's bytes. An int8 operator becomes the real one, between a DequantizeLinear and a
QuantizeLinear.
"""

import struct
from pathlib import Path

import onnx

from ..errors import DamagedModelError, ExportError, first_line
from .builder import Builder, LacksError
from .file import Operator, Tensor, read_subgraph
from .operators import OPERATORS, SIZED, data_inputs

# What the schema's reader and the translations raise where a file's offsets, counts or options do not fit each other.
_DAMAGE = (struct.error, ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


def read(path: Path, resized: bool) -> onnx.ModelProto:
    """`resized` is whether the user changes the file's sizes."""
    data = path.read_bytes()
    if data[4:8] != b"TFL3":
        raise ExportError(f"{path} is not a TFLite model: it lacks the mark 'TFL3'")
    try:
        inputs, operators, outputs = read_subgraph(data)
    except _DAMAGE as error:
        raise ExportError(f"{path} is cut off or damaged: {first_line(error)}") from error
    builder = Builder(inputs, outputs)
    for operator in _needed(operators, outputs):
        if resized and operator.kind in SIZED:
            raise ExportError(f"--shape: the file fixes the sizes of {operator}")
        try:
            _translate(builder, operator)
        except _DAMAGE as error:
            raise DamagedModelError(f"{operator} does not fit its tensors or options: {first_line(error)}") from error
    return builder.model()


def _needed(operators: list[Operator], outputs: list[Tensor]) -> list[Operator]:
    """Less those that only compute sizes, which the file has already."""
    wanted, result = set(outputs), []
    for operator in reversed(operators):
        if wanted.intersection(operator.outputs):
            wanted.update(data_inputs(operator))
            result.append(operator)
    return result[::-1]


def _translate(builder: Builder, operator: Operator) -> None:
    builder.begin(operator)
    try:
        if operator.kind not in OPERATORS:
            raise LacksError
        translation, elements = OPERATORS[operator.kind]
        for tensor in (*data_inputs(operator), *operator.outputs):
            if tensor.lacking or (tensor.values is None and tensor.element not in elements):
                raise LacksError(f"of {tensor.lacking or tensor.element}")
        translation(builder, operator)
    except LacksError as lack:
        builder.opaque(operator, str(lack))
