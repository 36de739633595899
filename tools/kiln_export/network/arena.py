"""Lays the inner buffers out in one arena, where those that are never alive together share memory."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from .arithmetic import Map
from .graph import Network, Step, Tensor
from .places import Buffer, same_strides, strides_of

_ALIGNMENT = 64  # A cache line.


@dataclass(frozen=True)
class Arena:
    bytes: int
    most_alive: int  # The least that any arena could be.
    tops: dict[Step, int]  # Where the tensors that are alive at a step end, and its scratch may start.


@dataclass(eq=False)
class _Block:
    """Buffers that follow one another in the same memory, and the steps from the first's birth to the last's end."""

    buffers: list[Buffer]
    size: int
    first: int
    last: int

    @property
    def life(self) -> range:
        return range(self.first, self.last + 1)


def plan(network: Network) -> Arena:
    """Sets each buffer's `start`."""
    blocks = _blocks(network)
    alive = [0] * (len(network.steps) + 2)
    for block in blocks:
        for time in block.life:
            alive[time] += block.size
    # The best layout is hard to find, but one of these orders nearly always gives it, or comes close.
    orders: list[Callable[[_Block], tuple[int, ...]]] = [
        lambda block: (-block.size, block.first),
        lambda block: (-max(alive[time] for time in block.life), -block.size),
        lambda block: (-len(block.life), -block.size),
        lambda block: (-block.size * len(block.life),),
        lambda block: (block.first, -block.size),
    ]
    layouts = (_first_fit(sorted(blocks, key=order)) for order in orders)
    starts = min(layouts, key=lambda each: max((start + block.size for block, start in each.items()), default=0))
    tops = [0] * len(alive)
    for block, start in starts.items():
        for buffer in block.buffers:
            buffer.start = start
        for time in block.life:
            tops[time] = max(tops[time], start + block.size)
    return Arena(max(tops), max(alive), dict(zip(network.steps, tops[1:], strict=False)))


def _buffer(tensor: Tensor) -> Buffer | None:
    return tensor.place.buffer if tensor.place and not tensor.place.buffer.argument else None


def _blocks(network: Network) -> list[_Block]:
    times = [[*network.inputs.values()], *([*step.inputs, step.output] for step in network.steps)]
    blocks: dict[Buffer, _Block] = {}
    for time, tensors in enumerate([*times, [*network.outputs.values()]]):
        for buffer in filter(None, map(_buffer, tensors)):
            size = -(-buffer.bytes // _ALIGNMENT) * _ALIGNMENT
            blocks.setdefault(buffer, _Block([buffer], size, time, time)).last = time
    for time, step in enumerate(network.steps, 1):
        written = _buffer(step.output)
        if not isinstance(step, Map) or written is None or blocks[written].first != time:
            continue
        for read in filter(None, map(_buffer, step.inputs)):
            if blocks[read].last == time and _may_overwrite(step, read, written):
                blocks[read].buffers.append(written)
                blocks[read].last, blocks[written] = blocks[written].last, blocks[read]
                break
    return list(dict.fromkeys(blocks.values()))


def _may_overwrite(step: Map, read: Buffer, written: Buffer) -> bool:
    """Whether the step sees both buffers as one whole tensor, and in the same way."""
    dst = step.output
    return read.bytes == written.bytes == dst.size * dst.element.dtype.itemsize and all(
        (src.dims, src.element) == (dst.dims, dst.element) and same_strides(dst.dims, strides_of(src), strides_of(dst))
        for src in step.inputs
        if _buffer(src) is read
    )


def _first_fit(blocks: list[_Block]) -> dict[_Block, int]:
    starts = {}
    taken: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for block in blocks:
        start = 0
        for begin, end in sorted({each for time in block.life for each in taken[time]}):
            if begin >= start + block.size:
                break
            start = max(start, end)
        starts[block] = start
        for time in block.life:
            taken[time].append((start, start + block.size))
    return starts
