"""Writes the models of this folder with both of PyTorch's exporters, so that the tests need no PyTorch.

python make.py
"""

from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import weight_norm


class Picture(nn.Module):
    """An encoder and decoder with a skip, a gate and a dense head."""

    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(2, 4, 3, 2, 1, padding_mode="reflect", bias=False)
        self.norm = nn.BatchNorm2d(4, affine=False)
        self.depthwise = nn.Conv2d(4, 8, 3, 1, 2, 2, groups=4)
        self.gate = nn.Conv2d(8, 8, 1)
        self.up = nn.utils.spectral_norm(nn.ConvTranspose2d(4, 2, 4, 2, 1))
        self.join = nn.Conv2d(6, 4, 1)
        self.dense = nn.Linear(4 * 4 * 5, 3)

    def forward(self, x):
        skip = F.relu6(self.norm(self.down(x)))
        y = self.depthwise(F.max_pool2d(skip, 2, ceil_mode=True))
        y = y * torch.sigmoid(self.gate(F.adaptive_avg_pool2d(y, 1)))
        y = F.interpolate(y.chunk(2, 1)[1], scale_factor=2.0)[..., :5]
        y = self.join(torch.cat([skip, F.avg_pool2d(self.up(y), 2)], 1))
        return self.dense(y.view(y.size(0), -1))


class Sound(nn.Module):
    """A causal codec: it pads on the left, and trims on the right."""

    def __init__(self):
        super().__init__()
        self.down = weight_norm(nn.Conv1d(1, 4, 4, 2))
        self.dilated = nn.Conv1d(4, 4, 3, dilation=2, padding=2, padding_mode="circular")
        self.up = weight_norm(nn.ConvTranspose1d(4, 2, 6, 3))
        self.last = nn.Conv1d(2, 1, 2, padding="same")

    def forward(self, x):
        y = F.elu(self.down(F.pad(x, (2, 0))))
        return self.last(self.up(y + self.dilated(y))[..., :-3])


def strip(graph):
    """Notes hold the paths of the computer that exported the model."""
    for each in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        each.ClearField("metadata_props")
        each.ClearField("doc_string")


EXPORTS = {
    "script11": {"dynamo": False, "opset_version": 11, "do_constant_folding": False},
    "script20": {"dynamo": False, "opset_version": 20, "dynamic_axes": {"x": {0: "batch"}}},
    "dynamo18": {"opset_version": 18, "optimize": False, "dynamic_shapes": {"x": {0: "batch"}}},
    "dynamo23": {"opset_version": 23},
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for net, shape in ((Picture(), (2, 2, 8, 10)), (Sound(), (2, 1, 16))):
        x = torch.randn(shape)
        net(x)  # Gives the batch norm its statistics.
        for tag, options in EXPORTS.items():
            path = Path(__file__).with_name(f"{type(net).__name__.lower()}.{tag}.onnx")
            torch.onnx.export(net.eval(), (x,), path, input_names=["x"], external_data=False, **options)
            model = onnx.load(path)
            strip(model.graph)
            onnx.save(model, path)
