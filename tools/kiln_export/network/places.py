"""Gives each tensor a buffer and strides, and adds a copy wherever no strides can do without one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..layer import Parameter
from .arithmetic import Call, Expression, Map
from .graph import Dims, Network, Step, Tensor, constant
from .reader import LARGEST_RANK, inverse
from .steps import Concat, Convolution, Copy, Reshape, Transpose, View

# With fewer channels than a vector has lanes, a convolution's vectors run along the rows, and planes suit them.
_FEWEST_INTERLEAVED_CHANNELS = 8


@dataclass(eq=False)
class Buffer:
    bytes: int
    argument: str = ""  # The caller's, if it is not in the arena.
    dims: Dims = ()  # Of an argument.
    start: int = 0  # In the arena.


@dataclass(frozen=True)
class Place:
    buffer: Buffer
    offset: int  # In elements.
    strides: Dims  # There are none for a blocked layout.


def order_of(layout: str, rank: int) -> Dims:
    """The axes from the outermost in memory to the innermost."""
    return (0, *range(2, rank), 1) if layout == "channels_last" else tuple(range(rank))


def dense_strides(dims: Dims, order: Iterable[int]) -> Dims:
    strides, stride = [0] * len(dims), 1
    for axis in reversed(list(order)):
        strides[axis], stride = stride, stride * dims[axis]
    return tuple(strides)


def same_strides(dims: Dims, a: Dims, b: Dims) -> bool:
    return len(a) == len(b) and all(size == 1 or x == y for size, x, y in zip(dims, a, b, strict=True))


def strides_of(tensor: Tensor) -> Dims:
    return tensor.place.strides if tensor.place else dense_strides(tensor.dims, range(len(tensor.dims)))


def place(network: Network, arguments: dict[Tensor, str], layout: str) -> None:
    """`arguments` are the inputs and outputs that the caller holds. Any others are in the arena."""
    for tensor, name in arguments.items():
        blocked = layout.startswith("blocked")
        strides = () if blocked else dense_strides(tensor.dims, order_of(layout, len(tensor.dims)))
        tensor.place = Place(Buffer(0, name, tensor.dims), 0, strides)
    network.steps = _Placer(network).steps
    network.link()


class _Placer:
    def __init__(self, network: Network) -> None:
        self.steps: list[Step] = []
        self._homes: dict[Tensor, tuple[Concat, int]] = {}  # The concatenation that holds a tensor, and where.
        steps = _unblocked(network)
        lent = {step for step in reversed(steps) if _lend_output(step)}
        steps = [each for step in steps for each in self._gathered(step)]
        for tensor in network.inputs.values():
            self._allocate(tensor, _usual_order(tensor))
        for step in steps:
            if step in lent:
                self.steps.append(step)
            elif isinstance(step, View):
                self._view(step)
            else:
                self._compute(step)

    def _gathered(self, step: Step) -> list[Step]:
        """Has each input of a concatenation written in place, by its producer or else by a copy."""
        if not isinstance(step, Concat):
            return [step]
        copies: list[Step] = []
        for i, (part, start) in enumerate(zip(list(step.inputs), step.starts(), strict=True)):
            if part.place or part in self._homes or part.values is not None or isinstance(part.producer, View):
                copies.append(Copy([part], part.like(), step.nodes))
                step.inputs[i] = copies[-1].output
            self._homes[step.inputs[i]] = step, start
        return [*copies, step]

    def _allocate(self, tensor: Tensor, order: Dims) -> Place:
        inner = []
        while tensor.place is None and tensor in self._homes:
            inner.append(tensor)
            concat = self._homes[tensor][0]
            order, tensor = concat.order(order), concat.output
        size = tensor.size * tensor.element.dtype.itemsize
        tensor.place = found = tensor.place or Place(Buffer(size), 0, dense_strides(tensor.dims, order))
        for part in reversed(inner):
            concat, start = self._homes[part]
            part.place = found = replace(found, offset=found.offset + start * found.strides[concat.axis])
        return found

    def _compute(self, step: Step) -> None:
        self._allocate(step.output, self._order(step))
        if isinstance(step, Copy) and len(step.output.dims) > LARGEST_RANK:
            self.steps += _copies(step)
        elif isinstance(step, Convolution) and step.residual and not _alike(step.inputs[1], step.output):
            self._add_apart(step)
        else:
            self.steps.append(step)

    def _order(self, step: Step) -> Dims:
        """A convolution chooses its output's layout. Other steps are fastest when they keep their input's."""
        dims = step.output.dims
        if isinstance(step, Convolution) and not step.residual:
            return _usual_order(step.output)
        like = step.inputs[-1] if isinstance(step, Convolution) else max(step.inputs, key=_weight, default=step.output)
        strides = strides_of(like)
        if (
            not strides or _weight(like) == like.dims[1] or like.dims[1] == 1
        ):  # It shows no order of channels and pixels.
            return _usual_order(step.output)
        return tuple(sorted(range(len(dims)), key=lambda axis: (-strides[axis], -like.dims[axis])))

    def _add_apart(self, step: Convolution) -> None:
        """A fused residual must have the output's strides. This one has not, and so gets a pass of its own."""
        late = step.layer.activation if step.residual == "before_activation" else None
        first = replace(step, inputs=step.inputs[:1], output=step.output.like(), residual="")
        total: Expression = Call("+", (first.output, step.inputs[1]))
        if late:
            first = replace(first, layer=replace(step.layer, activation=None), alpha=None)
            element, column = step.output.element.compute, (1, -1) + (1,) * (len(step.output.dims) - 2)
            alpha = (
                ()
                if step.alpha is None
                else (constant(Parameter.rounded(element, step.alpha).values.reshape(column), element),)
            )
            total = Call(late, (total, *alpha))
        self._compute(first)
        self.steps.append(Map.of(total, step.output, step.nodes[-1:]))

    def _view(self, step: View) -> None:
        src, dst = step.inputs[0], step.output
        located = step.located(strides_of(src)) if src.place else None
        if located is None:
            plain = src.like()
            self._allocate(plain, tuple(range(len(src.dims))))
            self._compute(Copy([src], plain, step.nodes))
            return self._view(replace(step, inputs=[plain]))
        assert src.place
        seen = dst if dst.place is None else dst.like()
        seen.place = Place(src.place.buffer, src.place.offset + located[0], located[1])
        self.steps.append(replace(step, output=seen))
        if seen is not dst:
            self._compute(Copy([seen], dst, step.nodes))
        return None


