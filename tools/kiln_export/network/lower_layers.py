"""The steps for ONNX's convolutions, dense layers, pools, norms and other reductions."""

import math
from dataclasses import replace

import numpy as np

from ..errors import Reason, RefusalError
from ..geometry import Axis
from ..graph import Node
from ..layer import Layer, Spec
from .arithmetic import Call, Map
from .graph import Dims, Tensor, constant
from .reader import Reader, inverse, lowers
from .steps import Convolution, Norm, Pool, Reduction, Reshape, Transpose


def _converted(reader: Reader, node: Node) -> tuple[list[Tensor], Tensor, list[Node], Layer]:
    layer = reader.converter.layer(node)
    src, dst = reader.operand(layer.nodes[0].input(0)), reader.operand(layer.nodes[-1].output)
    reader.absorb(layer.nodes)
    reader.notes += [f"{node}: {note}" for note in layer.notes]
    return [src], dst, layer.nodes, layer


def _spec(tensor: Tensor) -> Spec:
    return Spec(tensor.element, tensor.dims[0], tensor.dims[1], tensor.dims[2:])


@lowers("Conv", "ConvTranspose", "Gemm", "MatMul")
def _convolution(reader: Reader, node: Node) -> None:
    (src,), dst, nodes, layer = _converted(reader, node)
    if node.kind.startswith("Conv") or len(src.dims) == 2:
        reader.add(Convolution([src], dst, nodes, layer))
        return
    # A dense layer on the last axis is a pointwise convolution, once that axis is the channels.
    order = (0, len(src.dims) - 1, *range(1, len(src.dims) - 1))
    x, y = reader.transposed(node, src, order), dst.like(dst.dims[axis] for axis in order)
    axes = tuple(Axis(1, 1, 1, 0, 0, size) for size in x.dims[2:])
    weights = layer.parameters["weights"]
    layer.parameters["weights"] = replace(weights, values=weights.values.reshape(y.dims[1], -1, *(1,) * len(axes)))
    reader.add(Convolution([x], y, nodes, replace(layer, axes=axes)))
    reader.add(Transpose([y], dst, [node], inverse(order)))


@lowers("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
def _pool(reader: Reader, node: Node) -> None:
    (src,), dst, nodes, layer = _converted(reader, node)
    whole = not node.kind.startswith(("Max", "Average"))
    dims = (layer.dst.batch or 1, layer.dst.channels, *layer.dst.spatial)
    pooled = dst if dst.dims == dims else dst.like(dims)
    if whole and layer.operator == "avg_pool" and not dst.element.is_integer:
        reader.add(Reduction([src], pooled, nodes, tuple(range(2, len(dims))), "mean"))
    else:
        reader.add(Pool([src], pooled, nodes, layer, whole))
    if pooled is not dst:
        reader.add(Reshape([pooled], dst, [node]))


@lowers("ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2")
def _reduce(reader: Reader, node: Node) -> None:
    if reader.converter.is_layer(node):
        _pool(reader, node)
        return
    node.allow_only("axes", "keepdims", "noop_with_empty_axes")
    src = reader.real(node.input(0))
    axes = tuple(sorted({reader.axis(node, axis) for axis in reader.integers(node, 1, "axes")}))
    axes = axes or (() if node.integer("noop_with_empty_axes", 0) else tuple(range(len(src.dims))))
    dst = reader.real(node.output)
    dims = tuple(1 if axis in axes else size for axis, size in enumerate(src.dims))
    reduced = dst if dst.dims == dims else dst.like(dims)

    def pool(x: Tensor, y: Tensor, _: Dims) -> Pool:
        windows = tuple(Axis(n // m, n // m, 1, 0, 0, m) for n, m in zip(x.dims[2:], y.dims[2:], strict=True))
        return Pool([x], y, [node], Layer("max_pool", [node], _spec(x), _spec(y), axes=windows), whole=True)

    if node.kind == "ReduceMax":
        reader.spatially(node, src, reduced, axes, pool)
    elif node.kind == "ReduceL2":
        squares = reader.add(Map.of(Call("*", (src, src)), Tensor(src.dims, src.element.compute), [node])).output
        total = reader.add(Reduction([squares], squares.like(dims), [node], axes, "sum")).output
        reader.add(Map.of(Call("sqrt", (total,)), reduced, [node]))
    else:
        reader.add(Reduction([src], reduced, [node], axes, node.kind.removeprefix("Reduce").lower()))
    if reduced is not dst:
        reader.add(Reshape([reduced], dst, [node]))


@lowers("Softmax", "LogSoftmax")
def _softmax(reader: Reader, node: Node) -> None:
    node.allow_only("axis")
    src, dst = reader.real(node.input(0)), reader.real(node.output)
    name = "softmax" if node.kind == "Softmax" else "log_softmax"
    flattens = reader.graph.opset < 13  # It then runs over all the axes from this one on.
    axis = reader.axis(node, node.integer("axis", 1 if flattens else -1))
    if not flattens or math.prod(src.dims[axis + 1 :]) == 1:
        reader.add(Reduction([src], dst, [node], (axis,), name))
        return
    rows = reader.reshaped(node, src, (math.prod(src.dims[:axis]), math.prod(src.dims[axis:])))
    reader.add(Reshape([reader.add(Reduction([rows], rows.like(), [node], (1,), name)).output], dst, [node]))


@lowers("InstanceNormalization", "GroupNormalization", "LayerNormalization")
def _norm(reader: Reader, node: Node) -> None:
    node.allow_only("epsilon", "num_groups", "axis", "stash_type")
    if any(map(reader.graph.is_used, node.outputs[1:])):
        raise RefusalError(Reason.SETTING, "its statistics are used")
    src, dst = reader.real(node.input(0)), reader.real(node.output)
    rank, channels, groups = len(src.dims), src.dims[1], node.integer("num_groups", 0)
    name = node.kind.removesuffix("Normalization").lower() + "_norm"
    epsilon = float(str(np.float32(node.real("epsilon", 1e-5))))
    if not 0 <= epsilon < math.inf or (name == "group_norm" and (groups < 1 or channels % groups)):
        raise node.damaged("has an 'epsilon' or 'num_groups' out of range")

    def parameter(index: int) -> Tensor:
        given = reader.real(node.inputs[index]) if node.optional_input(index) else constant(np.zeros(1), src.element)
        if name == "group_norm" and given.size == groups < channels:  # As in operator set 18.
            given = constant(np.repeat(reader.constants[node.input(index)], channels // groups), src.element)
        dims = (1,) * (rank - len(given.dims)) + given.dims
        dims = dims if name == "layer_norm" else (1, given.size) + (1,) * (rank - 2)
        if len(dims) != rank or any(n not in (1, m) for n, m in zip(dims, src.dims, strict=True)):
            raise node.damaged(f"has the wrong sizes in input {index}")
        return reader.reshaped(node, given, dims)

    first = reader.axis(node, node.integer("axis", -1)) if name == "layer_norm" else 1 if groups else 2
    node.input(1)
    reader.add(Norm([src, parameter(1), parameter(2)], dst, [node], tuple(range(first, rank)), name, epsilon, groups))
