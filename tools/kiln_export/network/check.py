"""Writes a program that compares the network, and each of its steps, with ONNX Runtime on the model's own file."""

import numpy as np
from onnx import helper

from ..errors import ExportError, first_line
from ..graph import Graph, Node
from ..header import npy
from ..layer import Element
from ..names import in_comment
from .arithmetic import Map
from .code import main_node
from .graph import Step, Tensor
from .reader import LARGEST_RANK
from .writer import Writer, argument_names, template

# Of the largest error: over the largest result, or in steps for 8 bits.
_LIMITS = {Element.FLOAT16: 1e-2, Element.BFLOAT16: 8e-2, Element.INT8: 1.0, Element.UINT8: 1.0}
_FLOAT_LIMIT = 1e-4


def files(writer: Writer, graph: Graph) -> dict[str, bytes]:
    network, code, folder = writer.network, writer.code, writer.code.style.name
    names = argument_names(network)
    # For a step's output: the model's tensor, and the axis and delay of its frames.
    sources = {step.output: (step.output, 0, 0) for step in network.steps if step.output.name}
    if writer.stream:
        sources = {x.chunk: (whole, x.axis, x.delay) for whole, x in writer.stream.signals.items() if whole.name}
    steps = [step for step in network.steps if code.has_call(step)]
    compared = [step for step in steps if step.output in sources and len(step.output.dims) <= LARGEST_RANK]
    inputs = {name: _random_input(tensor, i) for i, (name, tensor) in enumerate(network.inputs.items())}
    values = inputs | _reference(
        graph, inputs, [*network.outputs, *(sources[step.output][0].name for step in compared)]
    )

    result = {}
    for (tensor, argument), name in zip(names.items(), [*network.inputs, *network.outputs], strict=True):
        given = values[name].reshape(values[name].shape if writer.stream else tensor.dims)
        widened = argument.startswith("dst") and tensor.element.is_integer
        result[f"{folder}/check.{argument}.npy"] = npy(given.astype(np.float32) if widened else given)
    probes = {step: f"kiln_check::probe({i});" for i, step in enumerate(steps)}
    for i, step in enumerate(steps):
        whole, axis, delay = sources.get(step.output, (None, 0, 0))
        if whole and whole.name in values and len(whole.dims) <= LARGEST_RANK:
            given, frames = values[whole.name].reshape(whole.dims), step.output.dims[axis]
            known = range(min(delay, frames), min(delay + whole.dims[axis], frames))
            expected = np.full(step.output.dims, np.nan, np.float64 if whole.element is Element.DOUBLE else np.float32)
            np.moveaxis(expected, axis, 0)[known.start : known.stop] = np.moveaxis(given, axis, 0)[: len(known)]
            result[f"{folder}/check.step{i}.npy"] = npy(expected)
            probes[step] = f"kiln_check::probe({i}, {code.locate(step.output)});"

    short = max((_LIMITS[step.output.element] for step in steps if step.output.element.is_short), default=_FLOAT_LIMIT)
    quantized = any(step.output.element.is_integer for step in steps)
    outputs = [name for name in names.values() if name.startswith("dst")]
    src, *_, dst = names
    whole_dims = values[next(iter(network.outputs))].shape if writer.stream else dst.dims
    program = template("check.cpp.in").substitute(
        name=folder,
        kind=writer.kind,
        steps="\n".join(f"    {{{_label(step)}, {_LIMITS.get(step.output.element, short)}}}," for step in steps),
        count=len(steps),
        probed=writer.definition("probed", lambda step: [probes[step]]),
        run=template(f"check_{writer.kind}.cpp.in")
        .substitute(
            tensors="\n".join(f"  kiln::tensor<typename Model::{name}> {name};" for name in names.values()),
            loads="\n".join(f'    read("{name}", {name});' for name in names.values() if name not in outputs),
            arguments=", ".join(f".{name} = {name}" for name in names.values()),
            errors=", ".join(f'compare("{name}", {name})' for name in outputs),
            whole=", ".join(map(str, whole_dims)),
            axis=writer.stream.axis if writer.stream else 0,
            size=", ".join(map(str, src.dims[2:])),
        )
        .rstrip(),
        # Where a value rounds the other way, it moves all that follow by more than any limit that would mean something.
        limit="std::numeric_limits<double>::max()" if quantized else short,
    )
    return result | {f"{folder}_check.cpp": program.encode("ascii")}


def _label(step: Step) -> str:
    """As a string literal."""
    nodes = list(dict.fromkeys(step.nodes))[:6]
    named = main_node(step) if nodes else None
    text = " + ".join(f"{node.kind} '{in_comment(node.name)[1:-1]}'" if node is named else node.kind for node in nodes)
    return f'"{text or ("arithmetic" if isinstance(step, Map) else type(step).__name__.lower())}"'


def _random_input(tensor: Tensor, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    if tensor.element.is_integer:
        limits = np.iinfo(tensor.element.dtype)
        return random.integers(limits.min, limits.max, tensor.dims, tensor.element.dtype, endpoint=True)
    return random.standard_normal(tensor.dims, np.float32).astype(tensor.element.dtype)


def _reference(graph: Graph, inputs: dict[str, np.ndarray], wanted: list[str]) -> dict[str, np.ndarray]:
    """The outputs, and those of the inner tensors that the model's own file has."""
    try:
        import onnxruntime
    except ImportError as error:
        raise ExportError("--check needs ONNX Runtime: pip install onnxruntime") from error

    model = graph.runnable()
    shapes = {name: values.shape for name, values in inputs.items()}
    shapes |= {each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in model.graph.input}
    needed, nodes = set(graph.outputs), []
    for node in reversed(model.graph.node):  # Only what lies between the inputs and the outputs.
        if needed.intersection(node.output) - inputs.keys():
            nodes.append(node)
            needed.update(name for each in (Node(node), *Node(node).nested()) for name in each.inputs)
    known = {name for node in nodes for name in node.output}
    names = list(dict.fromkeys([*graph.outputs, *filter(known.__contains__, wanted)]))
    given = {name: values.reshape(shapes[name]) for name, values in inputs.items()}
    # An input that only gives its shape is no argument of the network.
    others = [each for each in model.graph.input if each.name in needed and each.name not in given]
    for each in others:
        given[each.name] = np.zeros(shapes[each.name], helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type))
    sources = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)
        for name, values in given.items()
    ]
    results = list(map(helper.make_empty_tensor_value_info, names))
    constants = [each for each in model.graph.initializer if each.name in needed or each.name in names]
    part = helper.make_graph(
        nodes[::-1], "part", sources, results, constants, sparse_initializer=model.graph.sparse_initializer
    )
    model = helper.make_model(
        part, opset_imports=model.opset_import, ir_version=max(model.ir_version, 4), functions=model.functions
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return dict(zip(names, session.run(names, given), strict=True))
    except Exception as error:
        raise ExportError(f"--check: ONNX Runtime cannot run the model: {first_line(error)}") from error
