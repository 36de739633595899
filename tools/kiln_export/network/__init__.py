"""Exports a whole model as one class, whose body is a list of calls to kiln's operators.

    reader, lower_*   nodes become steps (graph, steps, arithmetic)
    recognize, fuse   steps become fewer steps
    stream, tiles     for those forms, steps gain windows or borders (locality)
    places, arena     tensors get layouts and addresses
    code, writer      steps become C++
    check             and a program that compares them with ONNX Runtime

docs/networks.md describes the result.
"""

from ..convert import Converter
from ..errors import ExportError
from ..header import Style
from . import arena, check, fuse, lower_arithmetic, lower_integer, lower_layers, lower_movement, places  # noqa: F401
from .code import Code
from .reader import Reader
from .stream import streamed
from .tiles import tiled
from .writer import Writer, argument_names

KINDS = {
    "network": "write the whole model as one class; see docs/networks.md",
    "stream": "likewise, to run chunk by chunk",
    "tiles": "likewise, to run on a picture of any size",
}


def build(reader: Reader, style: Style, kind: str) -> Writer:
    if kind == "tiles" and style.layout.startswith("blocked"):
        raise ExportError("--tiles needs the layout channels_first or channels_last")
    network = reader.network()
    fuse.optimize(network)
    stream = streamed(network) if kind == "stream" else None
    tiles = tiled(network) if kind == "tiles" else None
    network = stream.network if stream else network
    places.place(network, argument_names(network) if kind == "network" else {}, style.layout)
    memory = arena.plan(network)
    return Writer(network, memory, Code(network, memory, style), stream, tiles)


def export(
    converter: Converter, style: Style, kind: str, with_check: bool, shaped: list[str]
) -> tuple[dict[str, bytes], list[str]]:
    """The files, by their paths in the output folder, and lines for the user.

    `shaped` are the tensors whose sizes the user gave. An inner one becomes an input, and what feeds it is left out.
    """
    reader = Reader(converter, shaped)
    writer = build(reader, style, kind)
    network, memory, stream, tiles = writer.network, writer.arena, writer.stream, writer.tiles
    multiply_adds = sum(step.multiply_adds for step in network.steps)
    totals = f"{writer.code.weight_bytes:,} bytes of weights, {multiply_adds:,} multiply-adds"
    files = writer.code.files | {f"{style.name}.hpp": writer.header(f"It has {totals}.").encode("ascii")}
    if with_check:
        files |= check.files(writer, converter.graph)
    models = [*network.inputs, *network.outputs]
    lines = [
        f"{name}: {tensor.element.name.lower()} {'x'.join(map(str, tensor.dims))}, the model's '{model}'"
        for (tensor, name), model in zip(argument_names(network).items(), models, strict=True)
    ]
    lines.append(f"{len(reader.nodes)} nodes in {writer.code.calls} calls: {totals}")
    lines.append(f"Arena: {memory.bytes:,} bytes of tensors, of which {memory.most_alive:,} are alive at once")
    if stream:
        lines.append(f"Latency: {stream.latency} output frames, with a tail of {stream.tail_frames}")
    for i, axis in enumerate(tiles or ()):
        sizes = f"{axis.least}, {axis.least + axis.multiple}, {axis.least + 2 * axis.multiple}..."
        lines.append(f"Spatial axis {i} takes the sizes {sizes}, with a tile every {axis.advance}")
    return files, lines + [f"note: {note}" for note in reader.notes]
