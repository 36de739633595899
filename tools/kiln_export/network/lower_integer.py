"""The steps for a .tflite file's int8 operators, which have TFLite Micro's integer arithmetic.

Each such operator is a chain of nodes of one name, from DequantizeLinear to QuantizeLinear. One step stands for it all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..constants import Quantized
from ..errors import Reason, RefusalError
from ..graph import Node
from ..header import activation_code, real
from ..layer import Affine, Element
from ..quantization import affine_of
from . import lower_arithmetic, lower_layers, lower_movement  # noqa: F401  They must register their lowerings first.
from .arithmetic import affine_code
from .code import Code
from .graph import Step, Tensor, constant
from .reader import LOWERINGS, Reader
from .steps import Function, Reduction, Resize

_PROBABILITIES = Affine(Element.INT8, 1 / 256, -128)


class _Integer(Function):
    def write(self, code: Code) -> str:
        return f"kiln::integer::{self.function()}({', '.join(map(code.view, (*self.inputs, self.output)))})"


@dataclass(eq=False)
class _Pointwise(_Integer):
    name: str  # With its template arguments.

    def function(self) -> str:
        return self.name


@dataclass(eq=False)
class _Reduction(_Integer, Reduction):
    settings: str

    def function(self) -> str:
        if self.name == "mean":
            return f"mean<{self.settings}>"
        return f"softmax<kiln::integer::softmax_config{{{self.settings}, .axis = {self.axes[0]}}}>"


@dataclass(eq=False)
class _Resize(_Integer, Resize):
    def function(self) -> str:
        flags = {"bilinear": self.mode == "linear", "align_corners": self.coordinates == "align_corners"}
        flags["half_pixel_centers"] = self.coordinates == "half_pixel"
        members = ", ".join(f".{name} = {str(value).lower()}" for name, value in flags.items())
        return f"resize<kiln::integer::resize_config{{{members}}}>"


class _Chain:
    """One of the file's operators, from its first node that is no DequantizeLinear."""

    def __init__(self, reader: Reader, node: Node) -> None:
        self.reader, self.nodes = reader, [node]
        while self.nodes[-1].kind != "QuantizeLinear":
            after = reader.graph.sole_reader(self.nodes[-1].output)
            if after is None or after.name != node.name:
                raise RefusalError(Reason.ELEMENT)
            self.nodes.append(after)
        reader.absorb(self.nodes)
        self.dst, self.dst_affine = reader.operand(self.nodes[-1].output), self._affine(self.nodes[-1])

    def operand(self, index: int = 0) -> tuple[Tensor, Affine]:
        name = self.nodes[0].input(index)
        if isinstance(stored := self.reader.constants.quantized.get(name), Quantized):
            # Only the distance from the zero point counts, so any will do that brings the integers back into int8.
            zero_point = int(np.clip(0, -128 - stored.integers.min(), 127 - stored.integers.max()))
            if np.any(stored.scales != stored.scales.flat[0]):
                raise RefusalError(Reason.SETTING, "a constant has several scales")
            values = (stored.integers + zero_point).astype(np.int8)
            return constant(values, Element.INT8), Affine(Element.INT8, float(stored.scales.flat[0]), zero_point)
        before = self.reader.graph.producers.get(name)
        if before is None or before.kind != "DequantizeLinear":
            raise RefusalError(Reason.ELEMENT)
        return self.reader.operand(before.input(0)), self._affine(before)

    def require_probabilities(self) -> None:
        if self.dst_affine != _PROBABILITIES:
            raise RefusalError(Reason.SETTING, "its output's scale and zero point are not 1/256 and -128")

    def _affine(self, node: Node) -> Affine:
        affine = affine_of(node, self.reader.constants, self.reader.shapes)
        if affine is None:
            raise RefusalError(Reason.ELEMENT)
        return affine


def _lowers_int8(*kinds: str) -> Callable[[Callable[[_Chain], Step]], None]:
    """The lowerings so far keep all other nodes of these kinds."""

    def register(make: Callable[[_Chain], Step]) -> None:
        usual = {kind: LOWERINGS[kind] for kind in kinds}

        def lowering(reader: Reader, node: Node) -> None:
            sources = filter(None, map(reader.graph.producers.get, node.inputs))
            dequantizes = any(each.kind == "DequantizeLinear" and each.name == node.name for each in sources)
            if reader.graph.integer_only and dequantizes:
                reader.add(make(_Chain(reader, node)))
            else:
                usual[node.kind](reader, node)

        LOWERINGS.update(dict.fromkeys(kinds, lowering))

    return register


def _map(affine: Affine) -> str:
    return f"kiln::affine{affine_code(affine)}"


@_lowers_int8("Add")
def _add(chain: _Chain) -> Step:
    (a, a_affine), (b, b_affine) = chain.operand(0), chain.operand(1)
    members = [f".a = {affine_code(a_affine)}", f".b = {affine_code(b_affine)}"]
    members.append(f".dst = {affine_code(chain.dst_affine)}")
    if len(chain.nodes) > 2 and (activation := chain.reader.converter.activation(chain.nodes[1])):
        members.append(f".activation = {activation_code(activation)}")
    return _Pointwise([a, b], chain.dst, chain.nodes, f"add<kiln::integer::add_config{{{', '.join(members)}}}>")


@_lowers_int8("Sigmoid")
def _logistic(chain: _Chain) -> Step:
    chain.require_probabilities()
    src, affine = chain.operand()
    return _Pointwise([src], chain.dst, chain.nodes, f"logistic<{_map(affine)}>")


@_lowers_int8("Softmax", "Mul")
def _softmax(chain: _Chain) -> Step:
    """The only int8 product is that by a softmax's beta."""
    chain.require_probabilities()
    (src, affine), first, softmax = chain.operand(), chain.nodes[0], chain.nodes[-2]
    beta = np.float32(1 if first is softmax else chain.reader.constants[first.input(1)])
    if not 2**-26 < affine.scale * float(beta) < np.inf:
        raise RefusalError(Reason.SETTING, "its beta times its input's scale is not above 2^-26")
    axis = chain.reader.axis(softmax, softmax.integer("axis", -1))
    settings = f".scale = {real(np.float32(affine.scale))}, .beta = {real(beta)}"
    return _Reduction([src], chain.dst, chain.nodes, (axis,), "softmax", settings)


@_lowers_int8("ReduceMean")
def _mean(chain: _Chain) -> Step:
    (src, affine), node = chain.operand(), chain.nodes[0]
    axes = tuple(chain.reader.axis(node, axis) for axis in chain.reader.integers(node, 1, "axes"))
    return _Reduction([src], chain.dst, chain.nodes, axes, "mean", f"{_map(affine)}, {_map(chain.dst_affine)}")


@_lowers_int8("Resize")
def _resize(chain: _Chain) -> Step:
    names = "mode", "coordinate_transformation_mode", "nearest_mode"
    mode, coordinates, rounding = (chain.nodes[0].text(name, "") for name in names)
    return _Resize([chain.operand()[0]], chain.dst, chain.nodes, mode, coordinates, rounding, ())
