"""What streams and tiles both need: that each result depends on a bounded stretch of an axis, wherever it lies."""

import math
from collections.abc import Mapping

import numpy as np

from ..errors import ExportError
from ..geometry import Axis
from ..header import real
from .graph import Network, Step, Tensor
from .steps import Concat, Convolution, Pad, Pool, Reduction, Reshape, Resize, Shuffle, Slice, Transpose


class NotLocalError(Exception):
    """Its text says what a step does with the axis."""


def refuse(option: str, causes: list[tuple[Step, NotLocalError]]) -> ExportError:
    named = (f"{step.nodes[0] if step.nodes else 'its output'} {cause}" for step, cause in causes)
    return ExportError(f"{option}: the network needs its whole input: {'; '.join(dict.fromkeys(named))}")


def only_arguments(network: Network, option: str) -> tuple[Tensor, Tensor]:
    src, dst = [*network.inputs.values()], [*network.outputs.values()]
    if len(src) != 1 or len(dst) != 1 or min(len(src[0].dims), len(dst[0].dims)) < 3:
        raise ExportError(f"{option} needs a model with one input and one output, each N, C and then spatial axes")
    return src[0], dst[0]


def followed(step: Step, axes: Mapping[Tensor, int]) -> int:
    """Which axis of a step's output the followed one becomes, given which it is of each input that is not constant."""
    found = {axes[tensor] for tensor in step.inputs if tensor.values is None}
    if len(found) != 1:
        raise NotLocalError("combines different axes")
    axis, src = found.pop(), step.inputs[0]
    if isinstance(step, Transpose):
        return step.order.index(axis)
    if isinstance(step, Reshape):
        if src.dims[axis] == 1:
            raise NotLocalError("reshapes the axis where its size is 1, which hides it: give it a larger size")
        if not (kept := step.kept(axis)):
            raise NotLocalError("splits or merges the axis")
        return kept[0]
    whole = isinstance(step, Pool) and step.whole and step.output.dims[axis] == 1
    if whole or (isinstance(step, Reduction) and axis in step.axes):
        raise NotLocalError("reduces over the whole axis")
    if isinstance(step, Convolution | Shuffle) and axis == 1:
        raise NotLocalError("takes the axis as its channels")
    if isinstance(step, Concat) and step.axis == axis:
        raise NotLocalError("concatenates along the axis")
    if isinstance(step, Slice) and (axis in step.from_end or step.steps[axis] > 1):
        raise NotLocalError("counts from the end of the axis, or steps along it")
    if isinstance(step, Pad) and step.mode == "circular" and step.output.dims[axis] > src.dims[axis]:
        raise NotLocalError("pads circularly")
    if any(tensor.values is not None and (tensor.dims[axis] > 1 or isinstance(step, Concat)) for tensor in step.inputs):
        raise NotLocalError("has a constant for each position")
    if not isinstance(step, Convolution | Pool | Slice | Pad | Resize | Shuffle) and any(
        tensor.values is None and tensor.dims[axis] != step.output.dims[axis] for tensor in step.inputs
    ):
        raise NotLocalError("repeats a value along the axis")
    return axis


def window_of(step: Step, axis: int) -> Axis | None:
    """That of a convolution or a pool, unless it takes each position by itself."""
    if not isinstance(step, Convolution | Pool) or axis < 2:
        return None
    window = step.layer.axes[axis - 2]
    padded = window.before or window.after or (step.layer.round_up and window.extent > 1)
    if step.layer.operator == "avg_pool" and (step.layer.round_up or (padded and not step.layer.count_padding)):
        raise NotLocalError("leaves padding out of its averages")
    return window if padded or window.extent > 1 or window.stride > 1 or window.output_padding else None


def padding_value(step: Convolution | Pool) -> float:
    element, layer = step.inputs[0].element, step.layer
    if layer.operator == "max_pool":
        return float(np.iinfo(element.dtype).min) if element.is_integer else -math.inf
    affine = layer.quantization.src if layer.quantization else layer.affine
    return float(affine.zero_point) if affine else 0.0


def enlargement(step: Resize, axis: int) -> tuple[int, int]:
    """A resize's factor, and how many neighbours on each side a result may read."""
    factor, rest = divmod(step.output.dims[axis], step.inputs[0].dims[axis])
    if rest or (step.scales and axis > 1 and step.scales[axis - 2] != factor):
        raise NotLocalError("resizes by a factor that is not whole")
    if step.mode == "linear" and step.output.element.is_integer and factor & (factor - 1):
        raise NotLocalError("interpolates int8 in fixed point, which drifts unless the factor is a power of 2")
    if factor > 1 and step.coordinates == "align_corners":
        raise NotLocalError("aligns the corners, so that its weights depend on the size")
    repeats = (step.coordinates == "asymmetric") == (step.rounding == "floor") and step.rounding != "ceil"
    return factor, 0 if factor == 1 or (step.mode == "nearest" and repeats) else 1


def border_members(mode: str, value: float) -> list[str]:
    """The last members of a delay_config or a border_config."""
    if mode != "constant":
        return [f".mode = kiln::border_mode::{mode}"]
    return [f".value = {real(np.float64(value))}"] if value != 0 else []
