"""The steps for ONNX's operators that move elements: views, concatenations, pads, resizes and shuffles."""

import math

import numpy as np

from ..errors import Reason, RefusalError
from ..graph import Node
from .arithmetic import Map
from .graph import Dims, Tensor, with_entry
from .reader import Reader, lowers
from .steps import Concat, Pad, Reshape, Resize, Shuffle, Slice, Transpose

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "edge", "wrap": "circular"}
_COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def _expect(node: Node, dst: Tensor, dims: Dims) -> None:
    if dst.dims != dims:
        raise node.damaged(f"gives the sizes {list(dims)}, and not {list(dst.dims)}")


def _choice(node: Node, name: str, allowed: tuple[str, ...]) -> str:
    """A text attribute, whose default is the first that is allowed."""
    if (value := node.text(name, allowed[0])) not in allowed:
        raise RefusalError(Reason.SETTING, f"'{name}' is '{value[:40]}'")
    return value


def _all_axes(reader: Reader, node: Node, given: Dims) -> list[int]:
    return [reader.axis(node, axis) for axis in given or range(reader.rank(node.input(0)))]


@lowers("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")
def _reshape(reader: Reader, node: Node) -> None:
    node.allow_only("allowzero", "axis", "axes")
    reader.values(node, 1)
    src, dst = reader.tensor(node.input(0)), reader.tensor(node.output)
    if src.size != dst.size:
        raise node.damaged(f"makes {dst.size} elements of {src.size}")
    reader.add(Reshape([src], dst, [node]))


@lowers("Transpose")
def _transpose(reader: Reader, node: Node) -> None:
    node.allow_only("perm")
    src, rank = reader.tensor(node.input(0)), reader.rank(node.input(0))
    order = node.integers("perm") or tuple(reversed(range(rank)))
    if sorted(order) != list(range(rank)):
        raise node.damaged("has a 'perm' that is no permutation")
    reader.add(Transpose([src], reader.tensor(node.output), [node], order if rank > 1 else (0, 1)))


def _add_slice(reader: Reader, node: Node, dst: Tensor, kept: dict[int, slice]) -> None:
    src = reader.tensor(node.input(0))
    ranges = [range(size)[kept.get(axis, slice(None))] for axis, size in enumerate(src.dims)]
    if any(each.step < 0 and len(each) > 1 for each in ranges):
        raise RefusalError(Reason.SETTING, "it runs backwards")
    _expect(node, dst, tuple(map(len, ranges)))
    steps = tuple(each.step if 0 < each.step <= size else 1 for each, size in zip(ranges, src.dims, strict=True))
    from_end = tuple(axis for axis, each in kept.items() if -src.dims[axis] <= each.start < 0)
    reader.add(Slice([src], dst, [node], tuple(each[0] for each in ranges), steps, from_end))


@lowers("Slice")
def _slice(reader: Reader, node: Node) -> None:
    node.allow_only("starts", "ends", "axes")
    starts, ends = reader.integers(node, 1, "starts"), reader.integers(node, 2, "ends")
    axes = _all_axes(reader, node, reader.integers(node, 3, "axes") or tuple(range(len(starts))))
    steps = reader.integers(node, 4, "steps") or (1,) * len(starts)
    if not len(starts) == len(ends) == len(set(axes)) == len(axes) == len(steps) or 0 in steps:
        raise node.damaged("has starts, ends, axes and steps that do not match")
    _add_slice(reader, node, reader.tensor(node.output), dict(zip(axes, map(slice, starts, ends, steps), strict=True)))


@lowers("Split")
def _split(reader: Reader, node: Node) -> None:
    node.allow_only("axis", "split", "num_outputs")
    axis, start = reader.axis(node, node.integer("axis", 0)), 0
    reader.values(node, 1)
    for dst in map(reader.tensor, node.outputs):
        _add_slice(reader, node, dst, {axis: slice(start, start + dst.dims[axis])})
        start += dst.dims[axis]


@lowers("Gather")
def _gather(reader: Reader, node: Node) -> None:
    """As indexing exports: one index, or a list with a constant step."""
    node.allow_only("axis")
    given = reader.constants[node.input(1)].reshape(-1)
    src, dst = reader.tensor(node.input(0)), reader.tensor(node.output)
    axis = reader.axis(node, node.integer("axis", 0))
    if given.min() < -src.dims[axis] or given.max() >= src.dims[axis]:
        raise node.damaged("has an index out of range")
    steps = set(map(int, np.diff(given % src.dims[axis]))) or {1}
    if len(steps) > 1 or min(steps) < 1:
        raise RefusalError(Reason.SETTING, "its indices do not rise evenly")
    picked = src.like(with_entry(src.dims, axis, given.size))
    _add_slice(reader, node, picked, {axis: slice(int(given[0]), int(given[-1]) % src.dims[axis] + 1, min(steps))})
    reader.add(Reshape([picked], dst, [node]))


@lowers("Concat")
def _concat(reader: Reader, node: Node) -> None:
    node.allow_only("axis")
    dst = reader.tensor(node.output)
    rank, axis = len(reader.shapes[node.output].dims or ()), node.integer("axis", 1)
    axis = axis % max(rank, 1) + max(2 - rank, 0)
    inputs = [reader.tensor(name) for name in node.inputs if 0 not in (reader.shapes[name].dims or ())]
    for each in inputs:
        _expect(node, dst, with_entry(each.dims, axis, sum(tensor.dims[axis] for tensor in inputs)))
    reader.add(Concat(inputs, dst, [node], axis))


