"""Turns a node, and the neighbours that it can absorb, into a layer."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .constants import Constants, Quantized
from .errors import Reason, RefusalError
from .geometry import CONVOLUTIONS, POOLS, Axis, convolution_axes, pool_axes, rounds_up
from .graph import Graph, Node
from .layer import Activation, Element, Layer, Parameter, Quantization, Spec
from .quantization import NotEightBitError, affine_of
from .shapes import Shapes

DENSE = ("Gemm", "MatMul")
GLOBAL_POOLS = ("GlobalMaxPool", "GlobalAveragePool")
REDUCTIONS = ("ReduceMax", "ReduceMean")  # Over all spatial axes, they are global pools.
KINDS = (*CONVOLUTIONS, *DENSE, "BatchNormalization", *POOLS, *GLOBAL_POOLS)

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

    def is_layer(self, node: Node) -> bool:
        if node.kind not in REDUCTIONS:
            return node.kind in KINDS
        if self.graph.integer_only and self._dequantizer(node):  # TFLite's MEAN does not round as its pools do.
            return False
        rank, given = len(self.shapes[node.input(0)].dims or ()), node.optional_input(1)
        if rank < 3 or given not in self.constants:
            return False
        axes = self.constants[given].reshape(-1).tolist() if given else node.integers("axes")
        return sorted(axis % rank for axis in axes) == list(range(2, rank))

    def layer(self, node: Node) -> Layer:
        """Raises RefusalError if kiln cannot express the node."""
        if node.output in self.constants.refusals:
            raise self.constants.refusals[node.output]
        if not self.is_layer(node):
            raise RefusalError(Reason.OPERATOR)
        if node.kind in CONVOLUTIONS:
            layer = self._convolution(node)
        elif node.kind in DENSE:
            layer = self._dense(node)
        elif node.kind == "BatchNormalization":
            layer = self._batch_norm(node)
        else:
            layer = self._quantize_pool(self._pool(node))
        for spec in (layer.src, layer.dst):
            if (spec.batch or 1) * (spec.channels + 15) * math.prod(spec.spatial) >= 2**59:
                raise RefusalError(Reason.TOO_LARGE)
        if self.options.fuse_activations and layer.parameters:
            self._fuse_activation(layer)
        return layer

    def _src(self, node: Node, least_rank: int) -> Spec:
        known = self.shapes[node.input(0)]
        if known.element in (Element.INT8.value, Element.UINT8.value) and "Max" not in node.kind:
            raise RefusalError(Reason.ELEMENT)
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
        if node.input(index) in self.constants.overflowed:
            raise RefusalError(Reason.OVERFLOW, f"'{node.input(index)}' as {values.dtype}")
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
        if node.kind not in POOLS:
            node.allow_only("axes", "keepdims", "noop_with_empty_axes")
            src = self._src(node, least_rank=3)
            if math.prod(src.spatial) >= 2**31:
                raise RefusalError(Reason.TOO_LARGE)
            dst = replace(src, spatial=(1,) * len(src.spatial))
            whole = tuple(Axis(size, 1, 1, 0, 0, 1) for size in src.spatial)
            return Layer("max_pool" if "Max" in node.kind else "avg_pool", [node], src, dst, axes=whole)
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
        notes = ["it stays in floating point, as every batch norm does"] if self._dequantizer(node) else []
        return Layer("batch_norm", [node], src, src, parameters, epsilon=epsilon, notes=notes)

    def _weights(self, node: Node, src: Spec) -> np.ndarray:
        weights = self._reals(node, 1)
        if self.constants[node.input(1)].dtype != src.element.dtype:
            raise node.damaged("has weights of another type than its input")
        return weights

    def _convolution(self, node: Node) -> Layer:
        transposed = node.kind == "ConvTranspose"
        node.allow_only(*_WINDOW, "group", *(("output_padding", "output_shape") if transposed else ()))
        src = self._src(node, least_rank=3)
        groups = node.integer("group", 1)
        weights = self._weights(node, src)
        if weights.ndim != len(src.spatial) + 2 or weights.size == 0 or groups < 1 or len(weights) % groups != 0:
            raise node.damaged(f"has weights of the shape {list(weights.shape)} and {groups} groups")
        whole, grouped = len(weights), weights.shape[1] * groups
        inputs, outputs = (whole, grouped) if transposed else (grouped, whole)
        if inputs != src.channels:
            raise node.damaged(f"has weights for {inputs} channels, and an input of {src.channels}")

        axes = convolution_axes(node, src.spatial, weights.shape[2:])
        dst = replace(src, channels=outputs, spatial=tuple(axis.output for axis in axes))
        layer = Layer("deconv" if transposed else "conv", [node], src, dst, axes=axes, groups=groups)
        bias = self._per_channel(node, 2, outputs) if node.optional_input(2) else None
        return self._with_parameters(layer, weights, bias, self.constants.quantized.get(node.input(1)))

    def _dense(self, node: Node) -> Layer:
        """A 1x1 convolution of one position. Every axis but the last counts as the batch."""
        node.allow_only("alpha", "beta", "transA", "transB", "broadcast")
        is_vector = len(self.shapes[node.input(0)].dims or ()) == 1
        if is_vector or node.integer("transA", 0) != 0 or self.constants[node.input(1)].ndim != 2:
            raise RefusalError(Reason.NOT_DENSE)
        given = self._src(node, least_rank=2)
        *rows, inputs = given.channels, *given.spatial
        src = Spec(given.element, given.batch and given.batch * math.prod(rows), inputs, (1,))

        def arranged(values: np.ndarray) -> np.ndarray:
            return (values if node.integer("transB", 0) != 0 else values.T)[..., None]

        weights = arranged(self._weights(node, src)) * node.real("alpha", 1)
        if weights.shape[1] != inputs or weights.size == 0:
            raise node.damaged(f"has weights for {weights.shape[1]} channels, and an input of {inputs}")
        bias = None
        if node.optional_input(2):
            bias = self._reals(node, 2) * node.real("beta", 1)
            if bias.shape not in ((), (1,), (1, 1), (len(weights),), (1, len(weights))):
                raise RefusalError(Reason.NOT_DENSE)
            bias = np.broadcast_to(bias.reshape(-1), len(weights))
        stored = self.constants.quantized.get(node.input(1))
        if isinstance(stored, Quantized):
            plain = node.real("alpha", 1) == 1
            stored = Quantized(arranged(stored.integers), arranged(stored.scales)) if plain else "it has an 'alpha'"
        layer = Layer("conv", [node], src, replace(src, channels=len(weights)), axes=(Axis(1, 1, 1, 0, 0, 1),))
        return self._with_parameters(layer, weights, bias, stored)

    def _with_parameters(
        self, layer: Layer, weights: np.ndarray, bias: np.ndarray | None, stored: Quantized | str | None
    ) -> Layer:
        if not self._quantize(layer, stored):
            if self.options.fold_batch_norm:
                weights, bias = self._fold_batch_norm(layer, weights, bias)
            layer.parameters["weights"] = Parameter.rounded(layer.src.element, weights)
        if self.graph.integer_only and layer.quantization:
            given = self.constants.quantized.get(layer.nodes[1].optional_input(2))
            sums = given.integers if isinstance(given, Quantized) else None
            layer.quantization = replace(layer.quantization, integer_only=True, sums=sums)
        elif bias is not None:
            layer.parameters["bias"] = Parameter.rounded(layer.src.element.compute, bias)
        return layer

    def _dequantizer(self, node: Node) -> Node | None:
        before = self.graph.producers.get(node.input(0))
        if before is None or before.kind != "DequantizeLinear":
            return None
        # In a .tflite file, one of another name is an operator of its own, and the node after it computes in float.
        return None if self.graph.integer_only and before.name != node.name else before

    def _next(self, layer: Layer, *kinds: str) -> Node | None:
        reader = self.graph.sole_reader(layer.nodes[-1].output)
        return reader if reader is not None and reader.kind in kinds else None

    def _fold_batch_norm(
        self, layer: Layer, weights: np.ndarray, bias: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        norm = self._next(layer, "BatchNormalization")
        if norm is None or (layer.nodes[0].kind in DENSE and len(self.shapes[norm.input(0)].dims or ()) != 2):
            return weights, bias
        try:
            epsilon, given = _inference_epsilon(norm), self._statistics(norm, layer.dst.channels)
        except RefusalError:
            return weights, bias
        with np.errstate(all="ignore"):
            factor = given["scale"] / np.sqrt(given["variance"] + epsilon)
            folded = weights * factor[output_channels(layer, weights.shape)]
            shift = ((0 if bias is None else bias) - given["mean"]) * factor + given["shift"]
            rounded = folded.astype(layer.src.element.dtype), shift.astype(layer.src.element.compute.dtype)
        if not all(np.all(np.isfinite(each)) for each in rounded):
            layer.notes.append(f"{norm} is not folded, since the weights would not be finite")
            return weights, bias
        layer.nodes.append(norm)
        return folded, shift

    def _fuse_activation(self, layer: Layer) -> None:
        node = self._next(layer, "Relu", "LeakyRelu", "Clip")
        if node is None or layer.activation or layer.dst.element.is_integer:
            return
        if activation := self.activation(node):
            layer.activation = activation
            layer.nodes.append(node)

    def activation(self, node: Node) -> Activation | None:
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
                bounds[side] = float(self.constants[name].astype(np.float64).item())
        with np.errstate(over="ignore"):
            exact = all(float(np.float32(bound)) == bound for bound in bounds)  # kiln's bounds are floats.
        return Activation("clamp", tuple(bounds)) if exact and bounds[0] <= bounds[1] else None

    def _quantize_pool(self, layer: Layer) -> Layer:
        """Makes it an 8-bit pool, if it lies between a DequantizeLinear and a QuantizeLinear that undo each other."""
        before, after = self._dequantizer(layer.nodes[0]), self._next(layer, "QuantizeLinear")
        if before is None:
            return layer
        affine = affine_of(before, self.constants, self.shapes)
        if affine is None or after is None or affine_of(after, self.constants, self.shapes) != affine:
            layer.notes.append("it stays in floating point, since its input and output are not 8-bit with one scale")
            return layer
        src, dst = (replace(spec, element=affine.element) for spec in (layer.src, layer.dst))
        return replace(layer, nodes=[before, *layer.nodes, after], src=src, dst=dst, affine=affine)

    def _quantize(self, layer: Layer, weights: Quantized | str | None) -> bool:
        """Makes it an 8-bit layer, with its weights, if its input and weights come from DequantizeLinear nodes."""
        before = self._dequantizer(layer.nodes[0])
        if before is None and weights is None:
            return False
        try:
            if not isinstance(weights, Quantized):
                raise NotEightBitError(weights or "its weights are not quantized")
            src = affine_of(before, self.constants, self.shapes) if before else None
            if before is None or src is None:
                raise NotEightBitError("its input is not 8-bit, with one constant float scale")
            scales = _output_scales(layer, weights)
        except NotEightBitError as cause:
            layer.notes.append(f"it stays in floating point, since {cause}")
            return False

        layer.quantization = Quantization(src, scales[:1] if np.all(scales == scales[0]) else scales)
        layer.src = replace(layer.src, element=src.element)
        layer.nodes.insert(0, before)
        layer.parameters["weights"] = Parameter.rounded(Element.INT8, weights.integers)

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


def output_channels(layer: Layer, shape: tuple[int, ...]) -> np.ndarray:
    """The output channel that each weight feeds, as an array that broadcasts to the weights' shape."""
    first, second = np.ogrid[: shape[0], : shape[1]]
    channels = first if layer.operator == "conv" else first // (shape[0] // layer.groups) * shape[1] + second
    return channels.reshape(channels.shape + (1,) * (len(shape) - 2))


def _output_scales(layer: Layer, weights: Quantized) -> np.ndarray:
    """The weights' scale for each output channel. Raises NotEightBitError if kiln's arithmetic cannot take them."""
    if weights.integers.min() < -128 or weights.integers.max() > 127:
        raise NotEightBitError("its weights, less their zero point, do not fit int8")
    channels = np.broadcast_to(output_channels(layer, weights.scales.shape), weights.scales.shape)
    scales = np.empty(layer.dst.channels, np.float32)
    scales[channels] = weights.scales
    if np.any(scales[channels] != weights.scales):
        raise NotEightBitError("its weights have several scales for one output channel")
    steps = (1 if layer.operator == "conv" else a.stride // math.gcd(a.stride, a.dilation) for a in layer.axes)
    taps = math.prod(-(-axis.kernel // step) for axis, step in zip(layer.axes, steps, strict=True))
    if layer.src.channels // layer.groups * taps > _LONGEST_INTEGER_SUM:
        raise NotEightBitError("its sums could overflow 32 bits")
    return scales
