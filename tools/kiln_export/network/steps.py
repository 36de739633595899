"""The kinds of step, other than arithmetic, and the call to kiln that each becomes."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..header import TYPES, braces, real, settings
from ..layer import Layer, Parameter
from .graph import Dims, Step, Tensor

if TYPE_CHECKING:
    from .code import Code


@dataclass(eq=False)
class Convolution(Step):
    """A conv, a deconv, or a dense layer on a matrix. A second input is its residual."""

    layer: Layer
    alpha: np.ndarray | None = None
    residual: str = ""  # before_activation or after_activation.

    @property
    def multiply_adds(self) -> int:
        each = self.inputs[0] if self.layer.operator == "deconv" else self.output
        return int(self.layer.parameters["weights"].values.size) * (each.size // each.dims[1])

    def write(self, code: Code) -> str:
        layer = self.layer
        src, *residual, dst = map(_with_pixels, (*self.inputs, self.output))
        members = settings(layer) + ([f".residual = kiln::residual::{self.residual}"] if residual else [])
        config = f"kiln::{layer.operator}_config{braces(members)}"
        name = code.name(self)
        op = code.operator(name, layer.operator, code.spec(src), config, TYPES[dst.element], code.layout(dst))
        if layer.quantization and layer.quantization.integer_only:
            weights = code.prepared(name, layer, layer.quantization)
            return code.forward(
                op, "forward_packed", {"src": code.view(src), "weights": weights, "dst": code.view(dst)}
            )
        given = {"src": code.view(src), "weights": code.packed(name, layer.parameters["weights"])}
        if "bias" in layer.parameters:
            given["bias"] = code.constant(f"{name}.bias", layer.parameters["bias"])
        if self.alpha is not None:
            given["alpha"] = code.constant(f"{name}.alpha", Parameter.rounded(dst.element.compute, self.alpha))
        if residual:
            given["residual"] = code.view(residual[0])
        given["dst"] = code.view(dst)
        if q := layer.quantization:
            given["quantization"] = code.quantization(name, q)
        return code.forward(op, "forward_packed", given)


def _with_pixels(tensor: Tensor) -> Tensor:
    """The rows of a dense layer's matrix are the pixels of one sample, so that they share a pass over the weights."""
    if len(tensor.dims) > 2:
        return tensor
    assert tensor.place
    place = replace(tensor.place, strides=(0, *tensor.place.strides[::-1]))
    return Tensor((1, *tensor.dims[::-1]), tensor.element, values=tensor.values, place=place)


@dataclass(eq=False)
class Pool(Step):
    layer: Layer
    whole: bool = False  # Whether the window is the whole input, whatever its size.

    def write(self, code: Code) -> str:
        src, dst = self.inputs[0], self.output
        config = f"kiln::pool_config{braces(settings(self.layer))}"
        op = code.operator(code.name(self), self.layer.operator, code.spec(src), config, code.layout(dst))
        given = {"src": code.view(src), "dst": code.view(dst)}
        if self.layer.affine and self.layer.operator == "avg_pool":
            given["zero_point"] = str(self.layer.affine.zero_point)
        return code.forward(op, "forward", given)


@dataclass(eq=False)
class Function(Step):
    """One of kiln's free functions, which take their inputs, their output and an executor."""

    def function(self) -> str:
        raise NotImplementedError

    def write(self, code: Code) -> str:
        return f"kiln::{self.function()}({', '.join(map(code.view, (*self.inputs, self.output)))}, executor)"


@dataclass(eq=False)
class Copy(Function):
    def function(self) -> str:
        return "reorder"


@dataclass(eq=False)
class Pad(Function):
    before: Dims  # For every axis. It is 0 for the first two.
    mode: str
    value: float = 0.0

    @property
    def after(self) -> Dims:
        return tuple(o - i - b for o, i, b in zip(self.output.dims, self.inputs[0].dims, self.before, strict=True))

    def function(self) -> str:
        members = [f".before = {_list(self.before[2:])}", f".after = {_list(self.after[2:])}"]
        members += [f".mode = kiln::pad_mode::{self.mode}"] if self.mode != "constant" else []
        members += [f".value = {real(np.float64(self.value))}"] if self.value != 0 else []
        return f"pad<kiln::pad_config{{{', '.join(members)}}}>"


