"""A network as a list of steps, each of which writes one tensor, and the one way in which that list is rewritten."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ..graph import Node
from ..layer import Element

if TYPE_CHECKING:
    from .code import Code
    from .places import Place

Dims = tuple[int, ...]


@dataclass(eq=False)
class Tensor:
    dims: Dims  # At least two: a model's vector is one row.
    element: Element
    name: str = ""  # Of the model's tensor that has the same values, if there is one.
    values: np.ndarray | None = None  # Of a constant.
    producer: Step | None = field(default=None, repr=False)
    uses: int = 0  # The steps that read it, and the network's outputs that it is.
    place: Place | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    def like(self, dims: Iterable[int] | None = None) -> Tensor:
        """A new tensor of the same element."""
        return Tensor(self.dims if dims is None else tuple(dims), self.element)


def constant(values: np.ndarray, element: Element, rank: int = 2) -> Tensor:
    values = values.reshape((1,) * (rank - values.ndim) + values.shape)
    return Tensor(values.shape, element, values=values)


def with_entry(dims: Iterable[int], axis: int, value: int) -> Dims:
    return tuple(value if i == axis else each for i, each in enumerate(dims))


@dataclass(eq=False)
class Step:
    inputs: list[Tensor]
    output: Tensor
    nodes: list[Node]  # Those of the model that it stands for.

    def write(self, code: Code) -> str | None:
        """Declares what it needs, and returns a C++ call that gives a status. A step that costs nothing has none."""
        raise NotImplementedError

    @property
    def multiply_adds(self) -> int:
        return 0


# Looks at a step and at those before it. Returns steps that compute the same output, or None to keep it.
Rule = Callable[[Step], list[Step] | None]


@dataclass
class Network:
    inputs: dict[str, Tensor]  # By their names in the model.
    outputs: dict[str, Tensor]
    steps: list[Step]

    def link(self) -> None:
        """Drops the steps whose results nothing needs, and sets each tensor's `producer` and `uses`."""
        for step in self.steps:
            step.output.producer = step
            for tensor in (step.output, *step.inputs):
                tensor.uses = 0
        for tensor in self.outputs.values():
            tensor.uses = 1
        for step in reversed(self.steps):
            for tensor in step.inputs if step.output.uses else ():
                tensor.uses += 1
        self.steps = [step for step in self.steps if step.output.uses]

    def rewrite(self, *rules: Rule) -> None:
        """Offers each step in turn to the rules, and then each step that they make."""
        self.link()
        kept: dict[Step, None] = {}
        pending = self.steps[::-1]
        while pending:
            step = pending.pop()
            if step.output.uses == 0:
                continue
            made = next(filter(None, (rule(step) for rule in rules)), None)
            if made is None:
                kept[step] = None
                continue
            for each in made:
                each.output.producer = each
                for tensor in each.inputs:
                    tensor.uses += 1
            released = list(step.inputs)
            while released:
                tensor = released.pop()
                tensor.uses -= 1
                if tensor.uses == 0 and tensor.producer is not None:
                    kept.pop(tensor.producer, None)
                    released += tensor.producer.inputs
            pending += reversed(made)
        self.steps = list(kept)
