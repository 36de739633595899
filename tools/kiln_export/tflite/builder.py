"""Collects the ONNX nodes for TFLite's operators, and converts between the two orders of axes."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper

from ..errors import DamagedModelError
from .file import Operator, Tensor

T = TypeVar("T")

DOMAIN = "tflite"  # Of the nodes that stand for what kiln lacks.
_OPSET = 21


class LacksError(Exception):
    """kiln cannot give an operator's result. The text, if any, follows the operator's name in a message."""


def channels_first(items: Sequence[T]) -> list[T]:
    """What TFLite lists for each axis, in ONNX's order."""
    return list(items) if len(items) < 3 else [items[0], items[-1], *items[1:-1]]


def axis_of(tensor: Tensor, axis: int) -> int:
    """ONNX's number for one of TFLite's axes."""
    axes = range(len(tensor.shape))
    return channels_first(axes).index(axes[axis])


class Builder:
    def __init__(self, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        self._graph = helper.make_graph([], "tflite", [], [])
        self._names: dict[Tensor, str] = {}
        self._written = set(inputs)
        self._label, self._first_node = "", 0
        for tensor in dict.fromkeys((*inputs, *outputs)):
            usable = tensor.name and tensor.name not in self._names.values() and not tensor.name.startswith("#")
            self._names[tensor] = tensor.name if usable else f"#{tensor.index}"
        self._graph.input.extend(map(self._declaration, inputs))
        self._graph.output.extend(map(self._declaration, outputs))

    def model(self) -> onnx.ModelProto:
        sets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(DOMAIN, 1)]
        return helper.make_model(self._graph, ir_version=10, opset_imports=sets)

    def begin(self, operator: Operator) -> None:
        """The nodes that follow are named after the operator's place in the file."""
        self._label, self._first_node = str(operator.index), len(self._graph.node)

    def node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        output = f"#{self._label}.{len(self._graph.node) - self._first_node}"
        self._graph.node.append(helper.make_node(kind, inputs, [output], self._label, **attributes))
        return output

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        name = f"#constant{len(self._graph.initializer)}"
        self._graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def transposed(self, name: str, order: Sequence[int]) -> str:
        return name if list(order) == sorted(order) else self.node("Transpose", name, perm=list(order))

    def reshaped(self, name: str, old: Sequence[int], new: Sequence[int]) -> str:
        """The same elements in TFLite's order, under another of TFLite's shapes."""
        if np.prod(old, dtype=object) != np.prod(new, dtype=object):
            raise ValueError(f"{list(old)} cannot be reshaped to {list(new)}")
        if list(old) == list(new):
            return name
        order = channels_first(range(len(old)))
        flat = self.transposed(name, [order.index(axis) for axis in range(len(old))])
        return self.transposed(self.node("Reshape", flat, self.constant(new)), channels_first(range(len(new))))

    def stored(self, tensor: Tensor) -> str:
        """A tensor's elements as they are, in ONNX's order."""
        if tensor.values is not None:
            return self.constant(tensor.values.transpose(channels_first(range(len(tensor.shape)))), tensor.dtype)
        if tensor not in self._written:
            raise DamagedModelError(
                f"operator {self._label} reads tensor {tensor.index}, which nothing before it writes"
            )
        return self._name(tensor)

    def real(self, tensor: Tensor, shape: Sequence[int] | None = None) -> str:
        """Its real values, under another shape if one is given."""
        name = self.reshaped(self.stored(tensor), tensor.shape, tensor.shape if shape is None else shape)
        return self.dequantized(name, tensor) if tensor.dtype.kind in "iu" else name

    def dequantized(self, name: str, like: Tensor) -> str:
        axis = {"axis": axis_of(like, like.axis)} if like.scales.size > 1 else {}
        return self.node("DequantizeLinear", name, *self._affine(like), **axis)

    def quantized(self, name: str, like: Tensor) -> str:
        return self.node("QuantizeLinear", name, *self._affine(like)) if like.dtype.kind in "iu" else name

    def write(self, tensor: Tensor, name: str) -> None:
        """Makes `name` the tensor's stored elements."""
        if not self._graph.node or self._graph.node[-1].output[0] != name or len(self._graph.node) == self._first_node:
            self.node("Identity", name)
        self._graph.node[-1].output[0] = self._claim(tensor)

    def opaque(self, operator: Operator, detail: str) -> None:
        """Replaces the operator's nodes so far by one that no later stage knows, and that each will therefore name."""
        del self._graph.node[self._first_node :]
        inputs = [self._name(tensor) for tensor in operator.inputs if tensor in self._written and tensor is not None]
        outputs = list(map(self._claim, operator.outputs))
        kind = f"{operator.kind} {detail}".strip()
        self._graph.node.append(helper.make_node(kind, inputs, outputs, self._label, domain=DOMAIN))

    def _name(self, tensor: Tensor) -> str:
        return self._names.get(tensor, f"#{tensor.index}")

    def _claim(self, tensor: Tensor) -> str:
        if tensor in self._written:
            raise DamagedModelError(f"operator {self._label} writes tensor {tensor.index}, which exists already")
        self._written.add(tensor)
        if tensor not in self._names:
            self._graph.value_info.append(self._declaration(tensor))
        return self._name(tensor)

    def _declaration(self, tensor: Tensor) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
        dims = [None if axis in tensor.open_axes else size for axis, size in enumerate(tensor.shape)]
        return helper.make_tensor_value_info(self._name(tensor), element, channels_first(dims))

    def _affine(self, tensor: Tensor) -> tuple[str, str]:
        scales, zero_points, limits = tensor.scales, tensor.zero_points, np.iinfo(tensor.dtype)
        if scales.size == 0 or (scales.size > 1 and tensor.values is None):
            raise LacksError("of integers that lack a single scale")
        if not np.all((scales > 0) & np.isfinite(scales)) or np.any(
            zero_points.clip(limits.min, limits.max) != zero_points
        ):
            raise ValueError(f"tensor {tensor.index} has a scale or zero point out of range")
        shape = scales.shape if scales.size > 1 else ()
        return self.constant(scales.reshape(shape), np.float32), self.constant(zero_points.reshape(shape), tensor.dtype)
