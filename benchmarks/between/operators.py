"""Each operator of cases.cpp, as PyTorch and ONNX spell it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from torch.nn import functional

CHANNELS = 32


@dataclass(frozen=True)
class Operator:
    pytorch: Callable[[Any, Any], Any]
    onnx: str  # Makes y from x, and from p, which has a value for each channel; q is p as C x 1 x 1.
    source: str = "full"  # The shape of x.


def _resize(mode: str, coordinates: str) -> str:
    return f"""s = Constant<value_floats = [1.0, 1.0, 2.0, 2.0]>()
        y = Resize<mode = "{mode}", coordinate_transformation_mode = "{coordinates}">(x, , s)"""


def _pad(mode: str) -> str:
    return f'n = Constant<value_ints = [0, 0, 1, 1, 0, 0, 1, 1]>() y = Pad<mode = "{mode}">(x, n)'


def _layer_norm(x: Any, p: Any) -> Any:
    return functional.layer_norm(x.permute(0, 2, 3, 1), [CHANNELS], p, p).permute(0, 3, 1, 2)


def _reorder(x: Any, _: Any) -> Any:
    return x.contiguous(memory_format=torch.channels_last if x.is_contiguous() else torch.contiguous_format)


OPERATORS = {
    "relu": Operator(lambda x, _: x.relu(), "y = Relu(x)"),
    "prelu": Operator(functional.prelu, "y = PRelu(x, q)"),
    "add": Operator(torch.add, "y = Add(x, other)"),
    "scale": Operator(lambda x, p: x * p[:, None, None], "y = Mul(x, q)"),
    "hard_swish": Operator(lambda x, _: functional.hardswish(x), "y = HardSwish(x)"),
    "elu": Operator(lambda x, _: functional.elu(x), "y = Elu(x)"),
    "sigmoid": Operator(lambda x, _: x.sigmoid(), "y = Sigmoid(x)"),
    "tanh": Operator(lambda x, _: x.tanh(), "y = Tanh(x)"),
    "silu": Operator(lambda x, _: functional.silu(x), "s = Sigmoid(x) y = Mul(x, s)"),
    "gelu": Operator(lambda x, _: functional.gelu(x), "y = Gelu(x)"),
    "gelu_tanh": Operator(lambda x, _: functional.gelu(x, approximate="tanh"), 'y = Gelu<approximate = "tanh">(x)'),
    "softplus": Operator(lambda x, _: functional.softplus(x), "y = Softplus(x)"),
    "snake": Operator(
        lambda x, p: (x * p[:, None, None]).sin_().square_().div_(p[:, None, None]).add_(x),
        "t = Mul(x, q) s = Sin(t) u = Mul(s, s) v = Div(u, q) y = Add(x, v)",
    ),
    "reorder": Operator(_reorder, "y = Transpose<perm = [0, 2, 3, 1]>(x)"),
    "crop": Operator(
        lambda x, _: x[:, :, 1:-1, 1:-1].clone(),
        """a = Constant<value_ints = [1, 1]>() b = Constant<value_ints = [-1, -1]>()
        c = Constant<value_ints = [2, 3]>() y = Slice(x, a, b, c)""",
    ),
    "pad_constant": Operator(lambda x, _: functional.pad(x, [1] * 4), _pad("constant"), "inner"),
    "pad_reflect": Operator(lambda x, _: functional.pad(x, [1] * 4, "reflect"), _pad("reflect"), "inner"),
    "resize_nearest": Operator(
        lambda x, _: functional.interpolate(x, None, 2), _resize("nearest", "asymmetric"), "half"
    ),
    "resize_linear": Operator(
        lambda x, _: functional.interpolate(x, None, 2, "bilinear"), _resize("linear", "half_pixel"), "half"
    ),
    "resize_corners": Operator(
        lambda x, _: functional.interpolate(x, None, 2, "bilinear", True), _resize("linear", "align_corners"), "half"
    ),
    "pixel_shuffle": Operator(
        lambda x, _: functional.pixel_shuffle(x, 2), 'y = DepthToSpace<blocksize = 2, mode = "CRD">(x)', "deep"
    ),
    "pixel_unshuffle": Operator(lambda x, _: functional.pixel_unshuffle(x, 2), "y = SpaceToDepth<blocksize = 2>(x)"),
    "softmax": Operator(lambda x, _: x.softmax(1), "y = Softmax<axis = 1>(x)"),
    "instance_norm": Operator(
        lambda x, p: functional.group_norm(x, CHANNELS, p, p), "y = InstanceNormalization(x, p, p)"
    ),
    "group_norm": Operator(
        lambda x, p: functional.group_norm(x, 8, p, p), "y = GroupNormalization<num_groups = 8>(x, p, p)"
    ),
    "layer_norm": Operator(
        _layer_norm,
        "t = Transpose<perm = [0, 2, 3, 1]>(x) u = LayerNormalization(t, p, p) y = Transpose<perm = [0, 3, 1, 2]>(u)",
    ),
    "mean": Operator(lambda x, _: x.mean((2, 3), keepdim=True), "y = GlobalAveragePool(x)"),
}

# What ONNX can also say of a channels-last x, which it sees as N x H x W x C.
CHANNELS_LAST = {
    "reorder": "y = Transpose<perm = [0, 3, 1, 2]>(x)",
    "softmax": "y = Softmax<axis = 3>(x)",
    "layer_norm": "y = LayerNormalization(x, p, p)",
}


def source_shape(name: str, side: int) -> tuple[int, ...]:
    shapes = {"full": (1, side), "inner": (1, side - 2), "half": (1, side // 2), "deep": (4, side // 2)}
    depth, size = shapes[OPERATORS[name].source]
    return (1, depth * CHANNELS, size, size)


def onnx_model(body: str, shape: tuple[int, ...], p: Any) -> bytes:
    inputs = ", ".join(f"float{list(shape)} {name}" for name in ("x", "other") if name == "x" or name in body)
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    model = onnx.parser.parse_model(f"{header} one ({inputs}) => (float[?, ?, ?, ?] y) {{ {body} }}")
    for name, value in (("p", p), ("q", p[:, None, None])):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ascontiguousarray(value), name))
    return bytes(model.SerializeToString())
