"""Elementwise work: an expression over tensors, which becomes one lambda and one pass over memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..graph import Node
from ..header import real
from ..layer import Activation, Affine, Element
from .graph import Step, Tensor

if TYPE_CHECKING:
    from .code import Code


@dataclass(frozen=True)
class Dequantized:
    tensor: Tensor
    affine: Affine


@dataclass(frozen=True, eq=False)
class Call:
    function: str | Activation  # An operator of C++, the name of a function of kiln's, or an activation.
    arguments: tuple[Expression, ...]


Operand = Tensor | Dequantized
Expression = Call | Tensor | Dequantized | float


def parts(expression: Expression) -> list[Call | Operand]:
    """Its calls and operands, each once, and each after those that it needs."""
    seen: dict[Call | Operand, None] = {}

    def visit(part: Expression) -> None:
        if isinstance(part, float) or part in seen:
            return
        for argument in part.arguments if isinstance(part, Call) else ():
            visit(argument)
        seen[part] = None

    visit(expression)
    return list(seen)


def operands(expression: Expression) -> Iterator[Operand]:
    return (part for part in parts(expression) if not isinstance(part, Call))


def tensor_of(operand: Operand) -> Tensor:
    return operand.tensor if isinstance(operand, Dequantized) else operand


def substituted(expression: Expression, change: Callable[[Tensor], Expression]) -> Expression:
    new: dict[Expression, Expression] = {}
    for part in parts(expression):
        if isinstance(part, Call):
            new[part] = Call(part.function, tuple(a if isinstance(a, float) else new[a] for a in part.arguments))
        elif isinstance(part, Dequantized):
            stored = change(part.tensor)
            assert isinstance(stored, Tensor)
            new[part] = replace(part, tensor=stored)
        else:
            new[part] = change(part)
    return new.get(expression, expression)


def values_of(expression: Expression) -> np.ndarray | None:
    """Those of a number or a constant."""
    if isinstance(expression, float):
        return np.array(expression)
    return expression.values if isinstance(expression, Tensor) else None


def per_channel(expression: Expression, of: Tensor) -> np.ndarray | None:
    """One value for each channel of a tensor, if the expression is a constant that varies in no other way."""
    values = values_of(expression)
    if values is None or (values.size > 1 and (values.size != of.dims[1] or values.shape[1] != values.size)):
        return None
    return np.broadcast_to(values.reshape(-1), of.dims[1]).astype(np.float64)


def activation_code(activation: Activation) -> str:
    given = ", ".join(real(np.float32(value)) for value in activation.arguments)
    return f"kiln::{activation.name}" + (f"({given})" if given else "")


def affine_code(affine: Affine) -> str:
    return f"{{.scale = {real(np.float32(affine.scale))}, .zero_point = {affine.zero_point}}}"


@dataclass(eq=False)
class Map(Step):
    """Every tensor in the expression has the output's rank, and each of its sizes is the output's or 1."""

    expression: Expression
    affine: Affine | None = None  # Of an 8-bit output.

    @staticmethod
    def of(expression: Expression, output: Tensor, nodes: list[Node], affine: Affine | None = None) -> Map:
        return Map(list(dict.fromkeys(map(tensor_of, operands(expression)))), output, nodes, expression, affine)

    def write(self, code: Code) -> str:
        def given(tensor: Tensor, affine: Affine | None) -> str:
            view = code.view(tensor)
            return f"kiln::as_real({view}, kiln::affine{affine_code(affine)})" if affine else view

        names: dict[Expression, str] = {each: f"x{i}" for i, each in enumerate(operands(self.expression))}
        views = [
            given(tensor_of(x), x.affine if isinstance(x, Dequantized) else None) for x in operands(self.expression)
        ]
        dst = given(self.output, self.affine)
        if isinstance(self.expression, float):
            return f"kiln::fill({self._number(self.expression)}, {dst}, executor)"
        parameters = ", ".join(f"auto {name}" for name in names.values())
        calls = [part for part in parts(self.expression) if isinstance(part, Call)]
        needed = [argument for call in calls for argument in call.arguments]
        shared: list[str] = []
        for call in calls:
            names[call] = self._code(call, names)
            if needed.count(call) > 1:
                shared.append(f"const auto v{len(shared)} = {names[call]}; ")
                names[call] = f"v{len(shared) - 1}"
        function = f"[]({parameters}) {{ {''.join(shared)}return {names[self.expression]}; }}"
        return f"kiln::elementwise({function}, {', '.join(views)}, {dst}, executor)"

    def _number(self, value: float) -> str:
        with np.errstate(over="ignore"):
            return real(np.float64(value) if self.output.element is Element.DOUBLE else np.float32(value))

    def _code(self, call: Call, names: dict[Expression, str]) -> str:
        given = [self._number(each) if isinstance(each, float) else names[each] for each in call.arguments]
        if isinstance(call.function, Activation):
            return f"kiln::activate<{activation_code(call.function)}>({', '.join(given)})"
        if call.function.isalpha():
            return f"kiln::{call.function}({', '.join(given)})"
        return f"({call.function}{given[0]})" if len(given) == 1 else f"({given[0]} {call.function} {given[1]})"


def call_of(expression: Expression) -> Call | None:
    """The call that makes a tensor, if a step does only that."""
    step = expression.producer if isinstance(expression, Tensor) else None
    if not isinstance(step, Map) or step.affine or not isinstance(step.expression, Call):
        return None
    plain = all(isinstance(argument, Tensor | float) for argument in step.expression.arguments)
    return step.expression if plain else None
