"""The ONNX nodes for each of TFLite's operators.

An int8 operator is taken only if kiln gives TFLite Micro's bits for it.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .builder import Builder, LacksError, axis_of, channels_first
from .file import Operator, Tensor, names_of

Translation = Callable[[Builder, Operator], None]
OPERATORS: dict[str, tuple[Translation, tuple[str, ...]]] = {}  # With the elements that each takes.

_FLOAT, _BOTH = ("float32",), ("float32", "int8")
_RESHAPES, _RESIZES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
SIZED = (*_RESHAPES, *_RESIZES, "TRANSPOSE_CONV", "FULLY_CONNECTED", "SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V")

_FUSED = names_of(schema.ActivationFunctionType)
_BOUNDS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_UNARY = {
    "ABS": "Abs", "COS": "Cos", "ELU": "Elu", "EXP": "Exp", "HARD_SWISH": "HardSwish", "LOG": "Log", "NEG": "Neg",
    "SIN": "Sin", "SQRT": "Sqrt", "TANH": "Tanh",
}  # fmt: skip
_BINARY = {"SUB": "Sub", "MUL": "Mul", "DIV": "Div", "MAXIMUM": "Max", "MINIMUM": "Min", "POW": "Pow", "PRELU": "PRelu"}


def data_inputs(op: Operator) -> list[Tensor]:
    """Less the input that gives the output's sizes."""
    inputs = op.inputs[:1] if op.kind in (*_RESHAPES, *_RESIZES) else op.inputs[op.kind == "TRANSPOSE_CONV" :]
    return [tensor for tensor in inputs if tensor is not None]


