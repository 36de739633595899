"""The steps for ONNX's elementwise operators: a Map of one call for each."""

import math
from collections.abc import Callable

import numpy as np

from ..errors import Reason, RefusalError
from ..graph import Node
from ..layer import Activation
from ..quantization import affine_of
from .arithmetic import Call, Dequantized, Expression, Map
from .graph import Tensor, constant
from .reader import Reader, lowers
from .steps import Reshape

_OPERATORS = {
    "Add": "+",
    "Sub": "-",
    "Mul": "*",
    "Div": "/",
    "Sum": "+",
    "Mean": "+",
    "Min": "minimum",
    "Max": "maximum",
}
_FUNCTIONS = {"Neg": "-", "Abs": "absolute"} | {
    kind: kind.lower() for kind in ("Sqrt", "Exp", "Log", "Sin", "Cos", "Erf", "Floor", "Ceil")
}
# kiln's name, and the attributes that are its arguments, with their defaults.
_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "Relu": ("relu", {}),
    "LeakyRelu": ("leaky_relu", {"alpha": 0.01}),
    "Elu": ("elu", {"alpha": 1.0}),
    "Sigmoid": ("sigmoid", {}),
    "Tanh": ("tanh", {}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("hard_swish", {}),
    "Softplus": ("softplus", {}),
}


class Formula:
    """Adds a node's calls, each as a step of its own, since the rules that fuse them look at one call at a time."""

    def __init__(self, reader: Reader, node: Node, *attributes: str) -> None:
        node.allow_only(*attributes, "consumed_inputs")
        self.reader, self.node = reader, node
        self.output = reader.real(node.output)

    def operand(self, index: int = 0) -> Expression:
        name = self.node.input(index)
        if name in self.reader.constants:
            return self.constant(self.reader.constants[name])
        tensor = self.reader.real(name)
        return self.reader.reshaped(self.node, tensor, (1,) * (len(self.output.dims) - len(tensor.dims)) + tensor.dims)

    def constant(self, values: np.ndarray) -> Expression:
        values = values.astype(np.float64)
        if values.size == 1:
            return float(values.item())
        return constant(values, self.output.element.compute, len(self.output.dims))

    def call(self, function: str | Activation, *arguments: Expression) -> Tensor:
        dims = np.broadcast_shapes(*(each.dims for each in arguments if isinstance(each, Tensor)))
        return self._add(Call(function, arguments), self.output.like(dims or self.output.dims))

    def result(self, function: str | Activation, *arguments: Expression) -> None:
        self._add(Call(function, arguments), self.output)

    def copy(self, expression: Expression) -> None:
        same = isinstance(expression, Tensor) and (expression.dims, expression.element) == (
            self.output.dims,
            self.output.element,
        )
        if same and isinstance(expression, Tensor) and expression.values is None:
            self.reader.add(Reshape([expression], self.output, [self.node]))
        else:
            self._add(expression, self.output)

    def _add(self, expression: Expression, output: Tensor) -> Tensor:
        step = Map.of(expression, output, [self.node])
        if any(n not in (1, m) for each in step.inputs for n, m in zip(each.dims, output.dims, strict=True)):
            raise self.node.damaged("has inputs whose sizes do not match")
        return self.reader.add(step).output


def _finite(node: Node, name: str, default: float) -> float:
    if not math.isfinite(value := node.real(name, default)):
        raise RefusalError(Reason.SETTING, f"'{name}' is {value}")
    return float(np.float32(value))


@lowers(*_OPERATORS)
def _operator(reader: Reader, node: Node) -> None:
    f = Formula(reader, node)
    *rest, last = map(f.operand, range(max(len(node.inputs), 1)))
    if not rest:
        return f.copy(last)
    function = _OPERATORS[node.kind]
    # Constants go last, so that every call has a tensor among its arguments.
    if len(rest) > 1:
        *rest, last = sorted([*rest, last], key=lambda each: isinstance(each, float))
    first = rest[0]
    for each in rest[1:]:
        first = f.call(function, first, each)
    if node.kind == "Mean":
        return f.result("/", f.call(function, first, last), float(len(node.inputs)))
    return f.result(function, first, last)


@lowers(*_FUNCTIONS)
def _function(reader: Reader, node: Node) -> None:
    f = Formula(reader, node)
    f.result(_FUNCTIONS[node.kind], f.operand())


@lowers(*_ACTIVATIONS)
def _activation(reader: Reader, node: Node) -> None:
    name, attributes = _ACTIVATIONS[node.kind]
    f = Formula(reader, node, *attributes)
    f.result(Activation(name, tuple(_finite(node, *each) for each in attributes.items())), f.operand())


