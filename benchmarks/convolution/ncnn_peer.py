"""ncnn in `float`, with its input already packed, under each choice of algorithm.

It keeps its output between calls, and takes its workspace from memory that the process keeps, as from a pool.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from convolution.case import Case
from driver.model import BenchError, Candidate

_NARROW_TYPES = ("use_fp16_packed", "use_fp16_storage", "use_fp16_arithmetic", "use_bf16_packed", "use_bf16_storage")


def _description(case: Case) -> str:
    """ncnn's .param file. The ReLU has a slope of 1, and only packs the input as a network's last layer would have."""
    axes = len(case.input)
    kind = "Deconvolution" if case.transposed else "Convolution"
    kind += ("DepthWise" if case.groups > 1 else "") + ("" if axes == 2 else f"{axes}D")
    settings = {0: case.c_out, 6: case.data()[1].size, 7: case.groups}
    for i in range(axes):  # From the innermost.
        for first, sizes in enumerate((case.kernel, case.dilation, case.stride, case.padding), 1):
            settings[first + 10 * i] = sizes[-1 - i]
        if case.transposed:
            settings[18 + i] = case.output_padding[-1 - i]
    numbers = " ".join(f"{key}={value}" for key, value in settings.items())
    return f"7767517\n3 3\nInput a 0 1 src\nReLU b 1 1 src packed 0=1.0\n{kind} c 1 1 packed dst {numbers}\n"


def _choices(case: Case) -> list[tuple[str, ...]]:
    """The options to turn off."""
    choices: list[tuple[str, ...]] = [(), ("use_winograd_convolution", "use_sgemm_convolution")]
    if case.kernel == (3, 3) and case.stride == (1, 1) and case.groups == 1 and not case.transposed:
        largest = ("use_winograd63_convolution", "use_winograd43_convolution")
        choices += [largest[:1], largest, ("use_winograd_convolution",)]
    return choices


class _Runner:
    def __init__(self, case: Case, folder: Path, turned_off: tuple[str, ...]) -> None:
        import ncnn
        import numpy as np

        self._pairs: list[tuple[Any, Any]] = []
        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads = 1
        for name in _NARROW_TYPES + turned_off:
            setattr(options, name, False)
        if self._net.load_param(str(folder / "param")) or self._net.load_model(str(folder / "bin")):
            raise BenchError(f"ncnn cannot load {case}")
        layer = self._net.layers()[-1]
        self._forward = layer.forward
        self._options = options
        results = []
        for sample in case.data()[0]:
            with self._net.create_extractor() as extractor:
                extractor.input("src", ncnn.Mat(sample).clone())
                _, src = extractor.extract("packed", int(layer.support_packing))
            dst = ncnn.Mat()
            if self._forward(bottom_blob=src, top_blob=dst, opt=options) or dst.empty():
                raise BenchError(f"ncnn cannot run {case}")
            self._pairs.append((src, dst))
            results.append(ncnn.convert_packing(dst, 1).numpy().copy())
        case.check("ncnn", np.stack(results))

    def __call__(self) -> None:
        for src, dst in self._pairs:
            # By name, or the overload for lists would try to take each Mat apart.
            self._forward(bottom_blob=src, top_blob=dst, opt=self._options)


def candidates(case: Case) -> Iterator[Candidate]:
    for form in dict.fromkeys((case, case.as_one_row())):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "param").write_text(_description(form))
            (folder / "bin").write_bytes(bytes(4) + form.data()[1].tobytes())  # A tag of 0 stands for float.
            for turned_off in _choices(form):
                yield Candidate("forward", "packed", _Runner(form, folder, turned_off))
