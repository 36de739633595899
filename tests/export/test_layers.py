"""Element types, folding, fusing, quantization and sizes: what the exporter decides, and that kiln agrees."""

import re
import unittest

import ml_dtypes
import numpy as np
import onnx
from support import ROOT, Builder, ExportCase, share

from kiln_export.errors import Reason  # isort: skip


def folded(b, kind="ConvTranspose", dtype=np.float32, name="folded"):
    shape = (4, 3, 3) if kind == "ConvTranspose" else (6, 2, 3)
    inputs = b.input([1, 4, 9], dtype), b.normal(*shape, dtype=dtype), b.normal(6, dtype=dtype)
    y = b.node(kind, *inputs, group=2, name=name)
    return b.node("LeakyRelu", b.batch_norm(y, 6, dtype, epsilon=0.25), alpha=0.3), y


def quantized(b, kind="ConvTranspose", activation=None, dst=np.uint8, axis=None, stored=np.int8, zero=0):
    x = b.node("DequantizeLinear", b.input([1, 4, 9], np.uint8), b.constant(0.02, "f"), b.constant(120, np.uint8))
    shape, usual = ((4, 3, 3), 1) if kind == "ConvTranspose" else ((6, 2, 3), 0)
    axis = usual if axis is None else axis
    limits = np.iinfo(stored)
    w = b.constant(np.linspace(limits.min, limits.max, 36)[b.random.permutation(36)].reshape(shape), stored)
    scales = b.constant(np.linspace(0.01, 0.02, shape[axis]), "f")
    w = b.node("DequantizeLinear", w, scales, b.constant([zero] * shape[axis], stored), axis=axis)
    bias = b.node("DequantizeLinear", b.constant(np.arange(6) * 900 - 2000, np.int32), b.constant(2e-4, "f"))
    y = b.node(kind, x, w, bias, group=2)
    y = b.node(activation, y) if activation else y
    return b.node("QuantizeLinear", y, b.constant(0.06, "f"), b.constant(100, dst)) if dst else y


def quantized_pool(b):
    pair = b.constant(0.5, "f"), b.constant(-20, np.int8)
    x = b.node("DequantizeLinear", b.input([1, 3, 7], np.int8), *pair)
    b.node("QuantizeLinear", b.node("AveragePool", x, kernel_shape=[3], pads=[2, 1], count_include_pad=1), *pair)


def clipped_norm(b, dtype):
    y = b.batch_norm(b.input([3, 5], dtype), 5, dtype)
    b.node("Clip", y, "", b.constant(0.5, dtype))


def weight_norm(b):
    v = b.normal(2, 3, 4)
    w = b.node("Mul", b.node("Div", v, b.node("ReduceL2", v, b.constant([1, 2]))), b.normal(2, 1, 1))
    b.node("ConvTranspose", b.input([1, 2, 5]), w, strides=[2])


def cast_weights(b):
    value = onnx.numpy_helper.from_array(b.random.standard_normal((3, 2, 2)).astype(np.float16))
    b.node("Conv", b.input([1, 2, 5]), b.node("Cast", b.node("Constant", value=value), to=onnx.TensorProto.FLOAT))


FLOATING = [
    lambda b: folded(b),
    lambda b: folded(b, "Conv"),
    lambda b: folded(b, dtype=np.float64),
    lambda b: clipped_norm(b, np.float16),
    lambda b: clipped_norm(b, np.float64),
    lambda b: b.node("AveragePool", b.input([1, 3, 7], ml_dtypes.bfloat16), kernel_shape=[3]),
    weight_norm,
    cast_weights,
    lambda b: b.node("Conv", b.input([1, 2, 7, 6]), b.normal(3, 2, 3, 2), strides=[2, 3], pads=[3, 0, 1, 1]),
    lambda b: b.node("Gemm", b.input([2, 5]), b.normal(3, 5), b.normal(3), transB=1),
    lambda b: b.node("GlobalAveragePool", b.input([1, 3, 4, 5])),
]
SHORT = [lambda b: folded(b, dtype=np.float16), lambda b: folded(b, "Conv", ml_dtypes.bfloat16)]
EIGHT_BIT = [
    lambda b: quantized(b, activation="Relu"),
    lambda b: quantized(b, "Conv", dst=np.int8, stored=np.uint8, zero=128),
    lambda b: quantized(b, dst=None),
    lambda b: b.node("MaxPool", b.input([1, 3, 7], np.uint8), kernel_shape=[3], pads=[1, 1]),
    quantized_pool,
]


