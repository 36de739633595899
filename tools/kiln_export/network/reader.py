"""Turns a model's nodes into steps, or names every node that kiln cannot express."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..convert import Converter
from ..errors import ExportError, MissingSizeError, Reason, RefusalError
from ..graph import Node
from ..layer import Element
from .graph import Dims, Network, Step, Tensor, constant
from .steps import Copy, Reshape, Transpose

LARGEST_RANK = 5  # Of a kiln::spec.

Lowering = Callable[["Reader", Node], None]
LOWERINGS: dict[str, Lowering] = {}

S = TypeVar("S", bound=Step)


def lowers(*kinds: str) -> Callable[[Lowering], Lowering]:
    """Makes a function the one that adds the steps for these kinds of node."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(kinds, lowering))
        return lowering

    return register


class Reader:
    def __init__(self, converter: Converter, shaped: list[str]) -> None:
        options = replace(converter.options, fold_batch_norm=False, fuse_activations=False)
        self.converter = replace(converter, options=options)
        self.graph, self.constants, self.shapes = converter.graph, converter.constants, converter.shapes
        self.notes: list[str] = []
        self._cuts = {name: None for name in shaped if name in self.graph.producers and name not in self.graph.outputs}
        self._needed = set(self.graph.outputs)
        self.nodes: list[Node] = []
        for node in reversed(self.graph.nodes):
            if any(name in self._needed and name not in self._cuts for name in node.outputs):
                self.nodes.append(node)
                self._needed.update(name for each in (node, *node.nested()) for name in each.inputs if name)
        self.nodes.reverse()
        self._tensors: dict[str, Tensor] = {}
        self._steps: list[Step] = []
        self._absorbed: set[Node] = set()

    def network(self) -> Network:
        is_open = any(self.shapes[name].sizes() is None for name in self.graph.inputs if name in self._needed)
        for node in self.nodes:  # With its sizes given, all that depends on such a node would be folded.
            if node.kind in ("Shape", "Size") and is_open:
                raise self.shapes.missing(node)
        refusals, missing = [], []
        for node in self.nodes:
            try:
                if node.kind not in LOWERINGS:
                    raise RefusalError(Reason.OPERATOR)
                if node not in self._absorbed:
                    LOWERINGS[node.kind](self, node)
            except RefusalError as refusal:
                refusals.append(f"{node}: {refusal}")
            except MissingSizeError as error:  # After a refused node, the size may be one that no option gives.
                missing += [] if refusals else [error]
        if refusals:
            raise ExportError(f"kiln cannot run {len(refusals)} of the model's nodes: {'; '.join(refusals)}")
        if missing:
            raise missing[0]
        inputs = {name: self._argument(name) for name in (*self.graph.inputs, *self._cuts) if name in self._needed}
        outputs = {name: self._argument(name) for name in self.graph.outputs}
        for name, tensor in outputs.items():
            if name in inputs or tensor.values is not None:
                outputs[name] = self.add(Copy([tensor], Tensor(tensor.dims, tensor.element, name), [])).output
        given = set(inputs.values())
        network = Network(inputs, outputs, [step for step in self._steps if step.output not in given])
        network.link()
        for step in network.steps:
            if any(each.producer is None and each.values is None and each not in given for each in step.inputs):
                raise ExportError(f"--shape: the network cannot start inside the 8-bit layer {step.nodes[-1]}")
        if not any(tensor.uses for tensor in given):
            raise ExportError("the model has no output that depends on an input")
        return network

    def _argument(self, name: str) -> Tensor:
        try:
            return self.operand(name)
        except RefusalError as refusal:
            raise ExportError(f"kiln cannot take or give the tensor '{name}': {refusal}") from None

    def tensor(self, name: str) -> Tensor:
        """One of the model's, of any rank."""
        if name not in self._tensors:
            self._tensors[name] = self._constant(name) if name in self.constants else self._variable(name)
        return self._tensors[name]

    def operand(self, name: str) -> Tensor:
        """One that an operator can take."""
        if len(self.tensor(name).dims) > LARGEST_RANK:
            raise RefusalError(Reason.TOO_MANY_AXES)
        return self.tensor(name)

    def real(self, name: str) -> Tensor:
        if self.operand(name).element.is_integer:
            raise RefusalError(Reason.ELEMENT)
        return self.tensor(name)

    def _constant(self, name: str) -> Tensor:
        values = self.constants[name]
        element = next((element for element in Element if element.dtype == values.dtype), None)
        if element is None:
            raise RefusalError(Reason.ELEMENT)
        if values.size == 0:
            raise RefusalError(Reason.EMPTY)
        return constant(values, element)

    def _variable(self, name: str) -> Tensor:
        known = self.shapes[name]
        if known.element and known.element not in (element.value for element in Element):
            raise RefusalError(Reason.ELEMENT)
        dims = known.sizes()
        if dims is None or not known.element:
            raise self.shapes.missing(self.graph.producers.get(name) or self.graph.readers(name)[0])
        if min(dims, default=1) < 1:
            raise RefusalError(Reason.EMPTY)
        tensor = Tensor((1,) * (2 - len(dims)) + dims, Element(known.element), name)
        if tensor.size >= 2**48:
            raise RefusalError(Reason.TOO_LARGE)
        return tensor

    def rank(self, name: str) -> int:
        """As the model counts it."""
        self.tensor(name)
        return int(self.constants[name].ndim) if name in self.constants else len(self.shapes[name].dims or ())

    def axis(self, node: Node, axis: int) -> int:
        """An axis of a node's first input, as an index of that tensor's `dims`."""
        rank = self.rank(node.input(0))
        if not -rank <= axis < rank:
            raise node.damaged(f"names axis {axis} of a tensor with {rank}")
        return axis % rank + max(2 - rank, 0)

    def values(self, node: Node, index: int) -> np.ndarray | None:
        """Those of an input that must be constant, if it is given."""
        return self.constants[node.inputs[index]] if node.optional_input(index) else None

    def integers(self, node: Node, index: int, attribute: str) -> Dims:
        """A list that is an attribute in old operator sets, and an input in new ones."""
        values = self.values(node, index)
        return node.integers(attribute) if values is None else tuple(map(int, values.reshape(-1)))

    def add(self, step: S) -> S:
        self._steps.append(step)
        return step

    def absorb(self, nodes: Iterable[Node]) -> None:
        """Passes over later nodes, which a step already stands for."""
        self._absorbed.update(nodes)

    def reshaped(self, node: Node, tensor: Tensor, dims: Dims) -> Tensor:
        if tensor.dims == dims:
            return tensor
        if tensor.values is not None:
            return constant(tensor.values.reshape(dims), tensor.element)
        return self.add(Reshape([tensor], tensor.like(dims), [node])).output

    def transposed(self, node: Node, tensor: Tensor, order: Dims) -> Tensor:
        if list(order) == sorted(order):
            return tensor
        return self.add(Transpose([tensor], tensor.like(tensor.dims[axis] for axis in order), [node], order)).output

    def spatially(
        self, node: Node, src: Tensor, dst: Tensor, axes: Iterable[int], make: Callable[[Tensor, Tensor, Dims], Step]
    ) -> None:
        """Adds a step that works on spatial axes only, and views that make `axes` spatial if they are not.

        `make` takes the step's input and output, and for each of their axes that of `src`, or -1 for a new one.
        """
        every, touched = range(len(src.dims)), set(axes)
        if len(every) > 2 and not touched & {0, 1}:
            self.add(make(src, dst, tuple(every)))
            return
        others = [axis for axis in every if axis not in touched]
        ahead = others[:1] + others[1:][-1:]  # So that N, H, W, C becomes N, C, H, W.
        order = (*ahead, *(axis for axis in every if axis not in ahead))
        new = max(2 - len(ahead), 3 - len(order))
        if new + len(order) > LARGEST_RANK:
            raise RefusalError(Reason.TOO_MANY_AXES)
        moved, sizes = self.transposed(node, src, order), tuple(dst.dims[axis] for axis in order)
        step = make(
            self.reshaped(node, moved, (1,) * new + moved.dims), dst.like((1,) * new + sizes), (-1,) * new + order
        )
        result = self.reshaped(node, self.add(step).output, sizes)
        self.add(Transpose([result], dst, [node], inverse(order)))


def inverse(order: Dims) -> Dims:
    return tuple(order.index(axis) for axis in range(len(order)))
