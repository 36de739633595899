"""Writes conv_drawn_extra.csv and deconv_drawn_extra.csv: random layers that no plan was tuned on.

python3 benchmarks/suite/draw.py [SEED]

A layer's family is the pass to time it in.
"""

import csv
import math
import random
import sys
from pathlib import Path

LAYERS = 50
PASSES = ("forward", "backward_data", "backward_weights")
CHANNELS = (1, 2, 3, 8, 12, 16, 24, 32, 40, 48, 64, 96, 128, 192, 256, 320, 512)
SIZES = {1: (64, 250, 1000, 4000, 16000), 2: (7, 14, 20, 33, 56, 90, 160), 3: (6, 10, 16, 24, 40)}
KERNELS = {1: (1, 2, 3, 4, 5, 7, 9, 16), 2: (1, 2, 3, 3, 3, 4, 5, 7), 3: (1, 2, 3, 3)}


def draw(dice: random.Random, transposed: bool) -> dict[str, int | str]:
    """A layer of a million to a billion multiply-adds, whose tensors and weights each fit 32 MiB."""
    while True:
        rank = dice.choice((1, 2, 2, 3))
        n, c_in, c_out = dice.choice((1, 1, 1, 2, 8)), dice.choice(CHANNELS), dice.choice(CHANNELS)
        groups = dice.choice((1, 1, 1, 1, 1, 4, c_in))
        c_out = c_in if groups == c_in > 1 else c_out
        sizes = [dice.choice(SIZES[rank]) for _ in range(rank)]
        kernel = dice.choice(KERNELS[rank])
        stride = min(dice.choice((1, 2, 2, 4) if transposed else (1, 1, 2)), kernel)
        dilation = dice.choice((1, 1, 1, 2, 4)) if stride == 1 and kernel > 1 else 1
        extent = (kernel - 1) * dilation + 1
        padding = dice.choice((0, (extent - 1) // 2, (extent - 1) // 2))
        if transposed:
            outputs = [(size - 1) * stride + extent - 2 * padding for size in sizes]
        else:
            outputs = [(size + 2 * padding - extent) // stride + 1 for size in sizes]
        weights = c_in * c_out // groups * kernel**rank
        products = n * weights * math.prod(sizes if transposed else outputs)
        largest = max(weights, n * c_in * math.prod(sizes), n * c_out * math.prod(outputs))
        if c_in % groups or c_out % groups or min(outputs) < 1 or not 1e6 <= products <= 1e9 or largest > 8 << 20:
            continue
        axes = {"kernel": kernel, "stride": stride, "padding": padding, "output_padding": 0, "dilation": dilation}
        return {
            "n": n,
            "c_in": c_in,
            "c_out": c_out,
            "groups": groups,
            "input": "x".join(map(str, sizes)),
            **{name: "x".join([str(value)] * rank) for name, value in axes.items()},
        }


def main(seed: str = "1") -> None:
    dice = random.Random(int(seed))
    for operator in ("conv", "deconv"):
        rows = [
            {"name": f"{operator}_{i}", "family": PASSES[i % len(PASSES)], **draw(dice, operator == "deconv")}
            for i in range(LAYERS)
        ]
        with Path(__file__).with_name(f"{operator}_drawn_extra.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
