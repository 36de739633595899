"""Runs the exporter's steps with NumPy, at the addresses and strides that it gave them, and without a compiler.

So hundreds of drawn graphs can test the fusions, the layouts, the arena and the delays. Memory starts as NaN, and each
step's scratch is filled with NaN again.
"""

import functools
import itertools
import math

import numpy as np
from kiln_export.layer import Activation
from kiln_export.network import arithmetic, steps
from kiln_export.network.stream import Window
from kiln_export.network.tiles import Border

erf = np.vectorize(math.erf, otypes=[np.float64])
FUNCTIONS = {
    "+": np.add,
    "-": lambda a, b=None: -a if b is None else a - b,
    "*": np.multiply,
    "/": np.divide,
    "erf": erf,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.where(x > 0, x, slope * x),
    "prelu": lambda x, slope: np.where(x > 0, x, slope * x),
    "clamp": np.clip,
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hard_sigmoid": lambda x, slope, offset: np.clip(slope * x + offset, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "softplus": lambda x: np.logaddexp(x, 0),
    "gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "snake": lambda x, alpha: x + np.sin(alpha * x) ** 2 / (alpha + 1e-9),
}
MODES = {"constant": "constant", "edge": "edge", "reflect": "reflect", "circular": "wrap"}


def apply(function, *arguments):
    if isinstance(function, Activation):
        function, arguments = function.name, (*arguments, *function.arguments)
    return (FUNCTIONS.get(function) or getattr(np, function))(*arguments)


def taps(x, axes, fill):
    """For each tap of a window, its index and what it reads for every output."""
    x = np.pad(x, [(0, 0), (0, 0), *((a.before, a.after) for a in axes)], constant_values=fill)
    for tap in itertools.product(*(range(a.kernel) for a in axes)):
        each = zip(tap, axes, strict=True)
        yield (
            tap,
            x[(..., *(slice(k * a.dilation, (k + 1 - a.kernel) * a.dilation or None, a.stride) for k, a in each))],
        )


def convolve(step, x, residual=0):
    layer, weights = step.layer, step.layer.parameters["weights"].values.astype(np.float64)
    x = x[..., None] if x.ndim == 2 else x
    weights = weights.reshape(layer.groups, -1, *weights.shape[1:])

    def product(tap, x, rule):
        y = np.einsum(f"ngi...,{rule}->ngo...", x.reshape(len(x), layer.groups, -1, *x.shape[2:]), weights[(..., *tap)])
        return y.reshape(len(x), -1, *x.shape[2:])

    if layer.operator == "conv":
        y = sum(product(tap, read, "goi") for tap, read in taps(x, layer.axes, 0))
    else:
        spans = [((n - 1) * a.stride + 1, a) for n, a in zip(x.shape[2:], layer.axes, strict=True)]
        y = np.zeros((*step.output.dims[:2], *(n + a.extent - 1 + a.output_padding for n, a in spans)))
        for tap in itertools.product(*(range(a.kernel) for a in layer.axes)):
            where = (slice(k * a.dilation, k * a.dilation + n, a.stride) for k, (n, a) in zip(tap, spans, strict=True))
            y[(..., *where)] += product(tap, x, "gio")
        assert all(a.output_padding < max(a.stride, a.dilation) for a in layer.axes)
        y = y[(..., *(slice(a.before, -a.after or None) for a in layer.axes))]
    y = y[..., 0] if len(step.output.dims) == 2 else y
    column = (-1, *[1] * (y.ndim - 2))
    y = y + (layer.parameters["bias"].values.reshape(column) if "bias" in layer.parameters else 0)
    y = y + (residual if step.residual == "before_activation" else 0)
    if layer.activation:
        y = apply(layer.activation, y, *([] if step.alpha is None else [step.alpha.reshape(column)]))
    return y + (residual if step.residual == "after_activation" else 0)