@dataclass(eq=False)
class Resize(Function):
    mode: str
    coordinates: str
    rounding: str
    scales: tuple[float, ...]  # For the spatial axes. There are none if the model gives sizes.

    def function(self) -> str:
        members = [f".mode = kiln::resize_mode::{self.mode}"]
        members.append(f".coordinates = kiln::resize_coordinates::{self.coordinates}")
        members += [f".rounding = kiln::resize_rounding::{self.rounding}"] if self.mode == "nearest" else []
        members += [f".scales = {_list(self.scales)}"] if self.scales else []
        return f"resize<kiln::resize_config{{{', '.join(members)}}}>"


@dataclass(eq=False)
class Shuffle(Function):
    factor: int
    order: str
    enlarges: bool

    def function(self) -> str:
        return f"pixel_{'shuffle' if self.enlarges else 'unshuffle'}<{self.factor}, kiln::shuffle_order::{self.order}>"


@dataclass(eq=False)
class Reduction(Function):
    """A step each of whose results depends on all the input along some axes."""

    axes: Dims
    name: str  # kiln's: mean, sum, softmax or log_softmax.

    def function(self) -> str:
        return f"{self.name}<{self.axes[0]}>" if "softmax" in self.name else self.name


@dataclass(eq=False)
class Norm(Reduction):
    """An instance_norm, group_norm or layer_norm. Its inputs are the tensor, the scale and the shift."""

    epsilon: float
    groups: int = 0

    def write(self, code: Code) -> str:
        given = {"group_norm": f"<{self.groups}>", "layer_norm": f"<{', '.join(map(str, self.axes))}>"}
        views = ", ".join(map(code.view, (*self.inputs, self.output)))
        return f"kiln::{self.name}{given.get(self.name, '')}({views}, {self.epsilon!r}, executor)"


@dataclass(eq=False)
class View(Step):
    """Another way to index its input's memory."""

    def located(self, strides: Dims) -> tuple[int, Dims] | None:
        """The output's offset from the input and its strides, if the input's strides allow any."""
        raise NotImplementedError

    def write(self, code: Code) -> str | None:
        return None


@dataclass(eq=False)
class Slice(View):
    starts: Dims
    steps: Dims
    from_end: Dims = ()  # The axes whose start the model counts from the end.

    @staticmethod
    def along(axis: int, start: int, src: Tensor, dst: Tensor, step: Step) -> Slice:
        starts = tuple(start * (i == axis) for i in range(len(src.dims)))
        return Slice([src], dst, step.nodes, starts, (1,) * len(starts))

    def located(self, strides: Dims) -> tuple[int, Dims]:
        offset = sum(start * stride for start, stride in zip(self.starts, strides, strict=True))
        return offset, tuple(step * stride for step, stride in zip(self.steps, strides, strict=True))


@dataclass(eq=False)
class Transpose(View):
    order: Dims

    def located(self, strides: Dims) -> tuple[int, Dims]:
        return 0, tuple(strides[axis] for axis in self.order)


@dataclass(eq=False)
class Reshape(View):
    def located(self, strides: Dims) -> tuple[int, Dims] | None:
        runs: list[tuple[int, int]] = []  # The count and stride of axes that follow on in memory, outermost first.
        for size, stride in zip(self.inputs[0].dims, strides, strict=True):
            if size > 1:
                runs.append((runs.pop()[0] * size if runs and runs[-1][1] == size * stride else size, stride))
        result = []
        for size in reversed(self.output.dims):
            count, stride = runs.pop() if runs else (1, 1)
            if count % size:
                return None
            result.append(stride)
            runs += [(count // size, stride * size)] if count > size else []
        return 0, tuple(reversed(result))

    def kept(self, axis: int) -> list[int]:
        """The axes of the output that an axis of the input may be, if it is at most merged with later axes."""
        src, dst = self.inputs[0].dims, self.output.dims
        return [i for i in range(len(dst)) if dst[i] % src[axis] == 0 and math.prod(dst[:i]) == math.prod(src[:axis])]


@dataclass(eq=False)
class Concat(Step):
    """Its inputs are written where they belong in its output."""

    axis: int

    def starts(self) -> list[int]:
        return [int(each) for each in np.cumsum([0] + [tensor.dims[self.axis] for tensor in self.inputs[:-1]])]

    def order(self, preferred: Dims) -> Dims:
        """The order of the output's axes in memory, given the one that suits the first input to be written."""
        return preferred

    def write(self, code: Code) -> str | None:
        return None


def _list(values: tuple[float, ...]) -> str:
    return "{" + ", ".join(map(repr, values)) + "}"
