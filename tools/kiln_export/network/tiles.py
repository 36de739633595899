"""Prepares a network to run on tiles of a picture of any size. kiln/network/tiles.hpp shows how they overlap."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from ..errors import ExportError
from ..geometry import Axis
from .graph import Dims, Network, Step, Tensor
from .locality import (
    NotLocalError,
    border_members,
    enlargement,
    followed,
    only_arguments,
    padding_value,
    refuse,
    window_of,
)
from .steps import Convolution, Copy, Pad, Pool, Reshape, Resize, Shuffle, Slice, View

if TYPE_CHECKING:
    from .code import Code


@dataclass(frozen=True)
class SizeRule:
    """kiln::size_rule: a tensor's size along an axis, from the picture's."""

    add: int = 0
    divide: int = 1
    multiply: int = 1
    extra: int = 0

    def __call__(self, size: int) -> int:
        return (size + self.add) // self.divide * self.multiply + self.extra

    def __str__(self) -> str:
        changed = {name: value for name, value in asdict(self).items() if value != getattr(SizeRule(), name)}
        return "{" + ", ".join(f".{name} = {value}" for name, value in changed.items()) + "}"

    def scaled(self, factor: int, extra: int = 0) -> SizeRule:
        return replace(self, multiply=self.multiply * factor, extra=self.extra * factor + extra)

    def divided(self, divisor: int) -> SizeRule:
        """Rounded down."""
        common = math.gcd(self.multiply, divisor)
        multiply, extra, divisor = self.multiply // common, self.extra // common, divisor // common
        if divisor == 1:
            return replace(self, multiply=multiply, extra=extra)
        if multiply > 1:
            raise NotLocalError("has a stride that shares no step with an earlier enlargement")
        return SizeRule(self.add + extra * self.divide, self.divide * divisor)


@dataclass(frozen=True)
class _Reach:
    """A tensor along one of the picture's axes. From `first` to `end`, a tile's values are exact between two cuts."""

    size: SizeRule
    first: int
    end: int


@dataclass(eq=False)
class Border(View):
    """Writes a layer's padding where the picture ends. No step needs what was there."""

    axis: int
    picture_axis: int
    size: SizeRule
    depth: int
    mode: str
    value: float

    def located(self, strides: Dims) -> tuple[int, Dims]:
        return 0, strides

    def write(self, code: Code) -> str:
        members = [f".axis = {self.axis}", f".size = {self.size}", f".depth = {self.depth}"]
        config = f"kiln::border_config{{{', '.join(members + border_members(self.mode, self.value))}}}"
        return f"kiln::extend<{config}>({code.view(self.output)}, size[{self.picture_axis}])"


@dataclass(frozen=True)
class TileAxis:
    """kiln::tile_axis."""

    advance: int
    skip: int
    output: SizeRule
    least: int
    multiple: int

    def __str__(self) -> str:
        return f"kiln::tile_axis{{{', '.join(f'.{name} = {value}' for name, value in vars(self).items())}}}"


def tiled(network: Network) -> list[TileAxis]:
    """Adds the borders to the network, and says how tiles cover each axis."""
    src, dst = only_arguments(network, "--tiles")
    followers = [_Follower(src, axis) for axis in range(2, len(src.dims))]
    causes = []
    for follower in followers:
        for step in network.steps:
            try:
                if all(tensor in follower.reaches or tensor.values is not None for tensor in step.inputs):
                    follower.add(step)
            except NotLocalError as cause:
                causes.append((step, cause))
    if causes:
        raise refuse("--tiles", causes)
    if [follower.axes[dst] for follower in followers] != list(range(2, len(dst.dims))):
        raise ExportError("--tiles: the output must have the input's spatial axes, in the same order")
    steps: list[Step] = []
    for step in network.steps:
        borders = [each.borders[step] for each in followers if step in each.borders]
        if isinstance(step, Pad):  # Its own padding lies at the tile's end. The picture's goes into its output.
            steps.append(replace(step, output=step.output.like()) if borders else step)
            for border in borders:
                last = border is borders[-1]
                steps.append(
                    replace(border, inputs=[steps[-1].output], output=step.output if last else step.output.like())
                )
            continue
        for border in borders:
            steps.append(replace(border, inputs=step.inputs[:1], output=step.inputs[0].like()))
            step.inputs[0] = steps[-1].output
        steps.append(step)
    network.steps = _with_own_memory(steps)
    network.link()
    return [follower.plan(dst) for follower in followers]


def _with_own_memory(steps: list[Step]) -> list[Step]:
    """Past the end of a crop lie values that other steps may need, so a border on one writes to a copy."""
    result: list[Step] = []
    cropped: set[Tensor] = set()
    for step in steps:
        if isinstance(step, Border) and step.inputs[0] in cropped:
            result.append(Copy(step.inputs, step.inputs[0].like(), step.nodes))
            step.inputs = [result[-1].output]
        if isinstance(step, Slice) or (isinstance(step, View) and step.inputs[0] in cropped):
            cropped.add(step.output)
        result.append(step)
    return result


