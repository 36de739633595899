"""Deconvolution in PyTorch and ONNX Runtime, without a bias."""

from collections.abc import Iterator
from functools import partial

from driver.model import Candidate, Layer
from driver.peers import onnx_runner, torch_formats


def _shapes(layer: Layer) -> tuple[tuple[int, ...], tuple[int, ...]]:
    src = (layer.number("n"), layer.number("c_in"), *layer.sizes("input"))
    weights = (layer.number("c_in"), layer.number("c_out") // layer.number("groups"), *layer.sizes("kernel"))
    return src, weights


def pytorch(layer: Layer) -> Iterator[Candidate]:
    import torch

    src, weights = (torch.randn(shape) for shape in _shapes(layer))
    for layout, arrange in torch_formats(src.dim()):
        x = arrange(src)
        added = x.dim() - src.dim()  # Channels-last 1D runs as 2D with one row.
        w = arrange(weights)
        stride, dilation = ((1,) * added + layer.sizes(name) for name in ("stride", "dilation"))
        padding, extra = ((0,) * added + layer.sizes(name) for name in ("padding", "output_padding"))
        groups = layer.number("groups")
        function = getattr(torch, f"conv_transpose{x.dim() - 2}d")
        forward = partial(function, x, w, None, stride, padding, extra, groups, dilation)
        yield Candidate("forward", layout, forward)

        dy = torch.randn_like(forward())
        backward = partial(
            torch.ops.aten.convolution_backward.default, dy, x, w, None, stride, padding, dilation, True, extra, groups
        )
        yield Candidate("backward_data", layout, partial(backward, (True, False, False)))
        yield Candidate("backward_weights", layout, partial(backward, (False, True, False)))


def onnxruntime(layer: Layer) -> Iterator[Candidate]:
    src, weights = _shapes(layer)
    run = onnx_runner(
        "ConvTranspose",
        src,
        [weights],
        strides=layer.sizes("stride"),
        pads=layer.sizes("padding") * 2,
        output_padding=layer.sizes("output_padding"),
        group=layer.number("groups"),
        dilations=layer.sizes("dilation"),
    )
    yield Candidate("forward", "channels_first", run)
