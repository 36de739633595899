"""Times one runtime on one network, in a process of its own, and prints the figures as JSON.

peers.py RUNTIME FOLDER THREADS SECONDS
"""

import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# Runs the network, and gives the output and the seconds that it took.
Run = Callable[[], tuple[Any, float]]


def timed(run: Callable[[], Any]) -> Run:
    def both() -> tuple[Any, float]:
        start = time.perf_counter()
        return run(), time.perf_counter() - start

    return both


def onnxruntime(ort: Any, folder: Path, x: Any, threads: int) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(folder / "net.onnx", options, ["CPUExecutionProvider"])
    y = np.load(folder / "y.npy") * 0
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return timed(lambda: session.run_with_iobinding(binding) or y)


def openvino(ov: Any, folder: Path, x: Any, threads: int) -> Run:
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    settings["ENABLE_HYPER_THREADING"] = True  # So that it uses as many threads as the others.
    request = ov.Core().compile_model(str(folder / "older.onnx"), "CPU", settings).create_infer_request()
    # Its own clock leaves out its Python wrapper, which takes as long as a small network.
    return lambda: (request.infer(x, share_inputs=True, share_outputs=True)[0], request.latency / 1e3)


def ncnn(nc: Any, folder: Path, x: Any, threads: int) -> Run:
    net, pools = nc.Net(), (nc.UnlockedPoolAllocator(), nc.PoolAllocator())
    options = net.opt
    options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = options.use_bf16_storage = False
    options.use_vulkan_compute, options.num_threads = False, threads
    options.blob_allocator, options.workspace_allocator = pools
    net.load_param(str(folder / "net.ncnn.param"))
    net.load_model(str(folder / "net.ncnn.bin"))
    source = nc.Mat(x[0]).clone()

    def run(_: object = pools) -> Any:  # The net does not keep its pools alive.
        extractor = net.create_extractor()
        extractor.input("in0", source)
        return extractor.extract("out0")[1]

    return timed(run)


RUNTIMES = {each.__name__: each for each in (onnxruntime, openvino, ncnn)}


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(name: str, folder: Path, threads: int, seconds: float) -> None:
    x = np.load(folder / "x.npy")
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO would report its use.
    module = importlib.import_module(name)
    before, start = peak_bytes(), time.perf_counter()
    run = RUNTIMES[name](module, folder, x, threads)
    y, best = run()
    started = time.perf_counter()
    np.save(folder / "result.npy", y if isinstance(y, np.ndarray) else y.numpy())
    del y
    while time.perf_counter() - started < seconds:
        best = min(best, run()[1])
    loaded = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    binary = sum(Path(each).stat().st_size for each in loaded if name in each and ".so" in each)
    print(json.dumps({"seconds": best, "start": started - start, "memory": peak_bytes() - before, "binary": binary}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