class _Follower:
    def __init__(self, src: Tensor, axis: int) -> None:
        self.axes = {src: axis}
        self.reaches = {src: _Reach(SizeRule(), 0, src.dims[axis])}
        self.borders: dict[Step, Border] = {}
        self._picture_axis, self._tile = axis - 2, src.dims[axis]
        self._agree: list[Callable[[int], bool]] = []  # What a picture's size must satisfy, in every period.
        self._least: list[tuple[SizeRule, int]] = []

    def add(self, step: Step) -> None:
        axis = followed(step, self.axes)
        x, *others = (self.reaches[tensor] for tensor in step.inputs if tensor.values is None)
        if isinstance(step, Convolution | Pool) and (window := window_of(step, axis)):
            self._border(
                step, axis, x.size, window.extent + window.after + window.output_padding, value=padding_value(step)
            )
            x = self._layer(step, window, x)
        elif isinstance(step, Pad):
            x = self._pad(step, axis, x)
        elif isinstance(step, Slice):
            start, cut = step.starts[axis], step.inputs[0].dims[axis] - step.output.dims[axis]
            x = _Reach(x.size.scaled(1, -cut), x.first - start, x.end - start)
        elif isinstance(step, Resize):
            factor, reach = enlargement(step, axis)
            self._border(step, axis, x.size, reach, "edge")
            x = _Reach(x.size.scaled(factor), (x.first + reach) * factor, (x.end - reach) * factor)
        elif isinstance(step, Reshape) or (isinstance(step, Shuffle) and step.enlarges):
            factor = step.output.dims[axis] // step.inputs[0].dims[self.axes[step.inputs[0]]]
            x = _Reach(x.size.scaled(factor), x.first * factor, x.end * factor)
        elif isinstance(step, Shuffle) and axis > 1:
            self._keep_remainder(x.size, step.factor)
            x = _Reach(x.size.divided(step.factor), -(-x.first // step.factor), x.end // step.factor)
        for other in others:
            if other.size.multiply * x.size.divide != x.size.multiply * other.size.divide:
                raise NotLocalError("combines tensors of different scales")
            self._agree.append(lambda n, a=x.size, b=other.size: a(n) == b(n))  # type: ignore[misc]
            x = _Reach(x.size, max(x.first, other.first), min(x.end, other.end))
        self.axes[step.output] = axis
        self.reaches[step.output] = _Reach(x.size, max(x.first, 0), min(x.end, step.output.dims[axis]))
        self._least.append((x.size, 1))

    def _keep_remainder(self, size: SizeRule, divisor: int) -> None:
        self._agree.append(lambda n: (size(n) - size(self._tile)) % divisor == 0)

    def _border(
        self, step: Step, axis: int, size: SizeRule, depth: int, mode: str = "constant", value: float = 0
    ) -> None:
        if depth and axis < 2:
            raise NotLocalError("moves the axis")
        if depth:
            self.borders[step] = Border([], step.output, [], axis, self._picture_axis, size, depth, mode, value)

    def _layer(self, step: Convolution | Pool, w: Axis, x: _Reach) -> _Reach:
        if step.layer.operator == "deconv":
            size = x.size.scaled(w.stride, w.extent - w.stride - w.before - w.after + w.output_padding)
            return _Reach(size, (x.first - 1) * w.stride + w.extent - w.before, x.end * w.stride - w.before)
        if any(node.text("auto_pad", "").startswith("SAME") for node in step.nodes):
            self._keep_remainder(x.size, w.stride)  # Its padding would change.
        spare = w.before + w.after - w.extent
        spare = min(spare + w.stride - 1, w.before - 1) if step.layer.round_up else spare
        size = x.size.scaled(1, spare + w.stride).divided(w.stride)
        return _Reach(size, -(-(x.first + w.before) // w.stride), (x.end + w.before - w.extent) // w.stride + 1)

    def _pad(self, step: Pad, axis: int, x: _Reach) -> _Reach:
        before, after = step.before[axis], step.after[axis]
        self._border(step, axis, x.size.scaled(1, before), after, step.mode, step.value)
        if step.mode == "reflect":
            self._least.append((x.size, max(before, after) + 1))
        sources = {"edge": 1, "reflect": 2}.get(step.mode, 0) * after  # How far back the last values come from.
        return _Reach(x.size.scaled(1, before + after), x.first + before + sources, x.end + before)

    def plan(self, dst: Tensor) -> TileAxis:
        last = self.reaches[dst]
        period = math.lcm(*(reach.size.divide for reach in self.reaches.values()))
        advance = min((last.end - last.first) * last.size.divide // last.size.multiply, self._tile) // period * period
        if advance < 1:
            raise ExportError(
                f"--tiles: a tile of {self._tile} along spatial axis {self._picture_axis} has no result that its edges "
                f"do not spoil: give --size or --shape for at least {self._tile + period - advance}"
            )
        good = [all(agree(self._tile + i) for agree in self._agree) for i in range(period)]
        multiple = next(m for m in range(1, period + 1) if period % m == 0 and all(good[::m]))
        sizes = range(self._tile, 0, -multiple)
        least = min(n for n in sizes if n == self._tile or all(size(n) >= need for size, need in set(self._least)))
        return TileAxis(advance, last.first, last.size, least, multiple)