def _translates(elements: tuple[str, ...], *kinds: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        OPERATORS.update(dict.fromkeys(kinds, (translation, elements)))
        return translation

    return register


def _values(tensor: Tensor) -> np.ndarray:
    if tensor.values is None:
        raise LacksError("with a setting that is not constant")
    return tensor.values


def _sized(op: Operator, given: Tensor | None) -> tuple[int, ...]:
    """The output's shape, where an input may compute it at run time."""
    if op.output.open_axes and (given is None or given.values is None):
        raise LacksError("with sizes that are not constant")
    return op.output.shape


def _clamped(b: Builder, y: str, kind: str) -> str:
    return (
        b.node("Relu", y) if kind == "RELU" else b.node("Clip", y, *(b.constant(v, np.float32) for v in _BOUNDS[kind]))
    )


def _finish(b: Builder, op: Operator, y: str, shape: tuple[int, ...] | None = None) -> None:
    """Applies the fused activation to the real result `y`, whose shape may have yet to become the output's."""
    fused = _FUSED[getattr(op.options, "fusedActivationFunction", 0)]
    if fused not in ("NONE", *_BOUNDS):
        raise LacksError(f"with a fused {fused}")
    y = b.quantized(y if fused == "NONE" else _clamped(b, y, fused), op.output)
    b.write(op.output, b.reshaped(y, shape or op.output.shape, op.output.shape))


def _require_same_scale(op: Operator, *inputs: Tensor) -> None:
    if op.output.element == "int8" and any(each.affine != op.output.affine for each in (*inputs, *op.outputs)):
        raise LacksError("that changes the scale of int8")


def _padding(op: Operator) -> str:
    return {schema.Padding.SAME: "SAME_UPPER", schema.Padding.VALID: "VALID"}[op.options.padding]


def _operands(b: Builder, op: Operator, first: int, order: tuple[int, ...]) -> list[str]:
    """The weights, with ONNX's axes put in `order`, and the bias if there is one. The data is input `first`."""
    weights, bias = op.input(1), op.optional_input(max(first, 1) + 1)
    if op.input(first).element != op.output.element or (op.output.element == "int8" and weights.element != "int8"):
        raise LacksError("of mixed types")
    result = [b.transposed(b.real(weights), order)]
    if bias is not None and op.output.element == "int8":
        # The runtimes take it to be in units of the sum, whatever its own scale says.
        step = np.maximum(op.input(first).scales * weights.scales, np.finfo(np.float32).tiny)
        sums = b.constant(_values(bias).reshape(-1).astype(np.int32, casting="equiv"), np.int32)
        result.append(b.node("DequantizeLinear", sums, b.constant(step.squeeze(), np.float32), axis=0))
    elif bias is not None:
        result.append(b.real(bias, [math.prod(bias.shape)]))
    return result


@_translates(_BOTH, "CONV_2D", "DEPTHWISE_CONV_2D")
def _convolution(b: Builder, op: Operator) -> None:
    o, channels = op.options, op.input(0).shape[3]
    depthwise = op.kind == "DEPTHWISE_CONV_2D"
    operands = _operands(b, op, 0, (1, 0, 2, 3) if depthwise else (0, 1, 2, 3))
    window = {"strides": [o.strideH, o.strideW], "dilations": [o.dilationHFactor, o.dilationWFactor]}
    groups = channels if depthwise else channels // op.input(1).shape[3]
    _finish(b, op, b.node("Conv", b.real(op.input(0)), *operands, group=groups, auto_pad=_padding(op), **window))


@_translates(_FLOAT, "CONV_3D")
def _volume_convolution(b: Builder, op: Operator) -> None:
    o, operands = op.options, _operands(b, op, 0, (1, 4, 0, 2, 3))
    strides, dilations = [o.strideD, o.strideH, o.strideW], [o.dilationDFactor, o.dilationHFactor, o.dilationWFactor]
    y = b.node("Conv", b.real(op.input(0)), *operands, strides=strides, dilations=dilations, auto_pad=_padding(op))
    _finish(b, op, y)


@_translates(_BOTH, "TRANSPOSE_CONV")
def _deconvolution(b: Builder, op: Operator) -> None:
    """Its padding is that of the convolution which takes its output back to its input."""
    strides, src, dst = [op.options.strideH, op.options.strideW], op.input(2).shape, _sized(op, op.input(0))
    before, after = [], []
    for size, output, kernel, stride in zip(src[1:3], dst[1:3], op.input(1).shape[1:3], strides, strict=True):
        windows = -(-(output if _padding(op) == "SAME_UPPER" else output - kernel + 1) // stride)
        before.append(max((windows - 1) * stride + kernel - output, 0) // 2)
        after.append((size - 1) * stride + kernel - before[-1] - output)
    window = {"pads": before + [max(each, 0) for each in after], "output_padding": [max(-each, 0) for each in after]}
    operands = _operands(b, op, 2, (1, 0, 2, 3))
    _finish(b, op, b.node("ConvTranspose", b.real(op.input(2)), *operands, strides=strides, **window))


@_translates(_BOTH, "FULLY_CONNECTED")
def _dense(b: Builder, op: Operator) -> None:
    if getattr(op.options, "weightsFormat", 0) != 0:
        raise LacksError("with shuffled weights")
    outputs, inputs = op.input(1).shape
    rows, operands = math.prod(op.input(0).shape) // inputs, _operands(b, op, 0, (0, 1))
    _finish(b, op, b.node("Gemm", b.real(op.input(0), [rows, inputs]), *operands, transB=1), (rows, outputs))


@_translates(_BOTH, "AVERAGE_POOL_2D", "MAX_POOL_2D")
def _pool(b: Builder, op: Operator) -> None:
    o, kind = op.options, "MaxPool" if "MAX" in op.kind else "AveragePool"
    _require_same_scale(op, op.input(0))
    window = {"kernel_shape": [o.filterHeight, o.filterWidth], "strides": [o.strideH, o.strideW]}
    y = b.node(kind, b.real(op.input(0)), auto_pad=_padding(op), **window)
    if op.output.element == "int8" and o.fusedActivationFunction:  # kiln's pools have no activation.
        y = b.dequantized(b.quantized(y, op.output), op.output)
    _finish(b, op, y)


def _broadcast(b: Builder, op: Operator) -> list[str]:
    rank = len(op.output.shape)
    return [b.real(each, (1,) * (rank - len(each.shape)) + each.shape) for each in (op.input(0), op.input(1))]


@_translates(_BOTH, "ADD")
@_translates(_FLOAT, *_BINARY)
def _binary(b: Builder, op: Operator) -> None:
    _finish(b, op, b.node(_BINARY.get(op.kind, "Add"), *_broadcast(b, op)))


@_translates(_FLOAT, "SQUARE", "SQUARED_DIFFERENCE")
def _square(b: Builder, op: Operator) -> None:
    x = b.real(op.input(0)) if op.kind == "SQUARE" else b.node("Sub", *_broadcast(b, op))
    _finish(b, op, b.node("Mul", x, x))


@_translates(_BOTH, "LOGISTIC")
@_translates(_FLOAT, *_UNARY, "GELU", "LEAKY_RELU", "RSQRT")
def _unary(b: Builder, op: Operator) -> None:
    x = b.real(op.input(0))
    if op.kind == "GELU":
        y = b.node("Gelu", x, approximate="tanh" if getattr(op.options, "approximate", False) else "none")
    elif op.kind == "LEAKY_RELU":
        y = b.node("LeakyRelu", x, alpha=float(op.options.alpha))
    elif op.kind == "RSQRT":
        y = b.node("Div", b.constant(1, np.float32), b.node("Sqrt", x))
    else:
        y = b.node(_UNARY.get(op.kind, "Sigmoid"), x)
    _finish(b, op, y)


@_translates(_BOTH, *_BOUNDS)
def _clamp(b: Builder, op: Operator) -> None:
    _require_same_scale(op, op.input(0))
    _finish(b, op, _clamped(b, b.real(op.input(0)), op.kind))


@_translates(_BOTH, "SOFTMAX")
def _softmax(b: Builder, op: Operator) -> None:
    x = b.real(op.input(0))
    x = x if op.options.beta == 1 else b.node("Mul", x, b.constant(op.options.beta, np.float32))
    _finish(b, op, b.node("Softmax", x, axis=axis_of(op.output, -1)))


@_translates(_BOTH, "MEAN")
@_translates(_FLOAT, "SUM", "REDUCE_MAX")
def _reduce(b: Builder, op: Operator) -> None:
    src = op.input(0)
    axes = {range(len(src.shape))[axis] for axis in _values(op.input(1)).reshape(-1)}
    kind = {"MEAN": "ReduceMean", "SUM": "ReduceSum", "REDUCE_MAX": "ReduceMax"}[op.kind]
    y = b.node(kind, b.real(src), b.constant(sorted(axis_of(src, axis) for axis in axes)), noop_with_empty_axes=1)
    _finish(b, op, y, tuple(1 if axis in axes else size for axis, size in enumerate(src.shape)))


@_translates(("float32", "float16", "int8", "uint8"), "QUANTIZE", "DEQUANTIZE")
def _convert(b: Builder, op: Operator) -> None:
    src, dst = op.input(0), op.output
    if src.dtype.kind in "iu" and dst.dtype.kind in "iu" and src.scales.tolist() != dst.scales.tolist():
        raise LacksError("from one scale to another")
    x = b.node("Cast", b.real(src), to=1)
    if src.dtype.kind in "iu" or dst.dtype.kind not in "iu":
        _finish(b, op, x)
        return
    # TFLite rounds ties away from zero, and ONNX to even. So the result is whole before QuantizeLinear sees it.
    steps, zero = b.node("Div", x, b.constant(dst.scales.item(), np.float32)), b.constant(0, np.float32)
    half = b.constant(np.nextafter(np.float32(0.5), np.float32(0)), np.float32)
    above = b.node("Max", b.node("Floor", b.node("Add", steps, half)), zero)
    below = b.node("Min", b.node("Ceil", b.node("Sub", steps, half)), zero)
    b.write(dst, b.quantized(b.node("Sum", above, below), replace(dst, scales=np.ones(1, np.float32))))


def _rounds_exactly(size: int, output: int, corners: bool, centres: bool) -> bool:
    """Whether TFLite's nearest pixels, which it finds in float, are the exact ones."""
    top, bottom = (size - 1, output - 1) if corners and output > 1 else (size, output)
    halves = 2 * np.arange(min(output, 2**20)) + centres
    places = halves.astype(np.float32) / 2 * (np.float32(top) / np.float32(bottom))
    return bool(
        np.all(np.floor(places.astype(np.float64) + corners / 2) == (halves * top + corners * bottom) // (2 * bottom))
    )


@_translates(_BOTH, *_RESIZES)
def _resize(b: Builder, op: Operator) -> None:
    o, src, dst = op.options, op.input(0), _sized(op, op.input(1))
    corners, centres = (bool(getattr(o, name, False)) for name in ("alignCorners", "halfPixelCenters"))
    if corners and centres:
        raise LacksError("with both align_corners and half_pixel_centers")
    _require_same_scale(op, src)
    mode = "linear" if op.kind == "RESIZE_BILINEAR" else "nearest"
    pairs = zip(src.shape[1:3], dst[1:3], strict=True)
    if (
        mode == "nearest"
        and src.element != "int8"
        and not all(_rounds_exactly(*each, corners, centres) for each in pairs)
    ):
        raise LacksError("at a ratio where TFLite's rounding picks other pixels than exact arithmetic")
    y = b.node(
        "Resize",
        *(b.real(src), "", "", b.constant(channels_first(dst))),
        mode=mode,
        coordinate_transformation_mode="align_corners" if corners else "half_pixel" if centres else "asymmetric",
        nearest_mode="round_prefer_ceil" if corners or centres else "floor",
    )
    _finish(b, op, y)


@_translates(_BOTH, *_RESHAPES)
def _reshape(b: Builder, op: Operator) -> None:
    b.write(op.output, b.reshaped(b.stored(op.input(0)), op.input(0).shape, _sized(op, op.optional_input(1))))


@_translates(_BOTH, "TRANSPOSE")
def _transpose(b: Builder, op: Operator) -> None:
    order = channels_first([axis_of(op.input(0), axis) for axis in _values(op.input(1)).tolist()])
    b.write(op.output, b.transposed(b.stored(op.input(0)), order))


@_translates(_BOTH, "CONCATENATION")
def _concatenate(b: Builder, op: Operator) -> None:
    if op.options is not None and op.options.fusedActivationFunction:
        raise LacksError("with a fused activation")
    _require_same_scale(op, *data_inputs(op))
    axis = axis_of(op.output, getattr(op.options, "axis", 0))
    b.write(op.output, b.node("Concat", *map(b.stored, data_inputs(op)), axis=axis))


@_translates(_BOTH, "PAD", "PADV2", "MIRROR_PAD")
def _pad(b: Builder, op: Operator) -> None:
    dst, given = op.output, op.optional_input(2)
    if op.kind == "MIRROR_PAD" and getattr(op.options, "mode", 0) != schema.MirrorPadMode.REFLECT:
        raise LacksError("that repeats the edge")
    pads = np.array(channels_first(_values(op.input(1)).tolist())).T.reshape(-1)
    value = _values(given).item() if given else dst.zero_points.item() if dst.element == "int8" else 0
    mode = "reflect" if op.kind == "MIRROR_PAD" else "constant"
    b.write(dst, b.node("Pad", b.stored(op.input(0)), b.constant(pads), b.constant(value, dst.dtype), mode=mode))


@_translates(_BOTH, "DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _shuffle(b: Builder, op: Operator) -> None:
    kind = op.kind.title().replace("_", "")
    b.write(op.output, b.node(kind, b.stored(op.input(0)), blocksize=op.options.blockSize))


def _write_slice(b: Builder, src: Tensor, dst: Tensor, slices: list[slice]) -> None:
    ranges = [range(size)[each] for size, each in zip(src.shape, slices, strict=True)]
    if any(each.step < 0 for each in ranges):
        raise LacksError("that runs backwards")
    starts, ends, steps = (
        b.constant(channels_first([getattr(r, f) for r in ranges])) for f in ("start", "stop", "step")
    )
    y = b.node("Slice", b.stored(src), starts, ends, b.constant(range(len(ranges))), steps)
    b.write(dst, b.reshaped(y, list(map(len, ranges)), dst.shape))


@_translates(_BOTH, "SLICE")
def _slice(b: Builder, op: Operator) -> None:
    pairs = zip(_values(op.input(1)).tolist(), _values(op.input(2)).tolist(), strict=True)
    _write_slice(b, op.input(0), op.output, [slice(start, None if n == -1 else start + n) for start, n in pairs])


@_translates(_BOTH, "STRIDED_SLICE")
def _strided_slice(b: Builder, op: Operator) -> None:
    o, slices = op.options, [slice(None)] * len(op.input(0).shape)
    if o.ellipsisMask or o.newAxisMask or o.offset:
        raise LacksError("with an ellipsis, a new axis or offsets")
    for axis, (start, end, step) in enumerate(zip(*(_values(op.input(i)).tolist() for i in (1, 2, 3)), strict=True)):
        start = 0 if o.beginMask >> axis & 1 else start
        end = (start + 1 or None) if o.shrinkAxisMask >> axis & 1 else None if o.endMask >> axis & 1 else end
        slices[axis] = slice(start, end, step)
    _write_slice(b, op.input(0), op.output, slices)


@_translates(_BOTH, "SPLIT", "SPLIT_V")
def _split(b: Builder, op: Operator) -> None:
    src, given = (op.input(1), op.input(0)) if op.kind == "SPLIT" else (op.input(0), op.input(2))
    axis, start, slices = _values(given).item(), 0, [slice(None)] * len(src.shape)
    for dst in op.outputs:
        slices[axis] = slice(start, start := start + dst.shape[axis])
        _write_slice(b, src, dst, slices)