@lowers("Tile")
def _tile(reader: Reader, node: Node) -> None:
    """Each axis gets one of size 1 before it, which is broadcast."""
    node.allow_only()
    reader.values(node, 1)
    src, dst = reader.real(node.input(0)), reader.real(node.output)
    for axis, (size, wanted) in enumerate(zip(src.dims, dst.dims, strict=True)):
        if size != wanted:
            outer, inner = math.prod(src.dims[:axis]), math.prod(src.dims[axis:])
            once = reader.reshaped(node, src, (outer, 1, inner))
            repeated = reader.add(Map.of(once, src.like((outer, wanted // size, inner)), [node])).output
            src = reader.reshaped(node, repeated, with_entry(src.dims, axis, wanted))
    reader.add(Reshape([src], dst, [node]))


@lowers("Pad")
def _pad(reader: Reader, node: Node) -> None:
    node.allow_only("mode", "pads", "value")
    mode = _PAD_MODES[_choice(node, "mode", tuple(_PAD_MODES))]
    pads, value = reader.integers(node, 1, "pads"), reader.values(node, 2)
    axes = _all_axes(reader, node, reader.integers(node, 3, "axes"))
    src, dst = reader.operand(node.input(0)), reader.operand(node.output)
    if len(pads) != 2 * len(axes) or (value is not None and value.size > 1):
        raise node.damaged("has the wrong number of pads or values")
    fill = node.real("value", 0) if value is None or value.size == 0 else float(value.item())
    sides = {axis: (pads[i], pads[len(axes) + i]) for i, axis in enumerate(axes)}
    _expect(node, dst, tuple(size + sum(sides.get(axis, ())) for axis, size in enumerate(src.dims)))
    if min(pads, default=0) < 0:  # That crops first.
        kept = {axis: slice(max(-b, 0), src.dims[axis] + min(a, 0)) for axis, (b, a) in sides.items()}
        src = src.like(len(range(size)[kept.get(axis, slice(None))]) for axis, size in enumerate(src.dims))
        if src.size == 0:
            raise RefusalError(Reason.EMPTY)
        _add_slice(reader, node, src, kept)
    before = {axis: max(each[0], 0) for axis, each in sides.items() if max(each) > 0}
    if not before:
        reader.add(Reshape([src], dst, [node]))
        return

    def pad(x: Tensor, y: Tensor, order: Dims) -> Pad:
        return Pad([x], y, [node], tuple(before.get(axis, 0) for axis in order), mode, fill)

    reader.spatially(node, src, dst, before, pad)


@lowers("Resize", "Upsample")
def _resize(reader: Reader, node: Node) -> None:
    node.allow_only(
        *("mode", "coordinate_transformation_mode", "nearest_mode", "axes", "scales", "keep_aspect_ratio_policy"),
        *("antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value"),
    )
    mode = _choice(node, "mode", ("nearest", "linear"))
    is_old = reader.graph.opset < 11
    coordinates = "asymmetric" if is_old else _choice(node, "coordinate_transformation_mode", _COORDINATES)
    rounding = "floor" if is_old else _choice(node, "nearest_mode", _ROUNDINGS)
    _choice(node, "keep_aspect_ratio_policy", ("stretch",))
    given, _ = reader.values(node, 1 if is_old else 2), reader.values(node, 3)
    listed = [float(each) for each in given.reshape(-1)] if given is not None else []
    listed += [each for attribute in node.proto.attribute if attribute.name == "scales" for each in attribute.floats]
    src, dst = reader.operand(node.input(0)), reader.operand(node.output)
    axes = _all_axes(reader, node, node.integers("axes"))
    if len(listed) not in (0, len(axes)) or not all(0 < each < 2**31 for each in listed):
        raise node.damaged("has scales that do not fit its input")
    scales = dict(zip(axes, listed, strict=False))
    touched = [axis for axis in axes if src.dims[axis] != dst.dims[axis] or scales.get(axis, 1) != 1]
    shrinks = any(dst.dims[axis] < src.dims[axis] for axis in touched)
    if shrinks and (node.integer("antialias", 0) or (is_old and mode == "nearest")):
        raise RefusalError(
            Reason.SETTING, "it shrinks with 'antialias', or with the unstated rounding of operator set 10"
        )
    if src.element.is_integer and mode == "linear":
        raise RefusalError(Reason.ELEMENT)

    def resize(x: Tensor, y: Tensor, order: Dims) -> Resize:
        factors = tuple(scales.get(axis, 1.0) for axis in order[2:]) if scales else ()
        return Resize([x], y, [node], mode, coordinates, rounding, factors)

    reader.spatially(node, src, dst, touched, resize)


@lowers("DepthToSpace", "SpaceToDepth")
def _shuffle(reader: Reader, node: Node) -> None:
    node.allow_only("blocksize", "mode")
    src, dst = reader.operand(node.input(0)), reader.operand(node.output)
    factor, enlarges = node.integer("blocksize", 0), node.kind == "DepthToSpace"
    deep, wide = (src, dst) if enlarges else (dst, src)
    if factor < 1 or deep.size != wide.size or wide.dims[2:] != tuple(size * factor for size in deep.dims[2:]):
        raise node.damaged("has a 'blocksize' that does not divide its sizes")
    reader.add(Shuffle([src], dst, [node], factor, _choice(node, "mode", ("DCR", "CRD")).lower(), enlarges))