class Compiled(ExportCase):
    def check(self, cases, *options):
        b = Builder()
        for add in cases:
            add(b)
        self.export(b, "--check", "--fold-batch-norm", "--fuse-activations", *options)
        self.assert_check_passes(len(cases))

    def test_inline_weights(self):
        cases = share(FLOATING, 1) + share(SHORT, 1) + share(EIGHT_BIT, 1)
        self.check(cases, "--weights", "inline", "--layout", "channels_last", "--dynamic-batch")

    def test_npy_weights(self):
        self.check(share(FLOATING + SHORT + EIGHT_BIT, 1), "--layout", "blocked8")


class Weights(ExportCase):
    def test_literals_give_the_same_bits(self):
        b = Builder()
        values = np.float32([0.1, -0.0, 1e-45, 3.4028235e38, 1e16, 1 / 3, np.inf, -np.inf, np.nan])
        b.node("ConvTranspose", b.input([1, 1, 4]), b.constant(values.reshape(1, 1, -1)))
        text = re.search(r"weights\{(.*?)\};", self.header(b, "--weights", "inline"))[1]
        text = text.replace("std::numeric_limits<float>::", "").replace("quiet_", "").replace("()", "")
        self.assertEqual(np.float32([each.rstrip("F") for each in text.split(", ")]).tobytes(), values.tobytes())

    def test_external_data_gives_the_same_files(self):
        b = Builder()
        folded(b, dtype=np.float16)
        weight_norm(b)
        self.export(b)
        expected = {path: data for path, data in self.contents().items() if self.out in path.parents}
        onnx.save(b.model(), self.path, save_as_external_data=True, location="weights.bin", size_threshold=0)
        self.export(None)
        self.assertLessEqual(expected.items(), self.contents().items())

    def test_folding_keeps_the_result(self):
        b = Builder()
        y = b.node("Conv", b.input([1, 1, 4]), b.constant([[[1, 2]], [[3, 4]]], "f"), b.constant([5, 6], "f"), name="a")
        given = [b.constant(each, "f") for each in ([2, -3], [1, 1], [1, 2], [15, 8])]  # Scale, shift, mean, variance.
        b.node("BatchNormalization", y, *given, epsilon=1.0)
        self.assertIn("Wrote 1 of 1", self.export(b, "--fold-batch-norm"))
        self.assertEqual(np.load(self.out / "model/conv_a.weights.npy").tolist(), [[[0.5, 1]], [[-3, -4]]])
        self.assertEqual(np.load(self.out / "model/conv_a.bias.npy").tolist(), [3, -3])

    def test_nothing_is_absorbed_unasked_or_if_another_needs_the_tensor(self):
        b = Builder()
        _, between = folded(b)
        self.assertNotIn(" + ", self.listing(b))
        self.assertEqual(self.listing(b, "--fold-batch-norm", "--fuse-activations").count(" + "), 2)
        self.assertNotIn(" + ", self.listing(b.model(outputs=[between]), "--fold-batch-norm"))
        b.node("Neg", between)
        self.assertNotIn(" + ", self.listing(b, "--fold-batch-norm"))

    def test_pytorchs_zero_bias_and_numbered_nodes(self):
        b = Builder()
        x, w = b.input([1, 1, 4]), b.normal(2, 1, 3)
        b.initializers[0].name = w = "up.0.weight"
        zero = b.node("CastLike", b.constant(0.0), x)
        b.node("Conv", x, w, b.node("Expand", zero, b.node("Shape", w, end=1)), name="node_conv1d_7")
        self.assertRegex(self.header(b, "--weights", "inline"), r"struct conv_up_0 .* bias\{0.0F, 0.0F\}")

    def test_functions_are_inlined(self):
        b = Builder()
        b.node("Down", b.input([1, 2, 8]), domain="custom")
        model = b.model()
        body = [onnx.helper.make_node("MaxPool", ["a"], ["b"], kernel_shape=[2], strides=[2])]
        model.functions.append(onnx.helper.make_function("custom", "Down", ["a"], ["b"], body, model.opset_import[:1]))
        self.assertIn("-> float 1x2x4", self.listing(model))


