"""XNNPACK's C interface, as the wheel of ExecuTorch 1.6 exports it. It is channels-last, and has no 3D."""

import ctypes
import math
import weakref
from collections.abc import Iterator
from ctypes import byref, c_float, c_size_t, c_uint32, c_void_p
from functools import partial
from importlib import metadata
from typing import Any

from convolution.case import Case
from driver.model import BenchError, Candidate

_SPARE_BYTES = 128  # XNNPACK may read past the end of a buffer.


def _aligned(array: Any) -> Any:
    """A copy that starts on a cache line, with room after it."""
    import numpy as np

    memory = np.zeros(array.nbytes + 64 + _SPARE_BYTES, np.uint8)
    result = memory[-memory.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


def candidates(case: Case) -> Iterator[Candidate]:
    import numpy as np

    case = case.as_one_row()
    if len(case.input) > 2:
        return
    path = metadata.distribution("executorch").locate_file("executorch/lib/libexecutorch_backend_xnnpack.so")
    library = ctypes.PyDLL(str(path))  # Unlike CDLL, it spends no time on releasing the interpreter's lock.
    operator = "deconvolution2d_nhwc_f32" if case.transposed else "convolution2d_nhwc_f32"

    def call(name: str, *arguments: object) -> None:
        if status := getattr(library, f"xnn_{name}")(*arguments):
            raise BenchError(f"xnn_{name} failed with status {status} on {case}")

    def address(array: Any) -> c_void_p:
        return c_void_p(array.ctypes.data)

    src, weights = case.data()
    src, weights = _aligned(np.moveaxis(src, 1, -1)), _aligned(np.moveaxis(weights, 2, -1))
    dst = _aligned(np.zeros((case.n, *case.output, case.c_out), np.float32))
    handle, room, height, width = c_void_p(), c_size_t(), c_size_t(), c_size_t()
    call("initialize", None)
    call(
        f"create_{operator}",
        *map(c_uint32, (*case.padding, *case.padding, *case.kernel, *case.stride, *case.dilation, case.groups)),
        *map(c_size_t, (case.c_in // case.groups, case.c_out // case.groups, case.c_in, case.c_out)),
        *(address(weights), None, c_float(-math.inf), c_float(math.inf), c_uint32(0), None, byref(handle)),
    )
    extra = [*map(c_uint32, case.output_padding)] if case.transposed else [byref(room)]
    call(
        f"reshape_{operator}", handle, *map(c_size_t, (case.n, *case.input)), *extra, byref(height), byref(width), None
    )
    workspace = _aligned(np.zeros(room.value, np.uint8))
    call(f"setup_{operator}", handle, *([] if case.transposed else [address(workspace)]), address(src), address(dst))
    call("run_operator", handle, None)
    case.check("XNNPACK", np.moveaxis(dst, -1, 1))

    run = partial(library.xnn_run_operator, handle, None)
    run.__dict__["buffers"] = (src, dst, workspace)  # The operator does not own them.
    weakref.finalize(run, library.xnn_delete_operator, handle)
    yield Candidate("forward", "channels_last", run)
