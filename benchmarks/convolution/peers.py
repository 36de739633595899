"""Convolution and deconvolution in the Python peers, without a bias."""

from collections.abc import Iterator
from functools import partial

from convolution import ncnn_peer, openvino_peer, xnnpack_peer
from convolution.case import Case
from driver.model import Candidate, Layer
from driver.peers import onnx_runner, torch_formats


def pytorch(layer: Layer) -> Iterator[Candidate]:
    import torch

    given = Case.of(layer)
    src, weights = torch.randn(given.src_shape), torch.randn(given.weights_shape)
    for layout, arrange in torch_formats(src.dim()):
        x, w = arrange(src), arrange(weights)
        case = given.as_one_row() if x.dim() > src.dim() else given
        settings = (case.stride, case.padding, case.dilation, case.transposed, case.output_padding, case.groups)
        forward = partial(torch.convolution, x, w, None, *settings)
        yield Candidate("forward", layout, forward)

        dy = torch.randn_like(forward())
        backward = partial(torch.ops.aten.convolution_backward.default, dy, x, w, None, *settings)
        yield Candidate("backward_data", layout, partial(backward, (True, False, False)))
        yield Candidate("backward_weights", layout, partial(backward, (False, True, False)))


def onnxruntime(layer: Layer) -> Iterator[Candidate]:
    case = Case.of(layer)
    run = onnx_runner(
        "ConvTranspose" if case.transposed else "Conv",
        case.src_shape,
        [case.weights_shape],
        strides=case.stride,
        pads=case.padding * 2,
        group=case.groups,
        dilations=case.dilation,
        **({"output_padding": case.output_padding} if case.transposed else {}),
    )
    yield Candidate("forward", "channels_first", run)


def ncnn(layer: Layer) -> Iterator[Candidate]:
    return ncnn_peer.candidates(Case.of(layer))


def xnnpack(layer: Layer) -> Iterator[Candidate]:
    return xnnpack_peer.candidates(Case.of(layer))


def openvino(layer: Layer) -> Iterator[Candidate]:
    return openvino_peer.candidates(Case.of(layer))
