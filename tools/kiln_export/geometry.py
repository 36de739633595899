"""Turns ONNX's ways to say where a window lies into kiln's explicit padding."""

import math
from dataclasses import dataclass

from .errors import Reason, RefusalError
from .graph import Node
from .shapes import TensorType

CONVOLUTIONS = ("ConvTranspose", "Conv")
POOLS = ("MaxPool", "AveragePool")
WINDOWS = (*CONVOLUTIONS, *POOLS)

_LARGEST_SETTING = 2**31 - 1


@dataclass(frozen=True)
class Axis:
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    output: int
    output_padding: int = 0

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def overhang(self, size: int) -> int:
        """How far a pool's last window reaches past the padding. It is negative if it stops short of its end."""
        return (self.output - 1) * self.stride + self.extent - self.before - size - self.after


@dataclass(frozen=True)
class _Settings:
    """One spatial axis, as the node gives it."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    auto_pad: str

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def split(self, total: int) -> tuple[int, int]:
        small, large = max(total, 0) // 2, (max(total, 0) + 1) // 2
        return (small, large) if self.auto_pad == "SAME_UPPER" else (large, small)

    def input_padding(self) -> tuple[int, int]:
        """Of a convolution or a pool."""
        if self.auto_pad.startswith("SAME"):
            return self.split((self.size - 1) // self.stride * self.stride + self.extent - self.size)
        return self.before, self.after


def output_dims(node: Node, src: TensorType, weights: TensorType) -> tuple[int | str, ...] | None:
    """Of a convolution or a pool, if its input's are known and kiln can express it."""
    sizes, shape = src.sizes(2), weights.sizes()
    if not sizes or not src.dims:
        return None
    try:
        if node.kind in POOLS:
            return (*src.dims[:2], *(axis.output for axis in pool_axes(node, sizes)))
        if not shape or len(shape) != len(src.dims):
            return None
        channels = shape[0] if node.kind == "Conv" else shape[1] * node.integer("group", 1)
        return (src.dims[0], channels, *(axis.output for axis in convolution_axes(node, sizes, shape[2:])))
    except RefusalError:
        return None


def convolution_axes(node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> tuple[Axis, ...]:
    if node.integers("kernel_shape") not in ((), kernel):
        raise node.damaged("has a 'kernel_shape' unlike that of its weights")
    settings = _settings(node, sizes, kernel)
    if node.kind == "Conv":
        return tuple(map(_sliding_axis, settings))
    extras = _per_axis(node, "output_padding", len(sizes), least=0)
    outputs = node.integers("output_shape")
    if len(outputs) not in (0, len(sizes), len(sizes) + 2):  # Older exporters include N and C.
        raise node.damaged("has an 'output_shape' of the wrong length")
    wanted = outputs[-len(sizes) :] or (None,) * len(sizes)
    return tuple(map(_transposed_axis, settings, extras, wanted))


def pool_axes(node: Node, sizes: tuple[int, ...]) -> tuple[Axis, ...]:
    if not node.has("kernel_shape"):
        raise node.damaged("lacks 'kernel_shape'")
    kernel = _per_axis(node, "kernel_shape", len(sizes), least=1)
    if math.prod(kernel) > _LARGEST_SETTING:
        raise RefusalError(Reason.TOO_LARGE)
    return tuple(_pool_axis(each, rounds_up(node)) for each in _settings(node, sizes, kernel))


def rounds_up(node: Node) -> bool:
    return node.integer("ceil_mode", 0) != 0 and not node.text("auto_pad", "").startswith("SAME")


def _per_axis(node: Node, name: str, count: int, least: int) -> tuple[int, ...]:
    """An attribute whose default is its least value."""
    values = node.integers(name) or (least,) * count
    if len(values) != count:
        raise node.damaged(f"has {len(values)} numbers in '{name}', not {count}")
    if min(values) < least and name != "pads":
        raise node.damaged(f"has '{name}' below {least}")
    if max(values) > _LARGEST_SETTING:
        raise RefusalError(Reason.TOO_LARGE)
    return values


def _settings(node: Node, sizes: tuple[int, ...], kernel: tuple[int, ...]) -> list[_Settings]:
    rank = len(sizes)
    auto_pad = node.text("auto_pad", "") or "NOTSET"
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise node.damaged("has an unknown 'auto_pad'")
    strides = _per_axis(node, "strides", rank, least=1)
    dilations = _per_axis(node, "dilations", rank, least=1)
    pads = _per_axis(node, "pads", 2 * rank, least=0) if auto_pad == "NOTSET" else (0,) * (2 * rank)
    return [
        _Settings(sizes[i], kernel[i], strides[i], dilations[i], pads[i], pads[rank + i], auto_pad) for i in range(rank)
    ]


def _transposed_axis(s: _Settings, extra: int, wanted: int | None) -> Axis:
    uncropped = (s.size - 1) * s.stride + s.extent + extra
    if wanted is None and s.auto_pad.startswith("SAME"):
        wanted = s.size * s.stride
    if wanted is None:
        return _cropped(s, s.before, uncropped - s.before - s.after)
    return _cropped(s, s.split(uncropped - wanted)[0], wanted)


def _cropped(s: _Settings, before: int, output: int) -> Axis:
    """The deconvolution that keeps `output` results, from number `before` on."""
    if output < 1:
        raise RefusalError(Reason.EMPTY)
    reach = (s.size - 1) * s.stride + s.extent
    if reach >= 2**52:
        raise RefusalError(Reason.TOO_LARGE)
    after = reach - before - output
    if before < 0 or -after >= max(s.stride, s.dilation):
        raise RefusalError(Reason.NEGATIVE_PADDING)
    return Axis(s.kernel, s.stride, s.dilation, before, max(after, 0), output, output_padding=max(-after, 0))


def _sliding_axis(s: _Settings, round_up: bool = False) -> Axis:
    before, after = s.input_padding()
    if min(before, after) < 0:
        raise RefusalError(Reason.NEGATIVE_PADDING)
    if max(before, after) > _LARGEST_SETTING:
        raise RefusalError(Reason.TOO_LARGE)
    output = (s.size + before + after - s.extent + (s.stride - 1 if round_up else 0)) // s.stride + 1
    if round_up and (output - 1) * s.stride - before >= s.size:
        output -= 1
    if output < 1:
        raise RefusalError(Reason.EMPTY)
    return Axis(s.kernel, s.stride, s.dilation, before, after, output)


def _pool_axis(s: _Settings, round_up: bool) -> Axis:
    axis = _sliding_axis(s, round_up)

    def holds_input(window: int) -> bool:
        start = window * s.stride - axis.before
        skipped = max(-(start // s.dilation), 0)
        return skipped < s.kernel and start + skipped * s.dilation < s.size

    # Between the ends, taps can only step over the whole input. If size + 1 windows do not, their pattern repeats.
    inner = range(min(axis.output, s.size + 1) if s.dilation > s.size else 1)
    if not holds_input(axis.output - 1) or not all(map(holds_input, inner)):
        raise RefusalError(Reason.EMPTY_WINDOW)
    return axis
