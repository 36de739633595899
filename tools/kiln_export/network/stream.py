"""Turns a network on a whole signal into the network of one push.

Every tensor becomes a chunk, which lags the input by a number of frames, its delay. A step that reads neighbouring
frames, or that must wait for a slower branch, reads a slice of a window: the chunk, after the frames before it.
include/kiln/network/delay_line.hpp keeps the windows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..errors import ExportError
from ..geometry import Axis
from .arithmetic import Map, substituted
from .graph import Dims, Network, Step, Tensor, with_entry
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
from .steps import Concat, Convolution, Pad, Pool, Reshape, Resize, Shuffle, Slice

if TYPE_CHECKING:
    from .code import Code

Border = tuple[str, float]  # A mode, and the value if that is "constant".


@dataclass(frozen=True)
class Signal:
    """Frame i of the whole tensor comes as frame i + delay of the chunks."""

    chunk: Tensor
    axis: int
    delay: int
    extra: int  # How much longer the whole tensor is than the chunks for the same input.

    @property
    def frames(self) -> int:
        return self.chunk.dims[self.axis]

    @property
    def settled(self) -> int:
        """The least delay at which a frame is known to be part of the tensor, and not cropped from its end."""
        return max(self.delay, -self.extra)


@dataclass(eq=False)
class Window(Concat):
    signal: Signal
    border: Border
    past: int = 0
    lags: dict[Slice, int] = field(default_factory=dict)  # How far before the chunk each slice starts.

    def starts(self) -> list[int]:
        return [self.past]

    def order(self, preferred: Dims) -> Dims:
        return (self.axis, *(axis for axis in preferred if axis != self.axis))

    def write(self, code: Code) -> str:
        given = {"axis": self.axis, "past": self.past, "delay": self.signal.delay, "extra": self.signal.extra}
        members = [f".{name} = {value}" for name, value in given.items() if value != (2 if name == "axis" else 0)]
        config = f"kiln::delay_config{{{', '.join(members + border_members(*self.border))}}}"
        name = f"line_{len(code.members)}"
        code.member(f"kiln::delay_line<{code.spec(self.output)}, {config}> {name};")
        return f"{name}.advance({code.view(self.output)}, clock)"


@dataclass(frozen=True)
class Stream:
    network: Network
    axis: int  # Of the output's frames.
    latency: int
    tail_frames: int
    frame_step: int  # A push's frames must be a multiple of this.
    signals: dict[Tensor, Signal]  # By the tensors of the whole network.


def streamed(whole: Network) -> Stream:
    src, dst = only_arguments(whole, "--stream")
    builder, causes = _Builder(src), []
    for step in whole.steps:
        try:
            if all(tensor in builder.signals or tensor.values is not None for tensor in step.inputs):
                builder.add(step)
        except NotLocalError as cause:
            causes.append((step, cause))
    if causes:
        raise refuse("--stream", causes)
    last = builder.signals[dst]
    if last.axis < 2:
        raise ExportError("--stream: the output's frames must lie along a spatial axis, and not along N or C")
    result = builder.delayed(last, last.settled)
    builder.finish()
    chunk = src.dims[2]
    multiple = math.lcm(*(chunk // math.gcd(chunk, signal.frames) for signal in builder.signals.values()))
    network = Network({src.name: builder.signals[src].chunk}, {dst.name: result}, builder.steps)
    network.link()
    return Stream(network, last.axis, last.settled, last.settled + last.extra, multiple, builder.signals)


class _Builder:
    def __init__(self, src: Tensor) -> None:
        self.signals = {src: Signal(src.like(), 2, 0, 0)}
        self.steps: list[Step] = []
        self._axes = {src: 2}
        self._windows: dict[Tensor, dict[Border, Window]] = {}

    def add(self, step: Step) -> None:
        axis = followed(step, self._axes)
        given = [self.signals[tensor] for tensor in step.inputs if tensor.values is None]
        x = given[0]
        if isinstance(step, Convolution | Pool) and (window := window_of(step, axis)):
            chunk, delay = self._layer(step, window, given)
        elif isinstance(step, Pad) and step.output.dims[axis] > step.inputs[0].dims[axis]:
            chunk, delay = self._pad(step, x)
        elif isinstance(step, Resize):
            chunk, delay = self._resize(step, x)
        elif isinstance(step, Reshape) or (isinstance(step, Shuffle) and step.enlarges):
            factor = step.output.dims[axis] // step.inputs[0].dims[x.axis]
            chunk, delay = self._append(step, [x.chunk], axis, x.frames * factor), x.delay * factor
        elif isinstance(step, Shuffle) and axis > 1:
            raise NotLocalError("moves frames into the channels")
        elif isinstance(step, Slice):
            chunk = self._append(replace(step, starts=with_entry(step.starts, axis, 0)), [x.chunk], axis, x.frames)
            delay = x.delay + step.starts[axis]
        else:
            chunk, delay = self._aligned(step, axis, given)
        self.signals[step.output] = Signal(chunk, axis, delay, step.output.dims[axis] - chunk.dims[axis])
        self._axes[step.output] = axis

    def delayed(self, x: Signal, delay: int) -> Tensor:
        return x.chunk if delay == x.delay else self._read(x, delay - x.delay, x.frames)

    def finish(self) -> None:
        """Sizes the windows, now that all their readers are known."""
        for window in (step for step in self.steps if isinstance(step, Window)):
            window.output.dims = with_entry(window.output.dims, window.axis, window.past + window.signal.frames)
            for part, lag in window.lags.items():
                part.starts = with_entry(part.starts, window.axis, window.past - lag)

    def _append(self, step: Step, inputs: list[Tensor], axis: int, frames: int) -> Tensor:
        output = step.output.like(with_entry(step.output.dims, axis, frames))
        if isinstance(step, Map):
            step = replace(
                step, expression=substituted(step.expression, dict(zip(step.inputs, inputs, strict=True)).__getitem__)
            )
        self.steps.append(replace(step, inputs=inputs, output=output))
        return output

    def _read(self, x: Signal, lag: int, frames: int, border: Border | None = None, margin: int = 0) -> Tensor:
        """Frames from `lag` before the chunk on. Any border will do if none is given. It may read `margin` further."""
        windows = self._windows.setdefault(x.chunk, {})
        border = border or next(iter(windows), ("constant", 0.0))
        if border not in windows:
            windows[border] = Window([x.chunk], x.chunk.like(), [], x.axis, x, border)
            self.steps.append(windows[border])
        window = windows[border]
        part = Slice.along(x.axis, 0, window.output, x.chunk.like(with_entry(x.chunk.dims, x.axis, frames)), window)
        window.past, window.lags[part] = max(window.past, lag + margin), lag
        self.steps.append(part)
        return part.output

    def _aligned(self, step: Step, axis: int, given: list[Signal]) -> tuple[Tensor, int]:
        if len({x.frames for x in given}) > 1:
            raise NotLocalError("combines signals of different rates")
        delay = max(x.delay for x in given)
        inputs = [each if each.values is not None else self.delayed(self.signals[each], delay) for each in step.inputs]
        return self._append(step, inputs, axis, given[0].frames), delay

    def _layer(self, step: Convolution | Pool, w: Axis, given: list[Signal]) -> tuple[Tensor, int]:
        x, *residual = given
        awaited = max((each.delay for each in residual), default=0)
        border = ("constant", padding_value(step))
        if step.layer.operator == "deconv":
            history, frames = (w.extent - 1) // w.stride, x.frames * w.stride
            waited = max(x.settled, -((w.before - awaited) // w.stride))
            src, delay = (
                self._read(x, waited - x.delay + history, x.frames + history, border),
                waited * w.stride + w.before,
            )
            beyond = w.extent - w.stride
            w = replace(w, before=history * w.stride, after=max(beyond, 0), output_padding=max(-beyond, 0))
        else:
            frames, rest = divmod(x.frames, w.stride)
            if rest:
                raise ExportError(
                    f"--stream: {step.nodes[0]} gets {x.frames} frames a chunk, and needs a multiple of {w.stride}"
                )
            delay = max(-((w.before + w.stride - w.extent - x.settled) // w.stride), awaited)
            src = self._read(x, delay * w.stride + w.before - x.delay, x.frames - w.stride + w.extent, border)
            w = replace(w, before=0, after=0)
        if any(each.frames != frames for each in residual):
            raise NotLocalError("combines signals of different rates")
        axes = tuple(replace(w, output=frames) if i == x.axis - 2 else each for i, each in enumerate(step.layer.axes))
        inputs = [src, *(self.delayed(each, delay) for each in residual)]
        return self._append(replace(step, layer=replace(step.layer, axes=axes)), inputs, x.axis, frames), delay

    def _pad(self, step: Pad, x: Signal) -> tuple[Tensor, int]:
        before, after = step.before[x.axis], step.after[x.axis]
        distance = {"constant": 0, "edge": 1, "reflect": 2}[step.mode]  # To a frame's source, over its depth.
        lag = max(x.settled - x.delay + distance * before, before - x.delay)
        chunk = self._read(x, lag, x.frames, (step.mode, step.value), margin=distance * after)
        if chunk.dims != with_entry(step.output.dims, x.axis, x.frames):
            chunk = self._append(replace(step, before=with_entry(step.before, x.axis, 0)), [chunk], x.axis, x.frames)
        return chunk, x.delay + lag - before

    def _resize(self, step: Resize, x: Signal) -> tuple[Tensor, int]:
        factor, reach = enlargement(step, x.axis)
        if not reach:
            return self._append(step, [x.chunk], x.axis, x.frames * factor), x.delay * factor
        src = self._read(x, x.settled - x.delay + 2, x.frames + 2, ("edge", 0.0), margin=1)
        wide = self._append(step, [src], x.axis, (x.frames + 2) * factor)
        self.steps.append(
            Slice.along(x.axis, factor, wide, wide.like(with_entry(wide.dims, x.axis, x.frames * factor)), step)
        )
        return self.steps[-1].output, (x.settled + 1) * factor
