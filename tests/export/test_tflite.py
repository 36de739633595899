""".tflite files, against TFLite Micro."""

import io
import random
import re
import subprocess
import unittest

import numpy as np
import onnxruntime
from support import ALL, SEED, ExportCase, share
from tflite_builder import RELU, RELU6, SAME, VALID, Lite, run_micro

from kiln_export.model import Given, load  # isort: skip


def resize(kind, **fields):
    options = kind.title().replace("_", "")
    return lambda m, x: m.move(kind, x, [m.constant([9, 14])], [1, 9, 14, 4], options, **fields)


def mean(axes, shape):
    return lambda m, x: m.op("MEAN", [x, m.constant(axes)], shape, "Reducer", keepDims=len(shape) == 4)


def padded(kind, *value):
    pads = [[0, 0], [1, 2], [0, 3], [0, 0]]

    def add(m, x):
        values = [m.constant(each, m.dtype, affine=m.affine(x)) for each in value]
        return m.move(kind, x, [m.constant(pads), *values], [1, 9, 11, 4], "MirrorPad" if "MIRROR" in kind else None)

    return add


def strided_slice(m, x):
    bounds = [m.constant(each) for each in ([0, -2, 1, 0], [1, 0, 0, 3], [1, 1, 3, 1])]
    return m.move("STRIDED_SLICE", x, bounds, [1, 3, 3], "StridedSlice", shrinkAxisMask=2, endMask=4)


def near_a_tie(m, x):
    """Its sums lie so close to a rounding step that a multiplier from a `float` product of scales would show."""
    fine, scale = np.float32([1.37e-5, 1.0])
    step = float(np.float32(m.affine(x)[0][0])) * float(fine)
    weights = m.constant(np.zeros((32, 192)), np.int8, affine=([fine], [0]))
    bias = m.constant(np.arange(-16, 16) + int(100.5 / step), affine=([step], [0]))
    m.op("FULLY_CONNECTED", [x, weights, bias], [1, 32], "FullyConnected", affine=([scale], [0]))


