"""Batch normalization in PyTorch and ONNX Runtime, with a scale and a shift."""

from collections.abc import Iterator
from functools import partial

from driver.model import Candidate, Layer
from driver.peers import onnx_runner, torch_formats

EPSILON = 1e-5


def pytorch(layer: Layer) -> Iterator[Candidate]:
    if layer.fields["variant"] != "plain":
        return
    import torch

    shape = layer.sizes("shape")
    src, diff_dst = torch.randn(shape), torch.randn(shape)
    scale, shift, mean, variance = (torch.rand(shape[1]) + 0.5 for _ in range(4))
    for layout, arrange in torch_formats(len(shape)):
        x = arrange(src)
        forward = partial(torch.native_batch_norm, x, scale, shift, mean, variance)
        _, batch_mean, inverse_deviation = forward(True, 0.1, EPSILON)
        backward = partial(torch.ops.aten.native_batch_norm_backward.default, arrange(diff_dst), x, scale, None, None)
        yield Candidate("inference", layout, partial(forward, False, 0.1, EPSILON))
        yield Candidate("training", layout, partial(forward, True, 0.1, EPSILON))
        yield Candidate("backward", layout, partial(backward, batch_mean, inverse_deviation, True, EPSILON, [True] * 3))


def onnxruntime(layer: Layer) -> Iterator[Candidate]:
    if layer.fields["variant"] == "plain":
        shape = layer.sizes("shape")
        run = onnx_runner("BatchNormalization", shape, [shape[1:2]] * 4, epsilon=EPSILON)
        yield Candidate("inference", "channels_first", run)