@lowers("Gelu")
def _gelu(reader: Reader, node: Node) -> None:
    f = Formula(reader, node, "approximate")
    f.result(Activation("gelu_tanh" if node.text("approximate", "none") == "tanh" else "gelu"), f.operand())


@lowers("PRelu")
def _prelu(reader: Reader, node: Node) -> None:
    f = Formula(reader, node)
    if reader.graph.opset < 7:
        raise RefusalError(Reason.SETTING, "before operator set 7, its slope broadcasts by other rules")
    slope = f.operand(1)
    if isinstance(slope, float) and math.isfinite(slope) and float(np.float32(slope)) == slope:
        f.result(Activation("leaky_relu", (slope,)), f.operand())
    elif isinstance(slope, float):
        f.result(Activation("prelu"), f.operand(), constant(np.array(slope), f.output.element, len(f.output.dims)))
    else:
        f.result(Activation("prelu"), f.operand(), slope)


@lowers("Clip")
def _clip(reader: Reader, node: Node) -> None:
    f = Formula(reader, node, "min", "max")
    low = f.operand(1) if node.optional_input(1) else node.real("min", -math.inf)
    high = f.operand(2) if node.optional_input(2) else node.real("max", math.inf)
    with np.errstate(over="ignore"):
        bounds = [each for each in (low, high) if isinstance(each, float) and float(np.float32(each)) == each]
    if len(bounds) == 2 and bounds[0] <= bounds[1]:
        f.result(Activation("clamp", tuple(bounds)), f.operand())
    else:
        f.result("minimum", f.call("maximum", f.operand(), low), high)


@lowers("Pow")
def _power(reader: Reader, node: Node) -> None:
    f = Formula(reader, node)
    x, exponent = f.operand(0), f.operand(1)
    if exponent == 2:
        f.result("*", x, x)
    elif exponent == 3:
        f.result("*", f.call("*", x, x), x)
    else:
        f.result("pow", x, exponent)


def _composite(kind: str, formula: Callable[..., None], **attributes: float) -> None:
    @lowers(kind)
    def lowering(reader: Reader, node: Node) -> None:
        f = Formula(reader, node, *attributes)
        formula(f, f.operand(), *(_finite(node, *each) for each in attributes.items()))


_composite("Reciprocal", lambda f, x: f.result("/", 1.0, x))
_composite("Softsign", lambda f, x: f.result("/", x, f.call("+", f.call("absolute", x), 1.0)))
_composite("Mish", lambda f, x: f.result("*", x, f.call(Activation("tanh"), f.call(Activation("softplus"), x))))
_composite("Swish", lambda f, x, a: f.result("*", x, f.call(Activation("sigmoid"), f.call("*", x, a))), alpha=1.0)
_composite("Celu", lambda f, x, a: f.result("*", f.call(Activation("elu", (1.0,)), f.call("/", x, a)), a), alpha=1.0)
_composite(
    "Selu",
    lambda f, x, alpha, gamma: f.result("*", f.call(Activation("elu", (alpha,)), x), gamma),
    alpha=1.6732632423543772,
    gamma=1.0507009873554805,
)


@lowers("Cast", "CastLike", "Expand")
def _convert(reader: Reader, node: Node) -> None:
    f = Formula(reader, node, "to", "saturate", "round_mode")
    f.copy(f.operand())


@lowers("BatchNormalization")
def _batch_norm(reader: Reader, node: Node) -> None:
    layer = reader.converter.layer(node)
    f = Formula(reader, node, *(attribute.name for attribute in node.proto.attribute))
    column = (-1,) + (1,) * (len(f.output.dims) - 2)
    given = {name: each.values.astype(np.float64).reshape(column) for name, each in layer.parameters.items()}
    with np.errstate(all="ignore"):
        factor = given["scale"] / np.sqrt(given["variance"] + (layer.epsilon or 0))
    centred = f.call("-", f.operand(), f.constant(given["mean"]))
    f.result("+", f.call("*", centred, f.constant(factor)), f.constant(given["shift"]))


@lowers("QuantizeLinear", "DequantizeLinear")
def _quantize(reader: Reader, node: Node) -> None:
    src, dst = reader.operand(node.input(0)), reader.operand(node.output)
    affine = affine_of(node, reader.constants, reader.shapes)
    if affine is None:
        raise RefusalError(Reason.SETTING, "it needs 8 bits, float, and one constant scale and zero point")
    if node.kind == "QuantizeLinear":
        reader.add(Map.of(src, dst, [node], affine))
    else:
        reader.add(Map.of(Dequantized(src, affine), dst, [node]))
