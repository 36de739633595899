"""Folds constants and infers shapes, with ONNX Script's optimizer.

Its pass visits each node once, in order: it infers the outputs' shapes, and replaces the node by its value if it can.
Shapes and values thus feed each other. Around each visit, this file applies kiln's limits, the user's shapes and the
sizes of windows, and keeps track of the integers behind dequantized weights.
"""

import logging
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator
from onnx_ir.passes.common import ShapeInferencePass
from onnxscript.optimizer._constant_folding import FoldConstantsPass  # Not public, hence the pinned version.

from .constants import Constants, Quantized
from .errors import DamagedModelError, ExportError, Reason, RefusalError, first_line
from .geometry import WINDOWS, output_dims
from .graph import STANDARD_DOMAINS, Node
from .qlinear import MICROSOFT
from .quantization import split_quantized
from .shapes import TensorType

# The limits of docs/export.md. Real models stay far below them, and within them folding takes seconds.
FREE_ELEMENTS = 2**24  # Of all results together. Each stored element that is read allows a few more.
ELEMENTS_PER_STORED = 16
MOST_PRODUCTS = 2**30  # Of one node.
MOST_DEPTH = 500

_LINEAR = ("QuantizeLinear", "DequantizeLinear")
_REARRANGING = (
    "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose",
    "Unsqueeze",
)  # fmt: skip
# Their results cannot be much larger than their operands, even where inference does not know the size.
_BOUNDED = ("Cast", "Compress", "NonZero", "Reshape", "Slice", "Split", "Squeeze", "Unique", "Unsqueeze", *_LINEAR)
_MULTIPLYING = ("Conv", "Einsum", "Gemm", "MatMul", "MatMulInteger")
_LOOPING = ("AveragePool", "ConvTranspose", "GridSample", "LpPool", "MaxPool", "Resize")  # In Python, by element.
_PRODUCTS_PER_LOOP = 2**14
_MOST_PIECES = 2**18  # The library makes a tensor for each piece of a SplitToSequence.


@dataclass(frozen=True)
class Folded:
    nodes: list[Node]
    vanished: dict[Node, Reason]
    constants: Constants
    types: dict[str, TensorType]


def fold(source: onnx.ModelProto, declared: dict[str, TensorType], pinned: dict[str, tuple[int, ...]]) -> Folded:
    """`declared` is what the model says of its tensors, and `pinned` what the user says."""
    for library in ("onnx_ir", "onnxscript"):
        logging.getLogger(library).setLevel(
            logging.CRITICAL
        )  # Whatever they leave undone is reported where it matters.
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            for proto in source.graph.node:
                proto.name = Node(proto).name
            model = ir.from_proto(source)
            _prepare(model)
            originals = {node: _node(node) for node in model.graph.all_nodes() if node.op_type != "Constant"}
            folder = _Folder(model, declared, pinned)
            folder(model)
            if any(_type(value).sizes() is None for value in model.graph.inputs):
                ShapeInferencePass(check_type=False, strict_mode=False, data_prop=True)(model)  # It follows symbols.
            _remove_unused(model)
            return folder.result(model, originals)
    except (ExportError, MemoryError):
        raise
    except Exception as error:
        while error.__cause__ is not None and isinstance(error.__cause__, Exception):
            error = error.__cause__
        raise DamagedModelError(first_line(error)) from error


def _prepare(model: Any) -> None:
    """Checks that the graph is whole, and sorts it."""

    def exists(value: Any) -> bool:
        return value is None or value.producer() is not None or value.is_initializer() or value.is_graph_input()

    model.opset_imports[""] = max(model.opset_imports.get(domain, 0) for domain in STANDARD_DOMAINS)
    for node in model.graph.all_nodes():
        if node.domain == MICROSOFT and node.op_type in _LINEAR:
            node.domain = ""
        if node.domain not in model.opset_imports:
            raise _node(node).damaged("belongs to no operator set of the model")
        for value in node.inputs:
            if not exists(value):
                raise _node(node).damaged(f"reads '{value.name}', which nothing writes")
    for value in model.graph.outputs:
        if not exists(value):
            raise DamagedModelError(f"nothing writes its output '{value.name}'")
        if value.producer() is not None:
            value.type = None
    model.graph.sort()


def _remove_unused(model: Any) -> None:
    """The library's pass for this also drops unused outputs, and with them the sign that a batch norm is training."""
    for node in reversed(model.graph):
        if not any(value.uses() or value.is_graph_output() for value in node.outputs):
            model.graph.remove(node, safe=True)


def _node(node: Any) -> Node:
    return Node(ir.serde.serialize_node(node))


