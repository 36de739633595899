"""A layer's sizes, and the data and the exact result that a peer is checked on before it is timed."""

import itertools
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from driver.model import BenchError, Layer

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    transposed: bool
    """Whether it is a deconvolution."""
    n: int
    c_in: int
    c_out: int
    groups: int
    input: Sizes
    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    padding: Sizes
    output_padding: Sizes

    @staticmethod
    def of(layer: Layer) -> "Case":
        n, c_in, c_out, groups = map(layer.number, ("n", "c_in", "c_out", "groups"))
        sizes = map(layer.sizes, ("input", "kernel", "stride", "dilation", "padding", "output_padding"))
        return Case(layer.suite.startswith("deconv"), n, c_in, c_out, groups, *sizes)

    def as_one_row(self) -> "Case":
        """A layer of 1 axis as one of 2, and any other as it is."""
        if len(self.input) > 1:
            return self
        return replace(
            self,
            input=(1, *self.input),
            kernel=(1, *self.kernel),
            stride=(1, *self.stride),
            dilation=(1, *self.dilation),
            padding=(0, *self.padding),
            output_padding=(0, *self.output_padding),
        )

    @property
    def output(self) -> Sizes:
        axes = zip(self.input, self.kernel, self.stride, self.dilation, self.padding, self.output_padding, strict=True)
        if self.transposed:
            return tuple((i - 1) * s + (k - 1) * d + 1 - 2 * p + extra for i, k, s, d, p, extra in axes)
        return tuple((i + 2 * p - (k - 1) * d - 1) // s + 1 for i, k, s, d, p, _ in axes)

    @property
    def src_shape(self) -> Sizes:
        return (self.n, self.c_in, *self.input)

    @property
    def weights_shape(self) -> Sizes:
        """As in PyTorch and ONNX."""
        whole, split = (self.c_in, self.c_out) if self.transposed else (self.c_out, self.c_in)
        return (whole, split // self.groups, *self.kernel)

    def data(self) -> tuple[Any, Any]:
        """The input, channels-first, and the weights as groups, out, in, kernel..."""
        import numpy as np

        random = np.random.default_rng(1)
        weights = (self.groups, self.c_out // self.groups, self.c_in // self.groups, *self.kernel)
        return random.random(self.src_shape, np.float32) - 0.5, random.random(weights, np.float32) - 0.5

    def check(self, peer: str, result: Any) -> None:
        """`result` is channels-first. The tolerance leaves room for large Winograd tiles."""
        exact = _exact(self.as_one_row())
        error = abs(result.reshape(exact.shape) - exact).max() / abs(exact).max()
        if not error <= 1e-3:
            raise BenchError(f"{peer} is wrong by {error:.2g} of the largest result on {self}")


@lru_cache(maxsize=1)
def _exact(case: Case) -> Any:
    """One product of matrices for each tap, between a dense tensor and a strided part of a padded one."""
    import numpy as np

    src, weights = case.data()
    dense, spread = (case.input, case.output) if case.transposed else (case.output, case.input)
    inner = (..., *(slice(p, p + size) for p, size in zip(case.padding, spread, strict=True)))
    padded_sizes = (size + 2 * p for p, size in zip(case.padding, spread, strict=True))
    padded = np.zeros((case.n, case.c_out if case.transposed else case.c_in, *padded_sizes), np.float32)
    if not case.transposed:
        padded[inner] = src
    result = np.zeros((case.n, case.c_out, *dense), np.float32)
    for tap in itertools.product(*map(range, case.kernel)):
        axes = zip(tap, case.dilation, case.stride, dense, strict=True)
        part = padded[(..., *(slice(k * d, k * d + (size - 1) * s + 1, s) for k, d, s, size in axes))]
        read = (src if case.transposed else part).reshape(case.n, case.groups, case.c_in // case.groups, -1)
        written = part if case.transposed else result
        written += (np.ascontiguousarray(weights[(..., *tap)]) @ read).reshape(written.shape)
    return padded[inner] if case.transposed else result