def resize(step, x):
    for axis in range(2, x.ndim):
        size, count = x.shape[axis], step.output.dims[axis]
        scale, j = step.scales[axis - 2] if step.scales else count / size, np.arange(count)
        rules = {"asymmetric": j / scale, "align_corners": j * (size - 1) / max(count - 1, 1)}
        at = np.clip(rules.get(step.coordinates, (j + 0.5) / scale - 0.5), 0, size - 1)
        if step.mode == "nearest":
            rounded = {"floor": np.floor(at), "ceil": np.ceil(at), "round_prefer_floor": np.ceil(at - 0.5)}
            x = x.take(rounded[step.rounding].astype(int), axis)
        else:
            share = (at % 1).reshape(-1, *[1] * (x.ndim - axis - 1))
            x = x.take(np.floor(at).astype(int), axis) * (1 - share) + x.take(np.ceil(at).astype(int), axis) * share
    return x


def shuffle(step, x):
    r, (n, c, h, w) = step.factor, x.shape
    if not step.enlarges:
        return x.reshape(n, c, h // r, r, w // r, r).transpose(0, 3, 5, 1, 2, 4).reshape(step.output.dims)
    if step.order == "dcr":
        return x.reshape(n, r, r, -1, h, w).transpose(0, 3, 4, 1, 5, 2).reshape(step.output.dims)
    return x.reshape(n, -1, r, r, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(step.output.dims)


def reduce(step, x, scale=1, shift=0):
    if step.name in ("mean", "sum"):
        return getattr(x, step.name)(step.axes, keepdims=True)
    if "softmax" in step.name:
        y = x - np.logaddexp.reduce(x, step.axes[0], keepdims=True)
        return np.exp(y) if step.name == "softmax" else y
    y, axes = (x.reshape(len(x), step.groups, -1), 2) if step.groups else (x, step.axes)
    y = (y - y.mean(axes, keepdims=True)) / np.sqrt(y.var(axes, keepdims=True) + step.epsilon)
    return y.reshape(x.shape) * scale + shift


def extend(frames, first, length, mode, value):
    """Pads along axis 0, whose first entry is number `first` of a signal that has `length`."""
    for at, i in enumerate(range(first, first + len(frames))):
        if not 0 <= i < length:
            source = {"edge": min(max(i, 0), length - 1), "reflect": -i if i < 0 else 2 * length - 2 - i}.get(mode, -1)
            frames[at] = frames[source - first] if max(first, 0) <= source < min(length, first + len(frames)) else value


class Machine:
    def __init__(self, writer):
        self.writer, self.network = writer, writer.network
        self.arena = np.full(writer.arena.bytes // 4, np.nan, np.float32)
        self.arguments, self.pasts = {}, {}

    def __getitem__(self, tensor):
        if tensor.values is not None:
            return tensor.values
        buffer, memory = tensor.place.buffer, self.arena
        if buffer.argument:
            memory = self.arguments.setdefault(buffer, np.full(math.prod(buffer.dims), np.nan, np.float32))
        strides = [4 * stride for stride in tensor.place.strides]
        return np.ndarray(tensor.dims, np.float32, memory, buffer.start + 4 * tensor.place.offset, strides)

    def run(self, clock=None, size=None):
        for step in self.network.steps:
            self.arena[self.writer.arena.tops[step] // 4 :] = np.nan
            dst = self[step.output]
            if isinstance(step, Window):
                self.advance(step, np.moveaxis(dst, step.axis, 0), *clock)
            elif isinstance(step, Border):
                end = step.size(size[step.picture_axis])
                extend(np.moveaxis(dst, step.axis, 0)[: max(end + step.depth, 0)], 0, end, step.mode, step.value)
            elif not isinstance(step, steps.View | steps.Concat):
                for src in map(self.__getitem__, step.inputs):
                    in_place = isinstance(step, arithmetic.Map) and (src.ctypes.data, src.shape) == (
                        dst.ctypes.data,
                        dst.shape,
                    )
                    assert in_place or not np.shares_memory(src, dst), step
                with np.errstate(all="ignore"):
                    result = self.result(step, *(self[each].astype(np.float64) for each in step.inputs))
                    assert isinstance(step, arithmetic.Map) or result.shape == dst.shape, step
                    dst[...] = result

    def result(self, step, *given):
        if isinstance(step, arithmetic.Map):
            known = dict(zip(step.inputs, given, strict=True))
            for part in arithmetic.parts(step.expression):
                if isinstance(part, arithmetic.Call):
                    known[part] = apply(part.function, *(known.get(each, each) for each in part.arguments))
            return known[step.expression]
        if isinstance(step, steps.Pool):
            if step.layer.operator == "max_pool":
                return functools.reduce(np.maximum, (read for _, read in taps(*given, step.layer.axes, -np.inf)))
            return np.mean([read for _, read in taps(*given, step.layer.axes, 0)], 0)
        if isinstance(step, steps.Pad):
            value = {"constant_values": step.value} if step.mode == "constant" else {}
            return np.pad(*given, list(zip(step.before, step.after, strict=True)), MODES[step.mode], **value)
        kinds = {steps.Convolution: convolve, steps.Resize: resize, steps.Shuffle: shuffle, steps.Reduction: reduce}
        return next((f for kind, f in kinds.items() if isinstance(step, kind)), lambda _, x: x)(step, *given)

    def advance(self, step, window, chunk, start, frames, length):
        x, past = step.signal, step.past
        window[:past] = self.pasts.get(step, np.nan)
        first = start * x.frames // chunk - past - x.delay
        extend(window, first, 2**60 if length is None else length * x.frames // chunk + x.extra, *step.border)
        self.pasts[step] = window[frames * x.frames // chunk :][:past].copy()

    def forward(self, inputs):
        for name, tensor in self.network.inputs.items():
            self[tensor][...] = inputs[name].reshape(tensor.dims)
        self.run()
        assert all(np.array_equal(self[each], inputs[name]) for name, each in self.network.inputs.items())
        return [self[tensor] for tensor in self.network.outputs.values()]

    def stream(self, x, random):
        """In pushes of drawn lengths."""
        (src,), (dst,), stream = self.network.inputs.values(), self.network.outputs.values(), self.writer.stream
        chunk, outputs, length, start, pieces = src.dims[2], dst.dims[2], x.shape[2], 0, []
        while start < length:
            frames = min(random.integers(1, 2 * chunk // stream.frame_step) * stream.frame_step, chunk, length - start)
            self[src][...] = np.nan
            self[src][:, :, :frames] = x[:, :, start : start + frames]
            self.run(clock=(chunk, start, frames, None))
            pieces.append(self[dst][:, :, : frames * outputs // chunk].copy())
            start += frames
        for done in range(0, stream.tail_frames, outputs):
            self[src][...] = np.nan
            self.run(clock=(chunk, start, chunk, length))
            pieces.append(self[dst][:, :, : stream.tail_frames - done].copy())
            start += chunk
        return np.concatenate(pieces, 2)[:, :, stream.latency :]

    def tiles(self, x):
        (src,), (dst,), plan = self.network.inputs.values(), self.network.outputs.values(), self.writer.tiles
        y = np.full((*dst.dims[:2], *(axis.output(n) for axis, n in zip(plan, x.shape[2:], strict=True))), np.nan)
        axes = list(zip(plan, x.shape[2:], src.dims[2:], strict=True))
        for origin in itertools.product(*(range(0, max(n - tile, 0) + a.advance, a.advance) for a, n, tile in axes)):
            part = x[(..., *(slice(at, at + tile) for at, tile in zip(origin, src.dims[2:], strict=True)))]
            self[src][...] = np.nan
            self[src][(..., *map(slice, part.shape[2:]))] = part
            self.run(size=part.shape[2:])
            skips = [a.skip * (at > 0) for a, at in zip(plan, origin, strict=True)]
            starts = [
                at // a.output.divide * a.output.multiply + k for a, at, k in zip(plan, origin, skips, strict=True)
            ]
            result, target = (
                self[dst][(..., *(slice(k, None) for k in skips))],
                y[(..., *(slice(k, None) for k in starts))],
            )
            common = (..., *map(slice, np.minimum(result.shape[2:], target.shape[2:])))
            target[common] = result[common]  # The next tile overwrites what the cut spoils.
        return y