def _lend_output(step: Step) -> bool:
    """Where an output is a transpose or a reshape, the step before it writes straight to the caller's memory."""
    if not isinstance(step, Transpose | Reshape) or not step.output.place:
        return False
    src, dst = step.inputs[0], step.output
    back = Transpose([dst], src, [], inverse(step.order)) if isinstance(step, Transpose) else Reshape([dst], src, [])
    located = back.located(strides_of(dst))
    if src.place or not src.producer or not located:
        return False
    src.place = replace(step.output.place, strides=located[1])
    return True


def _usual_order(tensor: Tensor) -> Dims:
    narrow = tensor.dims[1] < _FEWEST_INTERLEAVED_CHANNELS and not tensor.element.is_integer
    return order_of("channels_first" if narrow else "channels_last", len(tensor.dims))


def _weight(tensor: Tensor) -> int:
    return 0 if tensor.values is not None else tensor.size


def _alike(a: Tensor, b: Tensor) -> bool:
    return same_strides(a.dims, strides_of(a), strides_of(b))


def _unblocked(network: Network) -> list[Step]:
    """The steps, between copies from and to the arguments whose layout is blocked, and so has no strides."""
    before: list[Step] = []
    after: list[Step] = []
    for tensor in (*network.inputs.values(), *network.outputs.values()):
        if tensor.place and not tensor.place.strides:
            outer = tensor.like()
            outer.place, tensor.place = tensor.place, None
            if tensor.producer is None:
                before.append(Copy([outer], tensor, []))
            else:
                after.append(Copy([tensor], outer, []))
            for given in (network.inputs, network.outputs):
                given.update({name: outer for name, each in given.items() if each is tensor})
    return before + network.steps + after


def _copies(step: Copy) -> list[Step]:
    """A copy with more axes than a spec has. Those that follow on in both tensors merge, and the rest are unrolled."""
    src, dst = step.inputs[0], step.output
    axes: list[Dims] = []  # The size, and the stride on each side.
    for size, a, b in zip(dst.dims, strides_of(src), strides_of(dst), strict=True):
        if size > 1:
            axes.append((axes.pop()[0] * size if axes and axes[-1][1:] == (size * a, size * b) else size, a, b))
    offsets = [(0, 0)]
    while len(axes) > LARGEST_RANK:
        size, a, b = axes.pop(axes.index(min(axes)))
        offsets = [(x + i * a, y + i * b) for x, y in offsets for i in range(size)]
    dims, *strides = zip(*[(1, 0, 0)] * (2 - len(axes)), *axes, strict=True)

    def part(tensor: Tensor, side: int, offset: int) -> Tensor:
        assert tensor.place
        return Tensor(
            dims, tensor.element, place=Place(tensor.place.buffer, tensor.place.offset + offset, strides[side])
        )

    copies = [Copy([part(src, 0, x)], part(dst, 1, y), step.nodes) for x, y in offsets]
    return [*copies, Concat([src, *(copy.output for copy in copies)], dst, [], 0)]
