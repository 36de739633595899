"""Trains the firmware example's network to tell four shapes apart, and writes its files into examples/firmware.

They are the int8 model, eight noisy drawings that it has not seen, and TFLite Micro's outputs for those.
It needs torch, ai-edge-litert and tflite-micro.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests" / "export"))
from tflite_builder import RELU, VALID, Lite, runtime  # noqa: E402

SIDE = 24


def drawings(random, count):
    """Outlines of a circle, a square, a triangle and a cross in turn, from 0 to 1."""
    labels = np.arange(count) % 4
    row, column, size, turn = random.uniform([9, 9, 5, -0.4], [14, 14, 8, 0.4], (count, 4)).T[..., None, None]
    z = (np.arange(SIDE) - column + 1j * (np.arange(SIDE)[:, None] - row)) * np.exp(1j * turn)
    far, near = np.maximum(abs(z.real), abs(z.imag)), np.minimum(abs(z.real), abs(z.imag))
    sides = np.max([(z * np.exp(2j * np.pi * i / 3)).imag for i in range(3)], axis=0)
    distances = abs(z) - size, far - 0.85 * size, sides - 0.55 * size, near + np.maximum(far - size, 0)
    ink = np.exp(-(np.choose(labels[:, None, None], distances) ** 2))
    return (ink + random.normal(0, 0.1, ink.shape)).clip(0, 1).astype(np.float32), labels


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        shapes = (1, 16, 3, 2, 1), (16, 16, 3, 1, 16), (16, 16, 1, 1, 1), (16, 32, 3, 2, 1), (32, 32, 3, 1, 1)
        self.convs = nn.ModuleList(nn.Conv2d(i, o, k, s, groups=g) for i, o, k, s, g in shapes)
        self.dense = nn.Linear(32, 4)
        for conv in self.convs:
            nn.init.kaiming_normal_(conv.weight)

    def forward(self, x):
        """Every layer's output. The input of the fourth is the sum of the first's and the third's."""
        outputs = []
        for i, conv in enumerate(self.convs):
            total = conv.kernel_size[0] - conv.stride[0]  # TensorFlow's SAME.
            outputs.append(conv(nn.functional.pad(x, (total // 2, total - total // 2) * 2)).relu())
            if i == 2:
                outputs.append(outputs[0] + outputs[2])
            x = outputs[-1]
        return [*outputs, self.dense(x.mean((2, 3)))]


def quantized(network, samples):
    """With each tensor's range taken from the samples, as TFLite's converter does."""
    m = Lite(np.int8)

    def covering(values):
        low, high = min(float(values.min()), 0), float(values.max())
        return [(high - low) / 255], [round(-128 - 255 * low / (high - low))]

    def parameters(x, layer, order, axis=0):
        weights = layer.weight.numpy()
        scales = abs(weights).reshape(len(weights), -1).max(1) / 127
        zeros, units = [0] * len(scales), scales * np.float32(m.affine(x)[0][0])
        steps = np.rint(weights.T / scales).T.transpose(order)
        bias = m.constant(np.rint(layer.bias.numpy() / units), affine=(units, zeros))
        return [x, m.constant(steps, np.int8, affine=(scales, zeros), axis=axis), bias]

    seen = iter(network(samples))
    tensors = [m.input(1, SIDE, SIDE, 1, affine=([1 / 255], [-128]))]
    for i, conv in enumerate(network.convs):
        y, stride = next(seen), conv.stride[0]
        shape = [1, *y.shape[2:], y.shape[1]]
        fields = {"affine": covering(y), "strideH": stride, "strideW": stride, "fusedActivationFunction": RELU}
        if conv.groups > 1:
            inputs = parameters(tensors[-1], conv, (1, 2, 3, 0), axis=3)
            tensors.append(m.op("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2D", depthMultiplier=1, **fields))
        else:
            tensors.append(m.op("CONV_2D", parameters(tensors[-1], conv, (0, 2, 3, 1)), shape, "Conv2D", **fields))
        if i == 2:
            tensors.append(m.op("ADD", [tensors[1], tensors[3]], shape, "Add", affine=covering(next(seen))))
    means = m.pool("AVERAGE", tensors[-1], shape[1:3], (1, 1), VALID)
    inputs = parameters(means, network.dense, (0, 1))
    scores = m.op("FULLY_CONNECTED", inputs, [1, 4], "FullyConnected", affine=covering(next(seen)))
    m.probabilities("SOFTMAX", scores, "Softmax", beta=1)
    return m.bytes()


def main():
    random = np.random.default_rng(1)
    torch.manual_seed(1)
    network = Network()
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(500):
        x, labels = map(torch.from_numpy, drawings(random, 32))
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x[:, None])[-1], labels).backward()
        optimizer.step()
    model = quantized(network.requires_grad_(False), torch.from_numpy(drawings(random, 256)[0][:, None]))

    x, labels = drawings(random, 1000)
    inputs, outputs = (np.rint(x * 255) - 128).astype(np.int8)[:, None, :, :, None], []
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=2**18)
    for drawing in inputs:
        interpreter.set_input(drawing, 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0)[0].copy())
    print(f"The int8 model names {np.sum(np.argmax(outputs, 1) == labels)} of {len(labels)} new drawings rightly.")
    folder = ROOT / "examples" / "firmware"
    (folder / "shapes.tflite").write_bytes(model)
    inputs[:8].tofile(folder / "drawings.bin")
    np.array(outputs[:8]).tofile(folder / "scores.bin")


if __name__ == "__main__":
    main()
