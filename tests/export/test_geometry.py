"""Random windows. kiln's formulas, given what the header says, must agree with ONNX Runtime, given the node."""

import itertools
import random
import re
import unittest

import numpy as np
from support import ALL, SEED, Builder, ExportCase


def settings_of(struct, rank):
    """The config in a struct's text, with kiln's defaults."""
    given = dict(
        re.findall(r"\.(\w+) = (\{[^}]*\}|[\w:]+)", struct[struct.index("config{") : struct.index("using op")])
    )

    def per_axis(name, default):
        values = [int(each) for each in re.findall(r"\d+", given[name])] if name in given else default
        return np.broadcast_to(values, rank)

    defaults = {"kernel": 0, "stride": 1, "dilation": 1, "output_padding": 0}
    defaults |= dict.fromkeys(("pre_padding", "post_padding"), per_axis("padding", 0))
    return given | {name: per_axis(name, default) for name, default in defaults.items()}


def deconv(x, w, c):
    groups = int(c.get("groups", 1))
    reach = (np.array(x.shape[2:]) - 1) * c["stride"] + 1
    full = reach + (c["kernel"] - 1) * c["dilation"] + c["output_padding"]
    y = np.zeros((len(x), groups, w.shape[1], *full))
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    for tap in np.ndindex(*c["kernel"]):
        places = map(slice, tap * c["dilation"], tap * c["dilation"] + reach, c["stride"])
        y[(..., *places)] += np.einsum("ngi...,gio->ngo...", x, w[(..., *tap)].reshape(groups, -1, w.shape[1]))
    return y.reshape(len(x), int(c["out_channels"]), *full)[
        (..., *map(slice, c["pre_padding"], full - c["post_padding"]))
    ]


def conv(x, w, c):
    groups = int(c.get("groups", 1))
    x = np.pad(x, [(0, 0), (0, 0), *zip(c["pre_padding"], c["post_padding"], strict=True)])
    reach = np.array(x.shape[2:]) - (c["kernel"] - 1) * c["dilation"]
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    y = 0
    for tap in np.ndindex(*c["kernel"]):
        cells = x[(..., *map(slice, tap * c["dilation"], tap * c["dilation"] + reach, c["stride"]))]
        y = y + np.einsum("ngi...,goi->ngo...", cells, w[(..., *tap)].reshape(groups, -1, w.shape[1]))
    return y.reshape(len(x), int(c["out_channels"]), *y.shape[3:])


