"""Times the operators between layers against a copy, PyTorch and ONNX Runtime, on one thread, and checks each result.

docs/between_performance.md gives the method.
"""

import argparse
import ctypes
import itertools
import math
import re
import statistics
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
import torch
from between.operators import CHANNELS, CHANNELS_LAST, OPERATORS, onnx_model, source_shape
from driver.peers import keep_freed_memory

Run = Callable[[int], object]  # Makes so many calls.


@cache
def arena(purpose: str, side: int) -> Any:
    """Aligned noise with room for any layout. Cases share it, since making it takes longer than timing them."""
    size = 2 * CHANNELS * (side + 2) ** 2
    memory = torch.empty(size)
    period = torch.randn(min(size, 1000003), generator=torch.Generator().manual_seed(len(purpose)))
    for part in memory.split(len(period)):
        part.copy_(period[: len(part)])
    return memory


def laid_out(memory: Any, shape: tuple[int, ...], layout: str) -> Any:
    """The tensor that kiln sees at the start of `memory`, indexed N, C, H, W. It is a view unless it is blocked."""
    _, c, h, w = shape
    if layout == "blocked":
        return memory[: c * h * w].view(c // 8, h, w, 8).permute(0, 3, 1, 2).reshape(shape)
    if layout == "halo":
        return memory[: c * (h + 2) * (w + 2)].view(1, c, h + 2, w + 2)[:, :, 1:-1, 1:-1]
    if layout == "first":
        return memory[: c * h * w].view(shape)
    depth = 2 * c if layout == "slice" else c
    return memory[: depth * h * w].view(1, h, w, depth).permute(0, 3, 1, 2)[:, -c:]


def repeated(call: Callable[[], object]) -> Run:
    def run(calls: int) -> None:
        for _ in range(calls):
            call()

    return run


def onnxruntime_run(body: str, x: Any, other: Any, p: Any, y: Any) -> Run:
    """Inputs and output are bound, so a call copies nothing. `y` has the output's shape."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(onnx_model(body, tuple(x.shape), p.numpy()), options)
    binding = session.io_binding()
    for item, tensor in zip(session.get_inputs(), (x, other), strict=False):
        binding.bind_input(item.name, "cpu", 0, np.float32, tuple(x.shape), tensor.data_ptr())
    binding.bind_output("y", "cpu", 0, np.float32, tuple(session.get_outputs()[0].shape), y.data_ptr())
    return repeated(lambda: session.run_with_iobinding(binding))


def best_times(runs: dict[str, Run], calls: int, repetitions: int) -> dict[str, float]:
    """The runs take turns. One far behind the leader stops after its third."""
    best = dict.fromkeys(runs, math.inf)
    for repetition in range(repetitions):
        for name, run in runs.items():
            if repetition < 3 or best[name] < 5 * min(best.values()):
                start = time.perf_counter()
                run(calls)
                best[name] = min(best[name], (time.perf_counter() - start) / calls)
    return best


def measure(kiln: Any, index: int, case: str, peers: bool) -> dict[str, float]:
    name, layout, size = case.split("/")
    side, shape = int(size), source_shape(name, int(size))
    memory = [arena(purpose, side) for purpose in ("x", "other", "output")]
    p = torch.linspace(0.5, 2, CHANNELS)
    x = laid_out(memory[0], shape, layout)
    second = laid_out(memory[1], shape, layout) if name == "add" else p
    x_at, other_at, y_at = (
        ctypes.c_void_p(t.data_ptr()) for t in (memory[0], memory[1] if name == "add" else p, memory[2])
    )
    runs: dict[str, Run] = {"kiln": lambda calls: kiln.run_case(index, x_at, other_at, y_at, calls)}

    # PyTorch's channels-last norms lose digits on large planes, so its channels-first ones are the reference.
    wanted = OPERATORS[name].pytorch(x.contiguous() if "norm" in name else x, second)
    written = {"first": "last", "last": "first"}[layout] if name == "reorder" else layout
    if not runs["kiln"](1):
        raise SystemExit(f"{case}: kiln refused the call")
    # PyTorch finds a large resize's positions in float, which costs it digits.
    allowed = 2e-3 if name == "resize_corners" else 1e-4
    if not laid_out(memory[2], tuple(wanted.shape), written).sub_(wanted).abs_().max() <= allowed:
        raise SystemExit(f"{case}: kiln and PyTorch disagree")

    moved = 2 * (x.numel() + second.numel() + wanted.numel())  # Half of the bytes, as a copy reads and writes.
    runs["copy"] = lambda calls: kiln.run_copy(x_at, y_at, moved, calls)
    # memcpy's speed depends on how its two sides lie within their pages.
    runs["shifted copy"] = lambda calls: kiln.run_copy(x_at, memory[2].data_ptr() + 2048, moved, calls)
    if peers and layout in ("first", "last"):
        runs["pytorch"] = repeated(lambda: OPERATORS[name].pytorch(x, second))
        if layout == "first":
            runs["onnxruntime"] = onnxruntime_run(OPERATORS[name].onnx, x, second, p, memory[2])
        elif name in CHANNELS_LAST:
            runs["onnxruntime"] = onnxruntime_run(CHANNELS_LAST[name], x.permute(0, 2, 3, 1), second, p, memory[2])
    small = x.numel() < 2**20
    return best_times(runs, 20 if small else 1, 15 if small else 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", help="the library that the target bench_between builds")
    parser.add_argument("--cases", default=".", help="a regular expression for operator/layout/side")
    parser.add_argument("--no-peers", action="store_true", help="time only kiln and the copy")
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    kiln = ctypes.CDLL(arguments.module)
    kiln.case_name.restype = ctypes.c_char_p
    kiln.run_case.restype = ctypes.c_bool
    kiln.case_name.argtypes = [ctypes.c_size_t]
    kiln.run_case.argtypes = [ctypes.c_size_t, *[ctypes.c_void_p] * 3, ctypes.c_size_t]
    kiln.run_copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]

    print("| Case | kiln, us | Over a copy | PyTorch over kiln | ONNX Runtime over kiln |\n|---|--:|--:|--:|--:|")
    leads = []
    for index, raw in enumerate(itertools.takewhile(bool, map(kiln.case_name, itertools.count()))):
        if not re.search(arguments.cases, case := raw.decode()):
            continue
        times = measure(kiln, index, case, not arguments.no_peers)
        ratios = {peer: times[peer] / times["kiln"] for peer in ("pytorch", "onnxruntime") if peer in times}
        copy = min(times["copy"], times["shifted copy"])
        cells = " | ".join(f"{ratios[peer]:.2f}" if peer in ratios else "" for peer in ("pytorch", "onnxruntime"))
        print(f"| {case} | {times['kiln'] * 1e6:.1f} | {times['kiln'] / copy:.2f} | {cells} |", flush=True)
        leads += [min(ratios.values())] if ratios else []
    if leads:
        mean = statistics.geometric_mean(leads)
        print(f"\nThe faster peer over kiln: {mean:.2f} in the mean, {min(leads):.2f} at least.")


if __name__ == "__main__":
    main()