# Each adds to a model whose input is 1 x 6 x 8 x 4.
BOTH = {
    "conv": lambda m, x: m.conv(x, 5, (3, 2), (2, 3), fused=RELU6),
    "dilated": lambda m, x: m.conv(x, 5, (2, 3), padding=VALID, dilation=(3, 2)),
    "depthwise": lambda m, x: m.conv(x, 8, (3, 3), (2, 1), depthwise=True, fused=RELU),
    "deconv": lambda m, x: m.deconv(x, [1, 12, 24, 3], (3, 2), (2, 3)),
    "deconv_odd": lambda m, x: m.deconv(x, [1, 11, 22, 3], (4, 5), (2, 3)),
    "deconv_valid": lambda m, x: m.deconv(x, [1, 14, 23, 3], (3, 2), (2, 3), VALID),
    "dense": lambda m, x: m.dense(m.dense(x, 40, fused=RELU), 5, per_channel=True),
    "max_pool": lambda m, x: m.pool("MAX", x, (3, 2), (2, 3), fused=RELU),
    "avg_pool": lambda m, x: m.pool("AVERAGE", x, (3, 4), (2, 1), SAME),
    "add": lambda m, x: m.op("ADD", [x, m.conv(x, 4, (1, 1))], m.shape(x), "Add", fusedActivationFunction=RELU),
    "add_constant": lambda m, x: m.op("ADD", [x, m.noise(8, 4)], m.shape(x), "Add"),
    "mean": mean([1, 2], [1, 4]),
    "mean_kept": mean([-2], [1, 6, 1, 4]),
    "softmax": lambda m, x: m.probabilities("SOFTMAX", x, "Softmax", beta=0.7),
    "logistic": lambda m, x: m.probabilities("LOGISTIC", x),
    "relu6": lambda m, x: m.move("RELU6", x, [], m.shape(x)),
    "bilinear": resize("RESIZE_BILINEAR", halfPixelCenters=True),
    "bilinear_corners": resize("RESIZE_BILINEAR", alignCorners=True),
    "bilinear_plain": resize("RESIZE_BILINEAR"),
    "nearest": resize("RESIZE_NEAREST_NEIGHBOR"),
    "nearest_corners": resize("RESIZE_NEAREST_NEIGHBOR", alignCorners=True),
    "nearest_centres": resize("RESIZE_NEAREST_NEIGHBOR", halfPixelCenters=True),
    "concatenation": lambda m, x: m.move("CONCATENATION", x, [x], [1, 6, 16, 4], "Concatenation", axis=-2),
    "pad": padded("PAD"),
    "pad_value": padded("PADV2", 7),
    "mirror": padded("MIRROR_PAD"),
    "reshape": lambda m, x: m.move("RESHAPE", x, [m.constant([1, -1, 16])], [1, 12, 16]),
    "transpose": lambda m, x: m.move("TRANSPOSE", x, [m.constant([0, 2, 3, 1])], [1, 8, 4, 6]),
    "shuffle": lambda m, x: m.move("DEPTH_TO_SPACE", x, [], [1, 12, 16, 1], "DepthToSpace", blockSize=2),
    "unshuffle": lambda m, x: m.move("SPACE_TO_DEPTH", x, [], [1, 3, 4, 16], "SpaceToDepth", blockSize=2),
    "slice": lambda m, x: m.move("SLICE", x, [m.constant([0, 1, 2, 1]), m.constant([1, -1, 3, 2])], [1, 5, 3, 2]),
    "strided_slice": strided_slice,
    "split": lambda m, x: m.op("SPLIT", [m.constant(3), x], [1, 6, 8, 2], "Split", m.affine(x), count=2, numSplits=2),
}
FLOAT = {
    **{
        kind: lambda m, x, kind=kind: m.op(kind, [x], m.shape(x))
        for kind in ("ABS", "COS", "ELU", "EXP", "HARD_SWISH", "NEG", "SIN", "SQUARE", "TANH")
    },
    **{
        kind: lambda m, x, kind=kind: m.op(kind, [m.op("EXP", [x], m.shape(x))], m.shape(x))
        for kind in ("LOG", "SQRT", "RSQRT")
    },
    **{
        kind: lambda m, x, kind=kind: m.op(kind, [x, m.noise(4)], m.shape(x), kind.title() if len(kind) == 3 else None)
        for kind in ("SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE")
    },
    "leaky": lambda m, x: m.op("LEAKY_RELU", [x], m.shape(x), "LeakyRelu", alpha=0.3),
    "sum": lambda m, x: m.op("SUM", [x, m.constant([1])], [1, 8, 4], "Reducer"),
    "largest": lambda m, x: m.op("REDUCE_MAX", [x, m.constant([1, 2])], [1, 4], "Reducer"),
    "quantize": lambda m, x: m.op("DEQUANTIZE", [m.op("QUANTIZE", [x], m.shape(x), dtype=np.int8)], m.shape(x)),
}


def model_of(dtype, *adds):
    m = Lite(dtype)
    x = m.input(1, 6, 8, 4)
    for add in adds:
        add(m, x)
    return m


def channels_first(array):
    return np.moveaxis(array, -1, 1) if array.ndim > 2 else array


class LiteCase(ExportCase):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "model.tflite"


