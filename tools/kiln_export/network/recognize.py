"""Rules that find one of kiln's operators in the several nodes that an exporter spelled it with."""

import math
from dataclasses import replace

import numpy as np

from ..graph import Node
from ..layer import Activation
from .arithmetic import Call, Expression, Map, call_of, per_channel, values_of
from .graph import Step, Tensor, constant, with_entry
from .steps import Concat, Norm, Pad, Reshape, Slice

_LONGEST_PRODUCT = 3  # In nested multiplications. No activation has more.


class _Match:
    """Looks back from a step, and remembers the nodes that it passes."""

    def __init__(self, step: Step) -> None:
        self.nodes: list[Node] = list(step.nodes)

    def call(self, value: Expression, *functions: str | Activation) -> Call | None:
        """The call that makes a tensor which only one step reads, if it is of one of these functions."""
        call = call_of(value)
        if call is None or call.function not in functions or not isinstance(value, Tensor) or value.uses != 1:
            return None
        self.nodes[:0] = value.producer.nodes if value.producer else []
        return call

    def product(self, value: Expression, depth: int = _LONGEST_PRODUCT) -> tuple[np.ndarray, list[Expression]]:
        """A value as a constant times a list of factors."""
        if (values := values_of(value)) is not None:
            return values, []
        call = value if isinstance(value, Call) else self.call(value, "*", "/") if depth else None
        if call is None or call.function not in ("*", "/"):
            return np.array(1.0), [value]
        (a, first), (b, second) = (self.product(each, depth - 1) for each in call.arguments)
        if call.function == "/" and second:
            return np.array(1.0), [value]
        with np.errstate(all="ignore"):
            return (a * b if call.function == "*" else a / b), first + second


def _close(values: np.ndarray, wanted: float) -> bool:
    """As close as a few roundings to float leave it."""
    return bool(np.all(np.abs(values - wanted) <= 4e-7 * abs(wanted)))


def _gated(match: _Match, call: Call) -> tuple[Activation, Expression] | None:
    """x times a function of x: SiLU, hard swish or GELU."""
    scale, factors = match.product(call)
    for x, gate in (factors, factors[::-1]) if len(factors) == 2 else ():
        for name, function in (("silu", Activation("sigmoid")), ("hard_swish", _HARD_GATE)):
            if _close(scale, 1) and (inner := match.call(gate, function)) and inner.arguments == (x,):
                return Activation(name), x
        if _close(scale, 0.5) and (inner := match.call(gate, "+")) and 1.0 in inner.arguments:
            erf = match.call(inner.arguments[inner.arguments[0] == 1.0], "erf")
            slope, given = match.product(erf.arguments[0]) if erf else (scale, [])
            if given == [x] and _close(slope, math.sqrt(0.5)):
                return Activation("gelu"), x
    return None


_HARD_GATE = Activation("hard_sigmoid", (float(np.float32(1 / 6)), 0.5))


def _snake(match: _Match, call: Call) -> tuple[Activation, Expression, Expression] | None:
    """x + sin(alpha x)^2 / (alpha + 1e-9)."""
    for x, rest in (call.arguments, call.arguments[::-1]) if call.function == "+" else ():
        scale, factors = match.product(rest)
        sine = match.call(factors[0], "sin") if len(factors) == 2 and factors[0] is factors[1] else None
        alpha, given = match.product(sine.arguments[0]) if sine else (scale, [])
        if given == [x] and isinstance(x, Tensor) and _close(scale * (alpha + 1e-9), 1):
            return Activation("snake"), x, constant(alpha, x.element.compute, len(x.dims))
    return None


def activations(step: Step) -> list[Step] | None:
    call = call_of(step.output)
    for find in (_gated, _snake) if call else ():
        match = _Match(step)
        if call and (found := find(match, call)):
            return [Map.of(Call(found[0], found[1:]), step.output, list(dict.fromkeys(match.nodes)))]
    return None


def circular_pads(step: Step) -> list[Step] | None:
    """The older of PyTorch's exporters writes one as the tensor between its own two ends, for each axis."""
    if isinstance(step, Pad) and isinstance(first := step.inputs[0].producer, Pad) and first.output.uses == 1:
        sides = zip(first.before, first.after, step.before, step.after, strict=True)
        if first.mode == step.mode == "circular" and all(a + b == 0 or c + d == 0 for a, b, c, d in sides):
            before = tuple(a + b for a, b in zip(first.before, step.before, strict=True))
            return [Pad(first.inputs, step.output, first.nodes + step.nodes, before, "circular")]
    if not isinstance(step, Concat) or len(step.inputs) != 3 or step.axis < 2 or len(step.output.dims) > 5:
        return None
    tail, x, head = step.inputs
    zeros = (0,) * len(x.dims)
    for end, start in ((tail, x.dims[step.axis] - tail.dims[step.axis]), (head, 0)):
        cut = end.producer
        if not isinstance(cut, Slice) or cut.inputs != [x] or max(cut.steps) > 1:
            return None
        if cut.starts != with_entry(zeros, step.axis, start):
            return None
    return [Pad([x], step.output, step.nodes, with_entry(zeros, step.axis, tail.dims[step.axis]), "circular")]


def constant_pads(step: Step) -> list[Step] | None:
    """A tensor between constants of one value."""
    variables = [tensor for tensor in step.inputs if tensor.values is None]
    if not isinstance(step, Concat) or len(variables) != 1 or step.axis < 2 or len(step.output.dims) > 5:
        return None
    values = {
        float(v) for each in step.inputs if each.values is not None for v in (each.values.min(), each.values.max())
    }
    before = with_entry((0,) * len(step.output.dims), step.axis, step.starts()[step.inputs.index(variables[0])])
    return [Pad(variables, step.output, step.nodes, before, "constant", values.pop())] if len(values) == 1 else None


def group_norms(step: Step) -> list[Step] | None:
    """PyTorch writes one as an instance norm between two reshapes, and then a scale and a shift."""
    norm = step.inputs[0].producer if step.inputs and step.inputs[0].uses == 1 else None
    if not isinstance(step, Reshape) or not isinstance(norm, Norm) or norm.name != "instance_norm":
        return None
    split, (batch, groups, *_) = norm.inputs[0].producer, norm.output.dims
    dims = step.output.dims
    if not isinstance(split, Reshape) or split.inputs[0].dims != dims or len(dims) > 5:
        return None
    given = [per_channel(each, norm.output) for each in norm.inputs[1:]]
    if dims[0] != batch or dims[1] % groups or any(each is None for each in given):
        return None
    column = (1, -1) + (1,) * (len(dims) - 2)
    spread = [
        constant(np.repeat(each, dims[1] // groups).reshape(column), step.output.element.compute) for each in given
    ]
    inputs, axes = [split.inputs[0], *spread], tuple(range(1, len(dims)))
    return [replace(norm, inputs=inputs, output=step.output, axes=axes, name="group_norm", groups=groups)]
