"""Pooling in PyTorch, through the operators that its autograd calls, and in ONNX Runtime, which has only forward."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from driver.model import Candidate, Layer
from driver.peers import onnx_runner, torch_formats

Passes = dict[str, Callable[[], object]]


def _average_passes(x: Any, window: list[list[int]]) -> Passes:
    import torch

    name = f"avg_pool{x.dim() - 2}d"
    forward = partial(getattr(torch.nn.functional, name), x, *window)
    backward = getattr(torch.ops.aten, f"{name}_backward").default
    return {
        "forward": forward,
        "backward": partial(backward, torch.randn_like(forward()), x, *window, False, True, None),
    }


def _max_passes(x: Any, window: list[list[int]]) -> Passes:
    import torch

    name = f"max_pool{x.dim() - 2}d"
    search = partial(getattr(torch.ops.aten, f"{name}_with_indices").default, x, *window)
    y, winners = search()
    backward = getattr(torch.ops.aten, f"{name}_with_indices_backward").default
    scatter = partial(backward, torch.randn_like(y), x, *window, [1] * (x.dim() - 2), False)
    diff_diff_src = torch.randn_like(x).flatten(2)

    def pick(where: Any) -> Any:
        return diff_diff_src.gather(2, where.flatten(2))

    return {
        "forward": partial(getattr(torch, name), x, *window),
        "forward_workspace": search,
        "backward": partial(scatter, winners),
        "backward_src": lambda: scatter(search()[1]),
        "grad_grad": lambda: pick(search()[1]),
        "grad_grad_dst": partial(pick, winners),
    }


def pytorch(layer: Layer) -> Iterator[Candidate]:
    import torch

    src = torch.randn(layer.sizes("shape"))
    passes_of = _average_passes if layer.fields["op"] == "avg_pool" else _max_passes
    settings = [layer.number(column) for column in ("kernel", "stride", "padding")]
    for layout, arrange in torch_formats(src.dim()):
        x = arrange(src)
        window = [[value] * (src.dim() - 2) for value in settings]
        if src.dim() == 3:  # PyTorch trains in 1D as in 2D with one row.
            window = [[first, *rest] for first, rest in zip((1, 1, 0), window, strict=True)]
        passes = passes_of(x.unsqueeze(2) if x.dim() == 3 else x, window)
        if x.dim() == 3:
            passes["forward"] = partial(getattr(torch, f"{layer.fields['op']}1d"), x, *settings)
        yield from (Candidate(name, layout, run) for name, run in passes.items())


def onnxruntime(layer: Layer) -> Iterator[Candidate]:
    shape = layer.sizes("shape")
    axes = len(shape) - 2
    averages = layer.fields["op"] == "avg_pool"
    run = onnx_runner(
        "AveragePool" if averages else "MaxPool",
        shape,
        [],
        kernel_shape=[layer.number("kernel")] * axes,
        strides=[layer.number("stride")] * axes,
        pads=[layer.number("padding")] * (2 * axes),
        **({"count_include_pad": 1} if averages else {}),
    )
    yield Candidate("forward", "channels_first", run)