class Translation(LiteCase):
    def test_each_operator_means_what_it_does_in_tflite(self):
        """In ONNX Runtime, which rounds int8 otherwise."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        for dtype, cases, tolerance in ((np.float32, BOTH | FLOAT, 1e-5), (np.int8, BOTH, 1)):
            for name, add in cases.items():
                with self.subTest(name, dtype=dtype):
                    self.path.write_bytes(model_of(dtype, add).bytes())
                    graph = load(self.path, Given())[0]
                    session = onnxruntime.InferenceSession(graph.runnable().SerializeToString(), options)
                    ((x, expected),) = run_micro(self.path.read_bytes(), 1)
                    for actual, each in zip(session.run(None, {"t0": channels_first(x)}), expected, strict=True):
                        self.assertGreater(len(np.unique(each)), 1)
                        np.testing.assert_allclose(
                            1.0 * actual, 1.0 * channels_first(each), 1e-5, tolerance, strict=True
                        )

    def test_weights_may_be_stored_as_float16_or_int8(self):
        values = np.arange(8).reshape(2, 1, 1, 4)
        for halves in (True, False):
            m = Lite(np.float32)
            x = m.input(1, 6, 8, 4)
            if halves:
                weights = m.op("DEQUANTIZE", [m.constant(values / 2, np.float16)], values.shape)
            else:
                weights = m.constant(values, np.int8, affine=([0.5, 0.5], [0, 0]))
            m.op("CONV_2D", [x, weights, -1], [1, 6, 8, 2], "Conv2D", strideH=1, strideW=1)
            self.assertRegex(self.header(m.bytes(), "--weights=inline"), r"channels_last.* weights\{0.0F, 0.5F, 1.0F")

    def test_float_operators_after_a_dequantize_stay_float(self):
        m = Lite(np.float32)
        x = m.op("DEQUANTIZE", [m.input(1, 6, 8, 4, dtype=np.int8)], [1, 6, 8, 4])
        weights = m.constant(np.ones((2, 1, 1, 4)), np.int8, affine=([0.5], [0]))
        y = m.op("CONV_2D", [x, weights, m.noise(2)], [1, 6, 8, 2], "Conv2D", strideH=1, strideW=1)
        for each in (y, m.op("LOGISTIC", [x], m.shape(x))):
            m.op("QUANTIZE", [each], m.shape(each), dtype=np.int8)
        self.assertNotRegex(self.header(m.bytes(), "--network"), "prepare|integer::")
        self.assertTrue((self.out / "model/conv_1.bias.npy").is_file())

    def test_quantize_rounds_ties_away_from_zero(self):
        m = Lite(np.float32)
        m.op("QUANTIZE", [m.input(1, 6)], [1, 6], affine=([0.5], [3]), dtype=np.int8)
        self.path.write_bytes(m.bytes())
        session = onnxruntime.InferenceSession(load(self.path, Given())[0].runnable().SerializeToString())
        (y,) = session.run(None, {"t0": np.float32([[0.25, -0.25, 1.25, -1.25, 0.24999999, 1e9]])})
        self.assertEqual(y.tolist(), [[4, 2, 6, 0, 3, 127]])

    def test_an_open_size_is_asked_for(self):
        m = model_of(np.float32, BOTH["conv"])
        for tensor in (0, -1):
            m.tensors[tensor].shapeSignature = [-1, -1, -1, m.shape(tensor)[3]]
        self.assert_fails(m.bytes(), "give --shape t0=1x4xNxN")
        self.assertIn("-> float 1x5x10x10", self.listing(None, "--shape", "t0=1x4x20x30"))
        self.assert_fails(model_of(np.float32, BOTH["reshape"]).bytes(), "fixes the sizes", "--shape", "t0=1x4x2x2")


PROGRAM = """
#include <cstdio>
#include "model.hpp"

model::network net;
kiln::static_tensor<model::network::src> src;
%(tensors)s
alignas(64) std::array<std::byte, kiln::scratch_bytes<model::network, kiln::pass::forward>()> scratch;

int main() {
  while (std::fread(src.data(), sizeof src[0], model::network::src::size(), stdin) > 0) {
    if (!net.forward({.src = src, %(arguments)s, .scratch = scratch}).ok()) return 1;
    %(writes)s
  }
}
"""


class Networks(LiteCase):
    def assert_equal_to_micro(self, m, tolerance):
        """From a header that needs no file, heap or exception. Tensors cross as TFLite's own bytes."""
        self.export(m.bytes(), "--network", "--weights", "inline")
        names = [f"dst{index}" for index in range(len(m.outputs()))] if len(m.outputs()) > 1 else ["dst"]
        parts = {
            "tensors": "\n".join(f"kiln::static_tensor<model::network::{name}> {name};" for name in names),
            "arguments": ", ".join(f".{name} = {name}" for name in names),
            "writes": "".join(
                f"std::fwrite({n}.data(), sizeof {n}[0], model::network::{n}::size(), stdout);" for n in names
            ),
        }
        (self.out / "main.cpp").write_text(PROGRAM % parts)
        program = self.compile(self.out / "main.cpp", "-fno-exceptions", "-DKILN_NO_HEAP")
        allocators = rb"\0(_Zn[wa][mj](?!Pv)|malloc|aligned_alloc|fopen)"  # With Pv, operator new is a placement.
        self.assertEqual(re.findall(allocators, program.read_bytes()), [])
        trials = list(run_micro(m.bytes(), 20))
        given = b"".join(x.tobytes() for x, _ in trials)
        written = io.BytesIO(subprocess.run([program], input=given, capture_output=True, check=True).stdout)
        for _, outputs in trials:
            for name, expected in zip(names, outputs, strict=True):
                actual = np.frombuffer(written.read(expected.nbytes), expected.dtype).reshape(expected.shape)
                np.testing.assert_allclose(1.0 * actual, expected, tolerance, tolerance, err_msg=name)

    def test_int8_has_micros_bits(self):
        layers = "conv", "dilated", "depthwise", "deconv", "deconv_odd", "deconv_valid", "max_pool", "avg_pool"
        others = [add for name, add in BOTH.items() if name not in layers]
        self.assert_equal_to_micro(
            model_of(np.int8, *share([BOTH[name] for name in layers], 2), *others, near_a_tie), 0
        )

    def test_float(self):
        self.assert_equal_to_micro(model_of(np.float32, *share([*BOTH.values(), *FLOAT.values()], 4)), 1e-5)

    def test_layers_load_and_prepare(self):
        m = model_of(np.int8, lambda m, x: m.dense(m.dense(x, 40), 3))
        for options in (["--weights", "inline"], [], ["--network"]) if ALL else ([],):
            self.export(m.bytes(), "--check", *options)
            result = self.run_check(self.compile(self.out / "model_check.cpp"))
            self.assertEqual(result.returncode, 0, result.stdout)


