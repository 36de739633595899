"""Writes a program that compares each layer with what ONNX Runtime makes of the model's own nodes."""

from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import onnx

from .constants import Constants
from .convert import DENSE, REDUCTIONS
from .errors import ExportError, first_line
from .geometry import POOLS, WINDOWS
from .graph import Node
from .header import Style, npy
from .layer import Element, Layer

_DYNAMIC_BATCH = 2
_OPSET = 22
# None of these changes the result of a node that became a layer, and that operator set lacks them.
_DROPPED = (
    "axes", "broadcast", "consumed_inputs", "is_test", "keepdims", "max", "min", "output_dtype", "precision", "spatial",
)  # fmt: skip


def files(layers: dict[str, Layer], constants: Constants, style: Style) -> dict[str, bytes]:
    result = {}
    entries = []
    for name, layer in layers.items():
        src = _random_input(layer)
        result[f"{style.name}/{name}.src.npy"] = npy(src)
        result[f"{style.name}/{name}.dst.npy"] = npy(_reference(name, layer, constants, src))
        entries.append(f'    {{"{name}", run<::{style.name}::{name}>, {_tolerance(layer)}}},')
    template = Template(Path(__file__).with_name("check.cpp.in").read_text(encoding="ascii"))
    program = template.substitute(name=style.name, batch=_DYNAMIC_BATCH, entries="\n".join(entries))
    return result | {f"{style.name}_check.cpp": program.encode("ascii")}


def _tolerance(layer: Layer) -> float:
    """kiln's promise for the type. The reference is computed in float, so double gets no more than float's."""
    if layer.operator == "max_pool":
        return 0
    if layer.dst.element.is_integer:
        return 1
    if not layer.dst.element.is_short:
        return 2e-5
    rounded_again = layer.is_convolution and any(node.kind == "BatchNormalization" for node in layer.nodes)
    return (1e-3 if layer.dst.element is Element.FLOAT16 else 8e-3) * (2 if rounded_again else 1)


def _random_input(layer: Layer) -> np.ndarray:
    random = np.random.default_rng(0)
    spec = layer.src
    shape = (spec.batch or _DYNAMIC_BATCH, spec.channels, *spec.spatial)
    if spec.element.is_integer:
        limits = np.iinfo(spec.element.dtype)
        return random.integers(limits.min, limits.max, shape, spec.element.dtype, endpoint=True)
    values = random.standard_normal(shape, np.float32)
    if layer.operator == "batch_norm":
        # Like the data that it was trained on, so that no channel dwarfs the rest. But ONNX Runtime scales before it
        # subtracts, and loses digits if the spread is far below the mean.
        column = (-1,) + (1,) * len(spec.spatial)
        mean, variance = (np.nan_to_num(layer.parameters[m].values.reshape(column)) for m in ("mean", "variance"))
        values = mean + values * np.maximum(np.sqrt(np.abs(variance) + layer.epsilon), np.abs(mean) / 16)
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(spec.element.dtype)


def _widened(values: np.ndarray) -> np.ndarray:
    """ONNX Runtime has float kernels for every operator, and few for the other floating-point types."""
    return values if values.dtype.kind in "iu" else values.astype(np.float32)


def _reference(name: str, layer: Layer, constants: Constants, src: np.ndarray) -> np.ndarray:
    try:
        import onnxruntime
    except ImportError as error:
        raise ExportError("--check needs ONNX Runtime: pip install onnxruntime") from error

    is_dense = any(node.kind in DENSE for node in layer.nodes)
    src = _widened(src[..., 0] if is_dense else src)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(_model_of(layer, constants, src), options, ["CPUExecutionProvider"])
        dst = session.run(None, {"0": src})[0]
    except Exception as error:
        raise ExportError(f"--check: ONNX Runtime cannot run {name}: {first_line(error)}") from error
    dst = dst[..., None] if is_dense else dst
    if dst.shape != (len(src), layer.dst.channels, *layer.dst.spatial):
        raise ExportError(f"--check: {name} gives {layer.dst}, but ONNX Runtime gives the shape {list(dst.shape)}")
    return dst


def _model_of(layer: Layer, constants: Constants, src: np.ndarray) -> bytes:
    """The layer's nodes, with their own attributes and parameters. Node i reads the tensor "i"."""
    helper = onnx.helper
    source = helper.make_tensor_value_info("0", helper.np_dtype_to_tensor_dtype(src.dtype), src.shape)
    graph = helper.make_graph([], "layer", [source], [helper.make_empty_tensor_value_info(str(len(layer.nodes)))])
    for i, node in enumerate(layer.nodes):
        values = [_widened(constants[name]) if name else None for name in node.inputs[1:]]
        if node.has("min") or node.has("max"):
            values = [np.array(node.real(*bound), np.float32) for bound in (("min", -np.inf), ("max", np.inf))]
        if node.kind in REDUCTIONS and node.has("axes"):
            values = [np.array(node.integers("axes"), np.int64)]
        if node.kind == "QuantizeLinear" and not node.optional_input(2):
            values = [values[0], np.zeros(np.shape(values[0]), layer.dst.element.dtype)]
        inputs = ["" if value is None else f"{i}.{k}" for k, value in enumerate(values)]
        graph.initializer.extend(
            onnx.numpy_helper.from_array(value, name) for value, name in zip(values, inputs, strict=True) if name
        )
        replaced = _explicit_padding(node, layer)
        dropped = (*_DROPPED, *replaced, *(("output_shape",) if replaced else ()))
        graph.node.append(helper.make_node(node.kind, [str(i), *inputs], [str(i + 1)], **replaced))
        graph.node[-1].attribute.extend(each for each in node.proto.attribute if each.name not in dropped)

    return bytes(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", _OPSET)]).SerializeToString()
    )


def _explicit_padding(node: Node, layer: Layer) -> dict[str, Any]:
    """Attributes that spell out the window, where ONNX Runtime would not read the node's own as the standard does."""
    if node.kind not in WINDOWS:
        return {}
    axes = layer.axes
    unusual = any(a.extent < a.stride or (a.dilation > 1 and node.kind != "ConvTranspose") for a in axes)
    is_same = node.text("auto_pad", "").startswith("SAME")
    with_channels = len(node.integers("output_shape")) > len(axes)
    is_negative = min(node.integers("pads"), default=0) < 0
    if not ((unusual and is_same) or with_channels or is_negative or layer.counts_overhang):
        return {}
    pads = [a.before for a in axes] + [a.after for a in axes]
    own: dict[str, Any] = {"ceil_mode": 0} if node.kind in POOLS else {}
    if node.kind == "ConvTranspose":
        own = {"output_padding": [a.output_padding for a in axes]}
    return {"auto_pad": "NOTSET", "pads": pads, **own}