def _type(value: Any) -> TensorType:
    if value is None or not isinstance(value.type, ir.TensorType):
        return TensorType()
    dims = None if value.shape is None else tuple(d if isinstance(d, int) else d.value or "" for d in value.shape)
    return TensorType(int(value.dtype), dims)


def _set_type(value: Any, known: TensorType) -> None:
    value.type = ir.TensorType(ir.DataType(known.element))
    value.shape = None if known.dims is None else ir.Shape(None if dim == "" else dim for dim in known.dims)


class _Folder(FoldConstantsPass):  # type: ignore[misc]
    def __init__(self, model: Any, declared: dict[str, TensorType], pinned: dict[str, tuple[int, ...]]) -> None:
        super().__init__(shape_inference=True, input_size_limit=2**62, output_size_limit=2**62, should_fold=self._admit)
        self._opset: int = model.opset_imports[""]
        self._declared = declared
        self._pinned = pinned
        self._constants = Constants()
        self._constant_nodes: set[Any] = set()
        self._depths: dict[str, int] = {}
        self._elements_left = FREE_ELEMENTS
        self._stale = False

    def visit_node(self, node: Any, root: Any) -> None:
        if node.op_type in WINDOWS and not node.domain:
            self._size_window(node)
        elif node.op_type in _LINEAR and not node.domain:
            self._size_linear(node)
        if node.op_type == "Identity" and node.outputs[0].name in self._pinned:  # The library would skip the tensor.
            node.outputs[0].type = node.inputs[0].type
        elif node.op_type != "SplitToSequence" or max(_type(node.inputs[0]).sizes() or [0]) <= _MOST_PIECES:
            super().visit_node(node, root)
        if node.graph is None:
            return
        refusals = self._constants.refusals
        cause = next((refusals[value.name] for value in node.inputs if value and value.name in refusals), None)
        for value in node.outputs:
            if cause and all(
                each is None or each.const_value is not None or each.name in refusals for each in node.inputs
            ):
                refusals[value.name] = cause
            if value.name in self._pinned:
                element = _type(value).element or self._declared.get(value.name, TensorType()).element
                _set_type(value, TensorType(element, _type(value).dims).resized(value.name, self._pinned[value.name]))
            elif value.name in self._declared and value.const_value is None:
                self._fill_gap(node, value, self._declared[value.name])

    def _size_window(self, node: Any) -> None:
        """ONNX's inference departs from its runtimes in corners, such as `ceil_mode` before operator set 22."""
        src, weights, *_ = (*map(_type, node.inputs), TensorType(), TensorType())
        if dims := output_dims(_node(node), src, weights):
            _set_type(node.outputs[0], TensorType(src.element, dims))

    def _size_linear(self, node: Any) -> None:
        """Microsoft's forms have types and attributes that the model's operator set may lack."""
        src, scale, zero_point, *_ = (*map(_type, node.inputs), TensorType(), TensorType())
        usual = scale.element if node.op_type == "DequantizeLinear" else zero_point.element or onnx.TensorProto.UINT8
        _set_type(node.outputs[0], TensorType(_node(node).integer("output_dtype", 0) or usual, src.dims))

    def _fill_gap(self, node: Any, value: Any, declared: TensorType) -> None:
        """A declared shape counts only where inference fails, as after a custom node, and no other proved stale."""
        inferred = _type(value)
        if inferred.sizes(1) is not None:
            self._stale |= declared.sizes(1) not in (None, inferred.sizes(1))
        elif declared.element:
            informed = all(each is None or _type(each).sizes(1) is not None for each in node.inputs)
            trusted = informed and not self._stale and declared.sizes(1) is not None
            _set_type(value, TensorType(inferred.element or declared.element, (declared if trusted else inferred).dims))

    def _admit(self, node: Any) -> bool:
        """Called for a node whose operands are all constant. Returns whether the library should evaluate it."""
        if node.domain:
            return False
        names = [value.name for value in node.outputs]
        if excess := self._excess(node):
            cause = RefusalError(Reason.FOLDING, f"{_node(node)} {excess}")
            self._constants.refusals.update(dict.fromkeys(names, cause))
            return False
        self._constant_nodes.add(node)
        arrays = [None if value is None else value.const_value.numpy() for value in node.inputs]
        self._follow_integers(node, arrays)
        if len(names) == 1 and node.op_type not in _LINEAR:
            return True
        # The library folds no node with several outputs, and no quantization before operator set 19.
        for value, array in zip(node.outputs, self._evaluate(node, arrays), strict=False):
            value.const_value = ir.tensor(array, name=value.name)
            _set_type(value, TensorType(int(value.const_value.dtype), array.shape))
        return False

    def _excess(self, node: Any) -> str:
        operands = [value for value in node.inputs if value is not None]
        for stored in {value for value in operands if value.name not in self._depths}:
            self._depths[stored.name] = 0
            self._elements_left += ELEMENTS_PER_STORED * stored.const_value.size
        depth = 1 + max((self._depths[value.name] for value in operands), default=0)
        if depth > MOST_DEPTH:
            return f"ends a chain of more than {MOST_DEPTH} constant nodes"
        shapes = [_type(value).sizes() for value in node.outputs]
        if None in shapes and node.op_type not in _BOUNDED:
            return "has a result of unknown size"
        sizes = [value.const_value.size for value in operands]
        size = sum(abs(math.prod(shape or ())) for shape in shapes)
        if size > self._elements_left:
            return f"makes {size} elements, and only {self._elements_left} are left"
        products = math.isqrt(size * math.prod(sizes[:2])) if node.op_type in _MULTIPLYING else 0
        if max(products, size * _PRODUCTS_PER_LOOP * (node.op_type in _LOOPING)) > MOST_PRODUCTS:
            return "takes too much arithmetic"
        self._elements_left -= size
        self._depths.update((value.name, depth) for value in node.outputs)
        return ""

    def _follow_integers(self, node: Any, arrays: list[Any]) -> None:
        """Whatever rearranges dequantized weights does the same to their integers and their scales."""
        quantized = self._constants.quantized
        sources = [quantized.get(value.name) if value else None for value in node.inputs]
        data = sources if node.op_type == "Concat" else sources[:1]
        parts = [each for each in data if isinstance(each, Quantized)]
        results: list[Quantized | str]
        if node.op_type == "DequantizeLinear":
            results = [split_quantized(_node(node), *arrays)]
        elif node.op_type in _REARRANGING and len(parts) == len(data):
            integers = self._evaluate(node, [each.integers for each in parts] + arrays[len(parts) :])
            scales = self._evaluate(node, [each.scales for each in parts] + arrays[len(parts) :])
            results = list(map(Quantized, integers, scales))
        elif any(sources):
            causes = [each for each in sources if isinstance(each, str)]
            results = [causes[0] if causes else f"its weights pass through {_node(node)}"] * len(node.outputs)
        else:
            return
        quantized.update(zip((value.name for value in node.outputs), results, strict=False))

    def _evaluate(self, node: Any, arrays: list[Any]) -> list[np.ndarray]:
        proto = ir.serde.serialize_node(node)
        opset = max(self._opset, 21) if node.op_type in _LINEAR else self._opset
        inputs = {name: array for name, array in zip(proto.input, arrays, strict=False) if name}
        try:
            return list(map(np.asarray, ReferenceEvaluator(proto, opsets={"": opset}).run(None, inputs)))
        except MemoryError:
            raise
        except Exception as error:
            raise Node(proto).damaged(f"cannot be evaluated: {first_line(error)}") from None

    def replace_node(self, node: Any, replacement: Any, root: Any) -> None:
        result = replacement.new_outputs[0].const_value if node in self._constant_nodes else None
        if result is not None and not _is_finite(result):
            operands = [value for value in node.inputs if value is not None]
            overflowed = self._constants.overflowed
            if all(value.name in overflowed or _is_finite(value.const_value) for value in operands):
                overflowed.add(node.outputs[0].name)
        super().replace_node(node, replacement, root)

    def result(self, model: Any, originals: dict[Any, Node]) -> Folded:
        graph, constants = model.graph, self._constants
        remaining = [node for node in graph if not all(value.const_value is not None for value in node.outputs)]
        values = {*graph.inputs, *graph.outputs, *(v for node in remaining for v in (*node.inputs, *node.outputs))}
        values.discard(None)
        types = {value.name: _type(value) for value in values}
        for value in values:
            if value.const_value is not None:
                constants.values[value.name] = array = value.const_value.numpy()
                types[value.name] = TensorType(int(value.const_value.dtype), array.shape)
        for value in graph.inputs:
            constants.refusals[value.name] = RefusalError(Reason.NOT_CONSTANT, f"give --value '{value.name}=FILE'")

        nodes = list(map(_node, remaining))
        for each, node in zip(remaining, nodes, strict=True):
            if each in originals:  # The library numbers the nodes that have no name, or share one.
                node.name, node.weights_name = originals[each].name, originals[each].weights_name
        kept = set(graph.all_nodes())
        vanished = {
            node: Reason.CONSTANT if each in self._constant_nodes else Reason.UNUSED
            for each, node in originals.items()
            if each not in kept
        }
        return Folded(nodes, vanished, constants, types)


def _is_finite(tensor: Any) -> bool:
    return not tensor.dtype.is_floating_point() or bool(np.all(np.isfinite(tensor.numpy())))