class Refusals(LiteCase):
    def test_what_kiln_lacks_is_named(self):
        m = Lite(np.int8)
        x = m.input(1, 6, 8, 4)
        y = m.op("L2_POOL_2D", [m.op("MUL", [x, x], m.shape(x), "Mul")], m.shape(x), "Pool2D")
        m.conv(m.op("RELU", [y], m.shape(x)), 2, (1, 1))
        listing = self.listing(m.bytes())
        self.assertRegex(listing, r"skipped tflite.L2_POOL_2D '1': kiln has no such operator\nconv_3: int8 1x4x6x8")
        self.assertIn("1 tflite.MUL of int8, 1 tflite.RELU that changes the scale of int8", listing)
        self.assert_fails(None, "cannot run 3 .*MUL of int8 '0'.*L2_POOL_2D '1'.*RELU", "--network")

    def test_a_nearest_resize_that_float_rounds_otherwise_is_refused(self):
        m = Lite(np.float32)
        m.move(
            "RESIZE_NEAREST_NEIGHBOR",
            m.input(1, 1, 2, 1),
            [m.constant([1, 82])],
            [1, 1, 82, 1],
            "ResizeNearestNeighbor",
        )
        ((x, (y,)),) = run_micro(m.bytes(), 1)
        self.assertEqual(y.flat[41], x.flat[0])  # Though 41 * 2 / 82 is 1.
        self.assertIn("picks other pixels", self.listing(m.bytes()))

    def test_damage_gets_one_line(self):
        self.assert_fails(b"version https://git-lfs.github.com/spec/v1\n", "not a TFLite model")
        m = model_of(np.int8, BOTH["conv"])
        data = m.bytes()
        for length in range(8, len(data) - 8, 1 if ALL else 13):
            self.assert_fails(data[:length], "cut off or damaged")
        m.tensors[-1].shape[1] += 1
        self.assert_fails(m.bytes(), "damaged: tensor 't3' has other sizes")
        m.operators[0].builtinOptions, m.operators[0].builtinOptionsType = None, 0
        self.assert_fails(m.bytes(), "damaged: CONV_2D '0' does not fit")

    def test_random_bytes_never_give_a_traceback(self):
        names = "depthwise", "deconv", "dense", "add", "mean", "pad", "avg_pool", "strided_slice"
        r = random.Random(SEED)
        for trial in range(4000 if ALL else 120):
            changed = bytearray(model_of(np.int8, BOTH[names[trial % len(names)]]).bytes())
            place = r.randrange(len(changed))
            changed[place] = r.choice((r.randrange(256), r.randrange(18), changed[place] ^ 1))
            self.out = self.folder / f"out{trial}"
            with self.subTest(seed=SEED, trial=trial):
                code, _, errors = self.run_on(bytes(changed), "-o", self.out, *["--network"] * r.randint(0, 1))
                self.assertEqual((errors.count("\n"), self.out.exists()), (code, code == 0))


if __name__ == "__main__":
    unittest.main()
