"""Runs the Python peers on one thread, and holds what operators' peers.py files share."""

import ctypes
import importlib
import importlib.metadata
import importlib.util
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from driver.model import Layer, Settings, Timing
from driver.timing import best_times

_MODULES = {
    "pytorch": ["torch"],
    "onnxruntime": ["onnxruntime", "onnx"],
    "ncnn": ["ncnn"],
    "xnnpack": ["executorch", "numpy"],
    "openvino": ["openvino"],
}


def keep_freed_memory() -> None:
    """PyTorch allocates its output in each call. Spare it the page faults, as a warm process would."""
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(m_trim_threshold, 2**31 - 1)
        mallopt(m_mmap_max, 0)


def load(settings: Settings) -> dict[str, str]:
    """Sets up the peers that are both wanted and installed, and returns their versions."""
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Or importing OpenVINO may report to Intel.
    keep_freed_memory()
    versions = {}
    for library, modules in _MODULES.items():
        if settings.wants_library(library) and all(importlib.util.find_spec(module) for module in modules):
            module = importlib.import_module(modules[0])
            versions[library] = (
                str(module.__version__)
                if library != "xnnpack"
                else f"of ExecuTorch {importlib.metadata.version(modules[0])}"
            )
            if library == "pytorch":
                module.set_num_threads(1)
                module.set_grad_enabled(False)
    return versions


def measure(operator: str, layer: Layer, libraries: Sequence[str], settings: Settings) -> list[Timing]:
    """Times what the functions of benchmarks/<operator>/peers.py that are named after the libraries yield."""
    if not libraries or not importlib.util.find_spec(f"{operator}.peers"):
        return []
    module = importlib.import_module(f"{operator}.peers")
    chosen = [
        (library, candidate)
        for library in libraries
        if hasattr(module, library)
        for candidate in getattr(module, library)(layer)
        if settings.wants(candidate.pass_name, library, candidate.layout)
    ]
    times = best_times([candidate.run for _, candidate in chosen], settings)
    return [
        Timing(candidate.pass_name, library, candidate.layout, seconds)
        for (library, candidate), seconds in zip(chosen, times, strict=True)
    ]


def torch_formats(rank: int) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    """Each memory format's name, and a function that puts a tensor of `rank` dimensions in it.

    PyTorch has no channels-last format in 1D, so there the function adds a leading spatial axis of size 1.
    """
    import torch

    yield "channels_first", lambda tensor: tensor
    if rank == 3:
        yield "channels_last", lambda tensor: tensor.unsqueeze(2).contiguous(memory_format=torch.channels_last)
    elif rank > 3:
        memory_format = torch.channels_last if rank == 4 else torch.channels_last_3d
        yield "channels_last", lambda tensor: tensor.contiguous(memory_format=memory_format)


def onnx_runner(
    op_type: str, src: Sequence[int], constants: Sequence[Sequence[int]], **attributes: Any
) -> Callable[[], object]:
    """Runs a model of one node, whose inputs are a tensor of shape `src` and then constants of the given shapes.

    The constants are positive, and may be packed beforehand. Input and output are bound, so a call copies nothing.
    """
    import numpy as np
    import onnx
    import onnxruntime as ort

    random = np.random.default_rng(1)
    initializers = [
        onnx.numpy_helper.from_array(random.random(shape, np.float32) + np.float32(0.5), f"constant{i}")
        for i, shape in enumerate(constants)
    ]
    node = onnx.helper.make_node(op_type, ["src", *(item.name for item in initializers)], ["dst"], **attributes)
    inputs = [onnx.helper.make_tensor_value_info("src", onnx.TensorProto.FLOAT, src)]
    outputs = [onnx.helper.make_tensor_value_info("dst", onnx.TensorProto.FLOAT, None)]
    graph = onnx.helper.make_graph([node], op_type, inputs, outputs, initializers)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)

    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    x = random.random(src, np.float32) - np.float32(0.5)
    (y,) = session.run(None, {"src": x})
    values = [ort.OrtValue.ortvalue_from_numpy(array) for array in (x, y)]
    binding = session.io_binding()
    binding.bind_ortvalue_input("src", values[0])
    binding.bind_ortvalue_output("dst", values[1])
    run = partial(session.run_with_iobinding, binding)
    run.__dict__["buffers"] = (x, y, values)  # The binding does not own them.
    return run
