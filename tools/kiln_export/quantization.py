"""Reads QuantizeLinear and DequantizeLinear nodes."""

import numpy as np

from .constants import Constants, Quantized
from .graph import Node
from .layer import Affine, Element
from .shapes import Shapes


class NotEightBitError(Exception):
    """kiln's 8-bit arithmetic cannot express the layer, which therefore stays in floating point."""


def affine_of(node: Node, constants: Constants, shapes: Shapes) -> Affine | None:
    """The scale and zero point of a Q or DQ node, if it has one of each, and converts between float and 8 bits."""
    integers, reals = (node.output, node.input(0)) if node.kind == "QuantizeLinear" else (node.input(0), node.output)
    element = shapes[integers].element
    if element not in (Element.INT8.value, Element.UINT8.value) or shapes[reals].element != Element.FLOAT.value:
        return None
    if node.input(1) not in constants or node.optional_input(2) not in constants:
        return None
    scale, zero_point = constants[node.input(1)], _zero_point(node, constants)
    if scale.size != 1 or zero_point.size != 1 or not _usable(scale):
        return None
    if not np.iinfo(Element(element).dtype).min <= zero_point.item() <= np.iinfo(Element(element).dtype).max:
        raise node.damaged("has a zero point outside its type")
    return Affine(Element(element), float(scale.item()), int(zero_point.item()))


def split_quantized(
    node: Node, stored: np.ndarray, scale: np.ndarray, zero_point: np.ndarray | None = None
) -> Quantized | str:
    """What a DequantizeLinear node makes of constants, or why an 8-bit layer cannot have it as weights."""
    if node.integer("block_size", 0) != 0:
        return "its weights are quantized in blocks"
    if "int" not in stored.dtype.name:
        return "its weights are not integers"
    if not _usable(scale):
        return "a scale of its weights is not a positive float"

    def spread(values: np.ndarray) -> np.ndarray:
        shape = [1] * stored.ndim
        if values.size > 1:
            shape[node.integer("axis", 1)] = values.size
        return np.broadcast_to(values.reshape(shape), stored.shape)

    try:
        offsets = 0 if zero_point is None else spread(zero_point.astype(np.int32))
        return Quantized(np.asarray(stored.astype(np.int32) - offsets), spread(scale))
    except (IndexError, ValueError):
        raise node.damaged("has scales or zero points that do not fit its input") from None


def _zero_point(node: Node, constants: Constants) -> np.ndarray:
    return constants[node.inputs[2]].astype(np.int64) if node.optional_input(2) else np.zeros((), np.int64)


def _usable(scale: np.ndarray) -> bool:
    return bool(scale.dtype == np.float32 and np.all(np.isfinite(scale) & (scale > 0)))
