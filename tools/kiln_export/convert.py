"""Turns a node, and the neighbours that it can absorb, into a layer."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .constants import Constants
from .errors import Reason, RefusalError
from .geometry import CONVOLUTIONS, POOLS, deconv_axes, pool_axes, rounds_up
from .graph import Graph, Node
from .layer import Activation, Element, Layer, Parameter, Quantization, Spec
from .quantization import NotEightBitError, affine_of, quantized_weights
from .shapes import Shapes

KINDS = (*CONVOLUTIONS, "BatchNormalization", *POOLS)

_WINDOW = ("auto_pad", "dilations", "kernel_shape", "pads", "strides")
_LONGEST_INTEGER_SUM = (2**31 - 1) // (255 * 128)


@dataclass(frozen=True)
class Options:
    dynamic_batch: bool = False
    fold_batch_norm: bool = False
    fuse_activations: bool = False
    count_overhang: bool = False


@dataclass(frozen=True)
class Converter:
    graph: Graph
    constants: Constants
    shapes: Shapes
    options: Options

    def layer(self, node: Node) -> Layer:
        """Raises RefusalError if kiln cannot express the node."""
        if node.kind in POOLS:
            layer = self._pool(node)
        elif node.kind in CONVOLUTIONS:
            layer = self._deconv(node)
        else:
            layer = self._batch_norm(node)
        for spec in (layer.src, layer.dst):
            if (spec.batch or 1) * (spec.channels + 15) * math.prod(spec.spatial) >= 2**59:
                raise RefusalError(Reason.TOO_LARGE)
        if self.options.fuse_activations and node.kind not in POOLS:
            self._fuse_activation(layer)
        return layer

    def _src(self, node: Node, least_rank: int) -> Spec:
        known = self.shapes[node.input(0)]
        if known.element in (Element.INT8.value, Element.UINT8.value):
            raise RefusalError(Reason.INTEGER_POOLING if node.kind in POOLS else Reason.ELEMENT)
        if known.element and known.element not in (element.value for element in Element):
            raise RefusalError(Reason.ELEMENT)
        if known.dims is not None and len(known.dims) > 5:
            raise RefusalError(Reason.TOO_MANY_AXES)
        if known.dims is not None and len(known.dims) < least_rank:
            raise node.damaged(f"has an input of {len(known.dims)} axes")
        sizes = known.sizes(1 if self.options.dynamic_batch else 0)
        if sizes is None or not known.element:
            raise self.shapes.missing(node)
        if min(sizes, default=1) < 1:
            raise RefusalError(Reason.EMPTY)
        batch, rest = (None, sizes) if self.options.dynamic_batch else (sizes[0], sizes[1:])
        return Spec(Element(known.element), batch, rest[0] if rest else 1, rest[1:])

    def _reals(self, node: Node, index: int) -> np.ndarray:
        values = self.constants[node.input(index)]
        if values.dtype not in [element.dtype for element in Element if not element.is_integer]:
            raise node.damaged(f"has {values.dtype} elements in input {index}")
        with np.errstate(invalid="ignore"):
            return values.astype(np.float64)

    def _per_channel(self, node: Node, index: int, channels: int) -> np.ndarray:
        values = self._reals(node, index)
        if values.shape != (channels,):
            raise node.damaged(f"has {channels} channels, but input {index} has the shape {list(values.shape)}")
        return values

    def _pool(self, node: Node) -> Layer:
        node.allow_only(*_WINDOW, "ceil_mode", "count_include_pad", "storage_order")
        if any(map(self.graph.is_used, node.outputs[1:])):
            raise RefusalError(Reason.INDICES)
        src = self._src(node, least_rank=3)
        axes = pool_axes(node, src.spatial)
        dst = replace(src, spatial=tuple(axis.output for axis in axes))
        if node.kind == "MaxPool":
            return Layer("max_pool", [node], src, dst, axes=axes, round_up=rounds_up(node))
        counted = node.integer("count_include_pad", 0) != 0
        layer = Layer("avg_pool", [node], src, dst, axes=axes, round_up=rounds_up(node), count_padding=counted)
        overhangs = [axis.overhang(size) for axis, size in zip(axes, src.spatial, strict=True)]
        if not counted or max(overhangs) <= 0:
            return layer
        if not self.options.count_overhang:
            layer.notes.append("as in PyTorch, what ceil_mode adds is not counted; see --count-overhang")
            return layer
        padded = tuple(replace(a, after=max(a.after + extra, 0)) for a, extra in zip(axes, overhangs, strict=True))
        return replace(layer, axes=padded, round_up=False, counts_overhang=True)

    def _statistics(self, node: Node, channels: int) -> dict[str, np.ndarray]:
        places = {"mean": 3, "variance": 4, "scale": 1, "shift": 2}
        return {name: self._per_channel(node, index, channels) for name, index in places.items()}

    def _batch_norm(self, node: Node) -> Layer:
        epsilon = _inference_epsilon(node)
        src = self._src(node, least_rank=1)
        statistics = self._statistics(node, src.channels)
        parameters = {name: Parameter.rounded(src.element.compute, values) for name, values in statistics.items()}
        return Layer("batch_norm", [node], src, src, parameters, epsilon=epsilon)

    def _deconv(self, node: Node) -> Layer:
        node.allow_only(*_WINDOW, "group", *(("output_padding", "output_shape") if node.kind != "Conv" else ()))
        if node.kind == "Conv" and max(node.integers("strides"), default=1) > 1:
            raise RefusalError(Reason.STRIDED)
        src = self._src(node, least_rank=3)
        groups = node.integer("group", 1)
        weights = self._reals(node, 1)
        if self.constants[node.input(1)].dtype != src.element.dtype:
            raise node.damaged("has weights of another type than its input")
        if weights.ndim != len(src.spatial) + 2 or weights.size == 0 or groups < 1 or len(weights) % groups != 0:
            raise node.damaged(f"has weights of the shape {list(weights.shape)} and {groups} groups")
        weights = _in_kiln_order(node, weights, groups)
        if len(weights) != src.channels:
            raise node.damaged(f"has weights for {len(weights)} channels, and an input of {src.channels}")

        axes = deconv_axes(node, src.spatial, weights.shape[2:])
        dst = replace(src, channels=weights.shape[1] * groups, spatial=tuple(axis.output for axis in axes))
        layer = Layer("deconv", [node], src, dst, axes=axes, groups=groups)
        bias = self._per_channel(node, 2, dst.channels) if node.optional_input(2) else None
        if not self._quantize(layer):
            if self.options.fold_batch_norm:
                weights, bias = self._fold_batch_norm(layer, weights, bias)
            layer.parameters["weights"] = Parameter.rounded(src.element, weights)
        if bias is not None:
            layer.parameters["bias"] = Parameter.rounded(src.element.compute, bias)
        return layer

    def _next(self, layer: Layer, *kinds: str) -> Node | None:
        reader = self.graph.sole_reader(layer.nodes[-1].output)
        return reader if reader is not None and reader.kind in kinds else None

    def _fold_batch_norm(
        self, layer: Layer, weights: np.ndarray, bias: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        norm = self._next(layer, "BatchNormalization")
        if norm is None:
            return weights, bias
        try:
            epsilon, given = _inference_epsilon(norm), self._statistics(norm, layer.dst.channels)
        except RefusalError:
            return weights, bias
        with np.errstate(all="ignore"):
            factor = given["scale"] / np.sqrt(given["variance"] + epsilon)
            folded = (_by_output(weights, layer.groups) * factor.reshape(layer.groups, 1, -1, 1)).reshape(weights.shape)
            shift = ((0 if bias is None else bias) - given["mean"]) * factor + given["shift"]
        if not np.all(np.isfinite(Parameter.rounded(layer.src.element, folded).values)):
            layer.notes.append(f"{norm} is not folded, since the weights would not be finite")
            return weights, bias
        layer.nodes.append(norm)
        return folded, shift

    def _fuse_activation(self, layer: Layer) -> None:
        node = self._next(layer, "Relu", "LeakyRelu", "Clip")
        if node is None or layer.activation or layer.dst.element.is_integer:
            return
        if activation := self._activation(node):
            layer.activation = activation
            layer.nodes.append(node)

    def _activation(self, node: Node) -> Activation | None:
        if node.kind == "Relu":
            return Activation("relu")
        if node.kind == "LeakyRelu":
            slope = node.real("alpha", 0.01)
            return Activation("leaky_relu", (slope,)) if math.isfinite(slope) else None
        bounds = [node.real("min", -math.inf), node.real("max", math.inf)]  # Attributes before operator set 11.
        for side in range(2):
            if name := node.optional_input(1 + side):
                if name not in self.constants or self.constants[name].size != 1:
                    return None
                bounds[side] = float(self._reals(node, 1 + side).item())
        with np.errstate(over="ignore"):
            exact = all(float(np.float32(bound)) == bound for bound in bounds)  # kiln's bounds are floats.
        return Activation("clamp", tuple(bounds)) if exact and bounds[0] <= bounds[1] else None

    def _quantize(self, layer: Layer) -> bool:
        """Makes it an 8-bit layer, with its weights, if its input and weights come from DequantizeLinear nodes."""
        node = layer.nodes[0]
        before, above = (self.graph.producers.get(node.input(index)) for index in range(2))
        if before is None or above is None or {before.kind, above.kind} != {"DequantizeLinear"}:
            return False
        try:
            src = affine_of(before, self.constants, self.shapes)
            if src is None:
                raise NotEightBitError("its input is not 8-bit, with one constant float scale")
            weights = quantized_weights(above, self.constants)
            scales = _by_output(_in_kiln_order(node, weights.scales, layer.groups), layer.groups)
            if np.any(scales != scales[:, :1, :, :1]):
                raise NotEightBitError("its weights have several scales for one output channel")
            taps = math.prod(-(-a.kernel // (a.stride // math.gcd(a.stride, a.dilation))) for a in layer.axes)
            if scales.shape[1] * taps > _LONGEST_INTEGER_SUM:
                raise NotEightBitError("its sums could overflow 32 bits")
        except NotEightBitError as cause:
            layer.notes.append(f"it stays in floating point, since {cause}")
            return False

        scales = scales[:, 0, :, 0].reshape(-1)
        layer.quantization = Quantization(src, scales[:1] if np.all(scales == scales[0]) else scales)
        layer.src = replace(layer.src, element=src.element)
        layer.nodes.insert(0, before)
        integers = _in_kiln_order(node, weights.integers, layer.groups)
        layer.parameters["weights"] = Parameter.rounded(Element.INT8, integers)

        # An activation is part of the layer, asked for or not, where it stands between it and its QuantizeLinear.
        longer = replace(layer, nodes=list(layer.nodes))
        self._fuse_activation(longer)
        after = self._next(longer, "QuantizeLinear")
        if after is not None and (dst := affine_of(after, self.constants, self.shapes)):
            layer.nodes, layer.activation = [*longer.nodes, after], longer.activation
            layer.quantization = replace(layer.quantization, dst=dst)
            layer.dst = replace(layer.dst, element=dst.element)
        return True


def _inference_epsilon(node: Node) -> float:
    node.allow_only("epsilon", "momentum", "training_mode", "spatial", "is_test", "consumed_inputs")
    if node.integer("training_mode", 0) != 0 or any(node.outputs[1:]):
        raise RefusalError(Reason.TRAINING)
    if node.integer("spatial", 1) == 0:
        raise RefusalError(Reason.PER_POSITION)
    epsilon = float(str(np.float32(node.real("epsilon", 1e-5))))  # 1e-05, as it was before ONNX rounded it.
    if not 0 <= epsilon < math.inf:
        raise node.damaged(f"has an 'epsilon' of {epsilon}")
    return epsilon


def _by_output(weights: np.ndarray, groups: int) -> np.ndarray:
    """kiln's weights as group, input channel, output channel and tap."""
    return weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)


def _in_kiln_order(node: Node, weights: np.ndarray, groups: int) -> np.ndarray:
    """A Conv's weights have their channels exchanged within each group, and every spatial axis reversed."""
    if node.kind != "Conv":
        return weights
    exchanged = _by_output(weights, groups).swapaxes(1, 2)[..., ::-1]
    return exchanged.reshape(weights.shape[1] * groups, len(weights) // groups, *weights.shape[2:])