def pool(x, c, largest):
    sizes = np.array(x.shape[2:])
    room = sizes + c["pre_padding"] + c["post_padding"] - (c["kernel"] - 1) * c["dilation"] - 1
    outputs = room // c["stride"] + 1
    if "padding_mode" in c:
        outputs = -(-room // c["stride"]) + 1
        outputs -= (outputs - 1) * c["stride"] - c["pre_padding"] >= sizes
    y = np.zeros((*x.shape[:2], *outputs))
    for o in np.ndindex(*outputs):
        cells = [o * c["stride"] - c["pre_padding"] + tap * c["dilation"] for tap in np.ndindex(*c["kernel"])]
        inside = np.array([x[(..., *cell)] for cell in cells if all(cell >= 0) and all(cell < sizes)])
        count = len(inside) if "count_padding" in c else sum(all(cell < sizes + c["post_padding"]) for cell in cells)
        y[(..., *o)] = inside.max(0) if largest else inside.sum(0) / count
    return y


def add_random_layer(b, r, kind):
    rank = r.choice((1, 1, 2, 2, 3))

    def draw(low, high):
        return [r.randint(low, high) for _ in range(rank)]

    sizes, kernel = draw(2, 7), draw(1, 4 if rank < 3 else 2)
    a = {"strides": draw(1, 3), "dilations": draw(1, 2)}
    mode = r.choice(("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    if mode == "NOTSET":
        a["pads"] = [r.randrange(k) for k in kernel * 2]
    else:
        a["auto_pad"] = mode
    if mode.startswith("SAME"):
        # Elsewhere ONNX Runtime departs from the standard. Corners covers that.
        a["strides"] = list(map(min, a["strides"], kernel))
        a["dilations"] = a["dilations"] if kind == "ConvTranspose" else [1] * rank
    if kind.endswith("Pool"):
        a["ceil_mode"] = r.randint(0, 1)
        a |= {"count_include_pad": r.randint(0, 1)} if kind == "AveragePool" else {}
        sizes = [max(i, (k - 1) * d + 1) for i, k, d in zip(sizes, kernel, a["dilations"], strict=True)]
        return b.node(kind, b.input([1, 2, *sizes]), kernel_shape=kernel, **a)
    groups, ins, outs = r.randint(1, 3), r.randint(1, 3), r.randint(1, 3)
    if kind == "ConvTranspose":
        a["output_padding"] = [r.randrange(s) for s in a["strides"]]
        if r.random() < 0.3:
            each = zip(sizes, kernel, a["strides"], a["dilations"], strict=True)
            a["output_shape"] = [(i - 1) * s + r.randint(1, (k - 1) * d + 1) for i, k, s, d in each]
    shape = (groups * outs, ins) if kind == "Conv" else (groups * ins, outs)
    return b.node(kind, b.input([2, groups * ins, *sizes]), b.normal(*shape, *kernel), group=groups, **a)


class RandomLayers(ExportCase):
    def test_they_agree_with_onnx_runtime(self):
        b, r = Builder(), random.Random(SEED)
        for kind, _ in itertools.product(
            ("ConvTranspose", "Conv", "MaxPool", "AveragePool"), range(500 if ALL else 40)
        ):
            add_random_layer(b, r, kind)
        structs = self.header(b, "--check").split("struct ")[1:]
        self.assertGreater(len(structs), 0.85 * len(b.nodes))
        for struct in structs:
            name = struct.split()[0]
            x, expected = (np.load(self.out / "model" / f"{name}.{end}.npy") for end in ("src", "dst"))
            c = settings_of(struct, x.ndim - 2)
            with self.subTest(struct[: struct.index("using op")], seed=SEED):
                if "pool" in name:
                    actual = pool(x, c, largest="max" in name)
                else:
                    actual = (deconv if "deconv" in name else conv)(
                        x, np.load(self.out / "model" / f"{name}.weights.npy"), c
                    )
                self.assertEqual(actual.shape, expected.shape)
                np.testing.assert_allclose(actual, expected, atol=2e-5)


class Corners(ExportCase):
    def config(self, kind, size, kernel, *options, **attributes):
        b = Builder()
        weights = [] if kind.endswith("Pool") else [b.normal(1, 1, kernel)]
        b.node(kind, b.input([1, 1, size]), *weights, kernel_shape=[kernel], **attributes)
        text = self.header(b, "--check", *options)
        return int(re.search(r"using dst = [^>]* (\d+)>", text)[1]), re.search(r"config\{(.*?)\};", text)[1]

    def test_same_with_a_kernel_below_the_stride_gives_input_times_stride(self):
        result = self.config("ConvTranspose", 4, 1, strides=[3], auto_pad="SAME_UPPER")
        self.assertEqual(result, (12, ".out_channels = 1, .kernel = 1, .stride = 3, .output_padding = 2"))

    def test_same_never_pads_a_pool_negatively(self):
        self.assertEqual(
            self.config("MaxPool", 8, 1, strides=[4], auto_pad="SAME_UPPER"), (2, ".kernel = 1, .stride = 4")
        )

    def test_same_counts_the_dilation(self):
        result = self.config("MaxPool", 8, 4, dilations=[2], strides=[2], auto_pad="SAME_LOWER")
        self.assertEqual(result, (4, ".kernel = 4, .stride = 2, .pre_padding = 3, .post_padding = 2, .dilation = 2"))
        result = self.config("Conv", 8, 2, dilations=[3], auto_pad="SAME_LOWER")
        self.assertEqual(
            result, (8, ".out_channels = 1, .kernel = 2, .pre_padding = 2, .post_padding = 1, .dilation = 3")
        )

    def test_the_overhang_counts_only_on_request(self):
        given = {"strides": [2], "ceil_mode": 1, "count_include_pad": 1}
        result = self.config("AveragePool", 4, 3, **given)
        self.assertEqual(result, (2, ".kernel = 3, .stride = 2, .padding_mode = kiln::padding_mode::explicit_round_up"))
        self.assertIn("see --count-overhang", self.listing(None))
        result = self.config("AveragePool", 4, 3, "--count-overhang", **given)
        self.assertEqual(result, (2, ".kernel = 3, .stride = 2, .post_padding = 1"))

    def test_output_shape_may_include_batch_and_channels(self):
        result = self.config("ConvTranspose", 4, 3, strides=[2], output_shape=[1, 1, 8])
        self.assertEqual(result, (8, ".out_channels = 1, .kernel = 3, .stride = 2, .pre_padding = 1"))

    def test_later_layers_see_that_ceil_mode_drops_a_window(self):
        b = Builder()
        y = b.node("MaxPool", b.input([1, 2, 5]), kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
        b.batch_norm(b.node("Relu", y), 2, name="after")
        self.assertIn("batch_norm_after: float 1x2x3 ->", self.listing(b.model(opset=17)))


if __name__ == "__main__":
    unittest.main()