class Quantized(ExportCase):
    def test_a_pair_becomes_an_8_bit_layer(self):
        b = Builder()
        quantized(b, activation="Relu", dst=np.int8)
        text = self.header(b)
        self.assertIn("kiln::deconv<src, config, std::int8_t>", text)
        self.assertIn(".activation = kiln::relu", text)
        self.assertIn("src_affine{.scale = 0.02F, .zero_point = 120}", text)
        self.assertIn("weight_scales{0.01F, 0.015F, 0.02F, 0.01F, 0.015F, 0.02F}", text)
        self.assertIn("dst_affine{.scale = 0.06F, .zero_point = 100}", text)

    def test_weights_that_int8_cannot_hold_stay_float(self):
        for cause, options in (("several scales", {"axis": 0}), ("do not fit int8", {"zero": 3})):
            b = Builder()
            quantized(b, **options)
            self.assertRegex(self.listing(b), f"float 1x4x9 -> float 1x6x11.*\n.*floating point.*{cause}")

    def test_float_weights_behind_a_pair_are_quantized(self):
        b = Builder()
        pair = b.constant(0.5, "f"), b.constant(0, np.int8)
        x, w = b.input([1, 1, 4]), b.constant([[[0.25, 0.75, -100]]], "f")
        b.node(
            "ConvTranspose", *(b.node("DequantizeLinear", b.node("QuantizeLinear", t, *pair), *pair) for t in (x, w))
        )
        self.assertIn("<std::int8_t, 3> weights{0, 2, -128}", self.header(b.model(opset=13), "--weights", "inline"))


class Sizes(ExportCase):
    def chain(self, shape):
        b = Builder()
        y = b.node("ConvTranspose", b.input(shape), b.normal(2, 3, 4), strides=[2], name="up")
        b.node("MaxPool", b.node("Relu", y), kernel_shape=[2], strides=[2], name="down")
        return b

    def test_symbolic_axes(self):
        b = self.chain(["batch", 2, "a=b"])
        self.assertIn("give --size a=b=SIZE --size batch=SIZE", self.listing(b))
        self.assert_fails(b, "size is missing .*'up': give --size a=b=SIZE$", "--size", "batch=3")
        self.assertIn("-> float 3x3x6", self.listing(b, "--size", "batch=3", "--size", "a=b=5"))
        self.assertIn("-> float Nx3x6", self.listing(b, "--dynamic-batch", "--size", "a=b=5"))

    def test_axes_without_names(self):
        for shape in ([1, 2, None], [1, 2, -1]):
            self.assert_fails(self.chain(shape), "give --shape x0=1x2xN$")
        for text in ("1x2x5", "1,2,5", "[1, 2, 5]"):
            self.assertIn("-> float 1x3x6", self.listing(None, "--shape", f"x0={text}"))

    def test_an_inner_tensor_takes_a_shape_or_what_the_model_declares(self):
        b = Builder()
        b.node("MaxPool", b.node("Unknown", b.input([1, 2, 8]), domain="custom"), kernel_shape=[2])
        self.assert_fails(b, r"give --shape t0=NxCx\.\.\.$")
        self.assertIn("-> float 1x2x4", self.listing(b, "--shape", "t0=1x2x5"))
        model = b.model()
        model.graph.value_info.append(onnx.helper.make_tensor_value_info("t0", onnx.TensorProto.DOUBLE, [1, 2, "n"]))
        self.assertIn("-> double 1x2x6", self.listing(model, "--size", "n=7"))

    def test_stale_declarations_do_not_count(self):
        model = self.chain([1, 2, 5]).model()
        model.graph.value_info.append(onnx.helper.make_tensor_value_info("t1", onnx.TensorProto.FLOAT, [1, 3, 99]))
        self.assertIn("-> float 1x3x6", self.listing(model))

    def test_selection(self):
        b = self.chain([1, 2, 5])
        for pattern in ("MaxPool", "down", "d?wn", "max_pool_*"):
            self.assertRegex(
                self.listing(b, "--select", pattern), r"\Amax_pool_down: .*\nLeft to .*: 1 ConvTranspose, 1 Relu\n\Z"
            )


