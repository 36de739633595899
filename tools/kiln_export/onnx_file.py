"""Reads an ONNX file, with its functions inlined and its external data in place."""

import math
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from .errors import DamagedModelError, ExportError, first_line
from .graph import STANDARD_DOMAINS, Node

MOST_NODES = 200_000  # Functions that call each other twice can make a small file stand for billions.


def read(path: Path) -> tuple[onnx.ModelProto, list[Path]]:
    """The model, and the files of its external data."""
    data = path.read_bytes()
    try:
        model = onnx.load_model_from_string(data)
    except Exception as error:  # Each of protobuf's back ends has errors of its own.
        raise ExportError(f"{path} is not an ONNX model, or is cut off or damaged") from error
    if not model.HasField("graph") or not any(entry.domain in STANDARD_DOMAINS for entry in model.opset_import):
        raise ExportError(f"{path} is not an ONNX model, or is cut off: it lacks a graph or an operator set")
    _require_text(model)
    if _inlined_count(model) > MOST_NODES:
        raise ExportError(f"{path} has more than {MOST_NODES} nodes, counting each call of a function in full")
    if model.functions:
        try:
            model = onnx.inliner.inline_local_functions(model)
        except Exception as error:
            raise DamagedModelError(f"its functions cannot be inlined: {first_line(error)}") from error
    files = set()
    for tensor in _tensors(model.graph):
        files |= {path.parent / entry.value for entry in tensor.external_data if entry.key == "location"}
        _embed(tensor, path)
        _array(tensor)
    return model, sorted(files)


def _inlined_count(model: onnx.ModelProto) -> int:
    def calls(nodes: Any) -> list[tuple[str, str, str]]:
        every = (each.proto for node in map(Node, nodes) for each in (node, *node.nested()))
        return [(node.domain, node.op_type, node.overload) for node in every]

    bodies = {(each.domain, each.name, each.overload): calls(each.node) for each in model.functions}
    counts: dict[tuple[str, str, str], int] = {}
    try:
        for key in TopologicalSorter(bodies).static_order():
            counts[key] = 1 + sum(counts[call] for call in bodies.get(key, ()))
    except CycleError as error:
        raise DamagedModelError("one of its functions calls itself") from error
    return sum(counts.get(call, 1) for call in calls(model.graph.node))


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from _tensors(inner)


def _embed(tensor: onnx.TensorProto, owner: Path) -> None:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        tensor.raw_data = _external_bytes(tensor, owner)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def _array(tensor: onnx.TensorProto) -> np.ndarray:
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a size is negative")
        return onnx.numpy_helper.to_array(tensor)
    except Exception as error:
        raise DamagedModelError(f"tensor '{tensor.name}' cannot be read: {first_line(error)}") from error


def read_value(path: Path) -> np.ndarray:
    """A .npy file, or a tensor in the format of ONNX's test data."""
    try:
        if path.suffix == ".pb":
            tensor = onnx.load_tensor_from_string(path.read_bytes())
            _embed(tensor, path)
            return _array(tensor)
        with path.open("rb") as file:
            value = np.lib.format.read_array(file, allow_pickle=False)
        return value.astype(value.dtype.newbyteorder("="))
    except OSError:
        raise
    except Exception as error:
        raise ExportError(f"{path} is not a whole .npy or .pb file of numbers") from error


def dtype_of(element: int, name: str) -> np.dtype:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(element)
    except KeyError as error:
        raise DamagedModelError(f"tensor '{name}' has no known element type") from error


def _external_bytes(tensor: onnx.TensorProto, owner: Path) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    path = _external_path(entries.get("location", ""), owner)
    size = path.stat().st_size
    try:
        offset = int(entries.get("offset", 0))
        whole = math.prod(tensor.dims) * dtype_of(tensor.data_type, tensor.name).itemsize
        length = int(entries.get("length", whole))
    except ValueError as error:
        raise DamagedModelError(f"tensor '{tensor.name}' has an offset or length that is no number") from error
    if offset < 0 or length < 0 or offset + length > size:
        raise DamagedModelError(f"tensor '{tensor.name}' lies outside {path}, which may be cut off")
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def _external_path(location: str, owner: Path) -> Path:
    """A model must not be able to copy other files of this computer into the weights."""
    outside = ExportError(f"the model's external data '{location}' lies outside its folder")
    if "\0" in location or any(
        p.anchor or ".." in p.parts for p in (PurePosixPath(location), PureWindowsPath(location))
    ):
        raise outside
    path = owner.parent / location
    if not path.is_file():
        raise ExportError(f"the model's external data {path} is missing")
    # In a download cache, both the model and its data are links into one other folder.
    path = path.resolve()
    if not path.is_relative_to(owner.parent.resolve()) and path.parent != owner.resolve().parent:
        raise outside
    return path


def _require_text(message: Any) -> None:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    for field in message.DESCRIPTOR.fields:
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE) or field.name in ("doc_string", "metadata_props"):
            continue
        value = getattr(message, field.name)
        if isinstance(value, str | bytes) or hasattr(value, "DESCRIPTOR"):
            value = [value] if message.HasField(field.name) else []
        for item in value:
            if isinstance(item, bytes):
                raise DamagedModelError("a name in it is not UTF-8")
            if not isinstance(item, str):
                _require_text(item)
