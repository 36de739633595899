"""Trains the example's model in PyTorch, in double, and checks the example's losses and pictures against it.

The command, given after `--`, starts autoencoder_double, perhaps under mpirun and with a picture.
This needs torch, numpy and Pillow.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

STEPS = 80  # The first 20 use each batch's statistics, and the rest are frozen.
BATCH = 5
SIDE = 32
WIDTH = 16
TOLERANCE = 1e-8


def random_numbers() -> Iterator[float]:
    """SplitMix64, as in parameters.hpp."""
    state = 0
    while True:
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield ((z ^ z >> 31) >> 11) / 2**53


def make_model() -> nn.Module:
    model = nn.Sequential(
        nn.Conv2d(3, WIDTH, 4, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(WIDTH),
        nn.LeakyReLU(0.2),
        nn.Conv2d(WIDTH, 3, 3, padding=1),
        nn.ConvTranspose2d(3, WIDTH, 4, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(WIDTH),
        nn.LeakyReLU(0.2),
        nn.Conv2d(WIDTH, 3, 3, padding=1),
    ).double()
    random = random_numbers()
    for layer in model:
        for name, parameter in layer.named_parameters():
            centre, spread = 0.0, 0.0
            if name == "weight" and isinstance(layer, nn.BatchNorm2d):
                centre = 1
            elif name == "weight":
                step = layer.stride[0] if layer.transposed else 1
                spread = step / layer.kernel_size[0] / math.sqrt(layer.in_channels)
            values = [centre + spread * (2 * next(random) - 1) for _ in range(parameter.numel())]
            parameter.data = torch.tensor(values, dtype=torch.float64).reshape(parameter.shape)
    return model


def train(model: nn.Module, picture: torch.Tensor) -> list[float]:
    _, height, width = picture.shape
    width -= width // SIDE // 4 * SIDE
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99))
    random = random_numbers()
    losses = []
    for step in range(STEPS):
        corners = [[int(next(random) * (side - SIDE + 1)) for side in (width, height)] for _ in range(BATCH)]
        batch = torch.stack([picture[:, y : y + SIDE, x : x + SIDE] for x, y in corners])
        model.train(4 * step < STEPS)
        optimizer.param_groups[0]["lr"] = 0.01 * (STEPS - step) / STEPS
        optimizer.zero_grad()
        loss = functional.mse_loss(model(batch), batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def read_picture(path: Path) -> torch.Tensor:
    return torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1).double() / 255 - 0.5


def tiles(picture: torch.Tensor) -> torch.Tensor:
    return picture.unfold(1, SIDE, SIDE).unfold(2, SIDE, SIDE).flatten(1, 2).transpose(0, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--save", type=Path, help="also write PyTorch's losses, in the form of loss.csv")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [*arguments.command, "--steps", str(STEPS), "--batch", str(BATCH), "--output", name]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode != 0:
            return 1
        losses = np.loadtxt(folder / "loss.csv", delimiter=",", skiprows=1)[:, 1]
        original, after, bilinear = (read_picture(folder / f"{stem}.png") for stem in ("original", "after", "bilinear"))

    model = make_model()
    wanted = train(model, original)
    if arguments.save:
        arguments.save.write_text("step,loss\n" + "".join(f"{i},{loss!r}\n" for i, loss in enumerate(wanted, 1)))
    errors = np.abs(losses / wanted - 1)
    print(f"Largest relative difference: {errors[:20].max():.1e} in the first 20 losses, {errors.max():.1e} in all")
    good = bool(errors.max() <= TOLERANCE)

    patches = tiles(original)
    interpolated = functional.interpolate(functional.avg_pool2d(patches, 2), scale_factor=2, mode="bilinear")
    for stem, written, exact in ("after", after, model.eval()(patches)), ("bilinear", bilinear, interpolated):
        levels = 255 * (tiles(written) - exact.clamp(-0.5, 0.5)).abs().max().item()
        print(f"Largest difference in {stem}.png: {levels:.3f} levels, where rounding allows 0.5")
        good &= levels <= 0.5001
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