def refused_models():
    def pool(shape, dtype=np.float32, outputs=(), kernel=None, **attributes):
        b = Builder()
        kernel = kernel or [1] * (len(shape) - 2)
        b.node("MaxPool", b.input(shape, dtype), kernel_shape=kernel, extra_outputs=outputs, **attributes)
        return b.model(outputs=outputs)

    def conv(constant=True, **attributes):
        b = Builder()
        b.node("Conv", b.input([1, 1, 8]), b.normal(1, 1, 2) if constant else b.input([1, 1, 2]), **attributes)
        return b

    def norm(**attributes):
        b = Builder()
        b.batch_norm(b.input([1, 2, 3]), 2, **attributes)
        return b

    def one(add):
        b = Builder()
        add(b)
        return b

    def weights(add):
        return one(lambda b: b.node("Conv", b.input([1, 1, 8]), add(b)))

    unused = conv().model(outputs=["x0"])
    del unused.graph.output[0]
    branching = Builder()
    inner = onnx.helper.make_node("MaxPool", [branching.input([1, 1, 4])], ["y"], kernel_shape=[2])
    branch = onnx.helper.make_graph([inner], "branch", [], [onnx.helper.make_empty_tensor_value_info("y")])
    branching.node("If", branching.input([], bool), then_branch=branch, else_branch=branch)
    return {
        Reason.INDICES: pool([1, 1, 4], outputs=["indices"]),
        Reason.OPERATOR: one(lambda b: b.node("LpPool", b.input([1, 1, 4]), kernel_shape=[2])),
        Reason.TRAINING: norm(training_mode=1),
        Reason.PER_POSITION: norm(spatial=0),
        Reason.TOO_MANY_AXES: pool([1, 1, 2, 2, 2, 2]),
        Reason.NOT_DENSE: one(lambda b: b.node("Gemm", b.input([2, 3]), b.normal(2, 4), transA=1)),
        Reason.NEGATIVE_PADDING: conv(pads=[-1, 0]),
        Reason.EMPTY: pool([1, 1, 4], kernel=[5]),
        Reason.EMPTY_WINDOW: pool([1, 1, 2], kernel=[2], dilations=[3], pads=[2, 2]),
        Reason.TOO_LARGE: pool([1, 1, 2**31, 2**31]),
        Reason.ELEMENT: pool([1, 1, 4], np.int32),
        Reason.NOT_CONSTANT: conv(constant=False),
        Reason.ATTRIBUTE: conv(flavour=1),
        Reason.SUBGRAPH: branching,
        Reason.FOLDING: weights(lambda b: b.node("ConstantOfShape", b.constant([1, 100_000, 100_000]))),
        Reason.OVERFLOW: weights(lambda b: b.node("Cast", b.constant([[[1e39]]]), to=onnx.TensorProto.FLOAT)),
        Reason.CONSTANT: one(lambda b: b.node("MaxPool", b.normal(1, 1, 4), kernel_shape=[2])),
        Reason.UNUSED: unused,
    }


class Refusals(ExportCase):
    def test_each_is_named_and_in_the_manual(self):
        manual = (ROOT / "docs/export.md").read_text()
        models = refused_models()
        for reason in Reason:
            with self.subTest(reason.name):
                self.assertIn(f"| {reason.value} |", manual)
                if reason is Reason.SETTING:  # Only a whole network has nodes with such settings.
                    b = Builder()
                    b.node("Resize", b.input([1, 1, 4]), "", b.constant([1, 1, 2], "f"), mode="cubic")
                    self.assert_fails(b, reason.value, "--network")
                    continue
                self.assertRegex(self.listing(models[reason]), rf"^skipped \w+ '\w+': {reason.value}")
                self.assert_fails(models[reason], f"cannot express .*{reason.value}")

    def test_the_other_layers_are_written(self):
        b = Builder()
        y = b.node("Conv", b.input([1, 1, 8]), b.normal(1, 1, 2), strides=[2], name="odd", flavour=1)
        b.node("MaxPool", y, kernel_shape=[2], extra_outputs=["unused"])
        self.assert_fails(b, "cannot express Conv 'odd'", "--select", "odd", "--select", "MaxPool")
        self.assertRegex(self.export(b), "skipped Conv 'odd'.*\n.*-> float 1x1x3.*\nWrote 1 of 2")


if __name__ == "__main__":
    unittest.main()
