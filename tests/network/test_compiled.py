"""Compiles what the exporter writes, and runs it."""

import contextlib
import io
import unittest

import numpy as np
import onnx
from drawn import Drawer
from networks import ALL, SEED, Builder, NetworkCase, reference
from onnxruntime import quantization

from kiln_export.errors import ExportError  # isort: skip


def row(*values):
    return np.array(values, np.float32).reshape(1, 1, -1)


def small_unet(shape):
    """A strided convolution, a pool, a linear resize, a concatenation, a reflection and a residual."""
    b, ones = Builder(), [1] * (len(shape) - 2)
    kernel, twos = [3] * len(ones), [2] * len(ones)
    x = b.input([*shape[:2], *(f"axis{i}" for i in range(len(ones)))])
    skip = b.node("Elu", b.node("Conv", x, b.normal(8, shape[1], *kernel), b.normal(8), pads=ones * 2))
    y = b.node("MaxPool", skip, kernel_shape=kernel, strides=twos, pads=ones * 2)
    y = b.node("Resize", y, "", b.constant([1, 1, *twos], np.float32), mode="linear")
    y = b.node("Pad", b.node("Concat", skip, y, axis=1), b.constant([0, 0, *ones] * 2, np.int64), mode="reflect")
    y = b.node("Add", b.node("Conv", y, b.normal(8, 16, *kernel)), skip)
    b.node("ConvTranspose", y, b.normal(8, 2, *kernel), b.normal(2), strides=twos)
    return b.model(), [f"--size=axis{i}={size}" for i, size in enumerate(shape[2:])]


class CompiledTests(NetworkCase):
    def test_faults_of_other_projects(self):
        b = Builder()
        inputs = [row(-1, -2, -3, -4), row(1, 2), row(-1, 2, -3), row(1, 2, 3, 4)]
        x = [b.input(each.shape) for each in inputs]
        # A max pool's own padding never wins, but zeros that a Pad adds may.
        padded = b.node("Pad", x[0], b.constant([0, 0, 1] * 2, np.int64))
        outputs = [b.node("MaxPool", padded, kernel_shape=[2], strides=[2])]
        # A batch norm is folded into weights that a second layer shares.
        three, statistics = b.constant(row(3)), [b.constant([each], np.float32) for each in (4, 0, 1, 3.5)]
        norm = b.node("BatchNormalization", b.node("Conv", x[1], three), *statistics, epsilon=0.5)
        outputs.append(b.node("Add", norm, b.node("Conv", b.node("Relu", x[1]), three)))
        # A buffer is needed again after a step that could have overwritten it.
        h = b.node("Conv", x[2], b.constant(row(2)))
        outputs.append(b.node("Add", b.node("Add", b.node("Relu", h), h), x[2]))
        for coordinates, rounding in (("asymmetric", "floor"), ("half_pixel", "round_prefer_ceil")):
            modes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
            outputs.append(b.node("Resize", x[3], "", "", b.constant([1, 1, 6], np.int64), **modes))
        expected = [0, -2, 0], [7, 16], [-3, 10, -9], [1, 1, 2, 3, 3, 4], [1, 2, 2, 3, 4, 4]
        program = self.checked(b.model(outputs=outputs), "--network", "--weights", "inline", expected=expected)
        for i, values in enumerate(inputs):
            np.save(self.out / "model" / f"check.src{i}.npy", values)
        # The steps' recorded values belong to other inputs now. The last line is about the outputs.
        self.assertRegex(self.run_check(program).stdout, r"the whole network has an error of 0\n")

    def test_check_names_the_first_step_that_differs(self):
        b = Builder()
        y = b.node("Conv", b.input([1, 8, 9]), b.normal(8, 8, 1), name="sound")
        y = b.node("Conv", b.node("Conv", y, b.normal(8, 8, 1), name="spoiled"), b.normal(8, 8, 1), name="later")
        program = self.checked(b, "--network", "--layout", "blocked8")
        self.assertRegex(self.assert_passes(program), r"ok +\d+\.\d% +[\d.]+ us +Conv 'sound'")
        np.save(self.out / "model" / "conv_spoiled.weights.npy", np.ones((8, 8, 1), np.float32))
        result = self.run_check(program)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, r"(?s)FAILED[^\n]*spoiled.*\nok [^\n]*later.*first step .* is Conv 'spoiled'\n")

    def test_calls(self):
        b = Builder()
        y = b.node("Relu", b.node("Conv", b.input([1, 8, 200]), b.normal(64, 8, 9), b.normal(64)))
        y = b.node("Conv", b.node("Softmax", y, axis=1), b.normal(256 if ALL else 8, 64, 1))  # The most for flash.
        b.node("Add", y, b.normal(192))
        x = np.random.default_rng(SEED).standard_normal((1, 8, 200), np.float32)
        (expected,) = reference(b.model(), {"x0": x})
        for weights, *flags in (["npy"], ["inline", "-DKILN_NO_HEAP"]):
            self.export(b, "--network", "--weights", weights)
            self.assert_close(self.piped(self.driver("calls", *flags), x).reshape(expected.shape), expected)

    def test_drawn_networks(self):
        for seed in range(SEED * 100, SEED * 100 + (12 if ALL else 1)):
            with self.subTest(seed=seed):
                shape = [[1, 8, 6, 8], [2, 3, 12], [1, 3, 4, 6, 4]][seed % 3]
                sizes = [f"--size=axis{i}={size}" for i, size in enumerate(shape[2:])]
                layout = ["channels_first", "channels_last"][seed % 2]
                model = Drawer(seed, shape).draw(14).finished()
                self.assert_passes(self.checked(model, "--network", "--layout", layout, *sizes))

    def assert_streams(self, model, sizes, shape):
        self.export(model, "--stream", "--layout", "channels_last", *sizes)
        program = self.driver("pushes")
        for chunks in (1, 7):
            x = np.random.default_rng(SEED).standard_normal((1, shape[1], chunks * shape[2]), np.float32)
            (expected,) = reference(model, {"x0": x})
            self.assert_close(self.piped(program, x[0].T), np.tile(expected[0].T.reshape(-1), 2))

    def test_streams(self):
        self.assert_streams(*small_unet([1, 3, 4]), [1, 3, 4])
        for seed in range(SEED * 100, SEED * 100 + 6 * ALL):
            model = Drawer(seed, [1, 3, 16], local=True).draw(8).finished()
            with self.subTest(seed=seed), contextlib.suppress(ExportError):
                self.built(model, "stream", shape=[1, 3, 16])
                self.assert_streams(model, ["--size=axis0=16"], [1, 3, 16])

    def test_tiles(self):
        model, sizes = small_unet([1, 3, 24, 32])
        self.assertIn("takes the sizes 2, 4, 6...", self.export(model, "--tiles", *sizes))
        program = self.driver("picture")
        for size in ((2, 2), (24, 32), (26, 6), (50, 78)):
            x = np.random.default_rng(SEED).standard_normal((1, 3, *size), np.float32)
            (expected,) = reference(model, {"x0": x})
            self.assert_close(self.piped(program, x, *size).reshape(expected.shape), expected)

    def test_checks_of_a_stream_and_of_tiles(self):
        for kind, shape in (("--stream", [1, 3, 16]), ("--tiles", [1, 3, 32]))[: 1 + ALL]:
            model, sizes = small_unet(shape)
            self.assert_passes(self.checked(model, kind, *sizes))

    def test_half_precision(self):
        b, half = Builder(), {"dtype": np.float16}
        x = b.input([1, 8, 12], np.float16)
        y = b.batch_norm(b.node("Conv", x, b.normal(8, 8, 3, **half), pads=[1, 1]), 8, **half)
        y = b.node("Mul", b.node("Add", b.node("PRelu", y, b.normal(8, 1, **half)), x), b.normal(12, **half))
        b.node("Cast", b.node("InstanceNormalization", y, b.normal(8, **half), b.normal(8, **half)), to=1)
        self.assert_passes(self.checked(b, "--network"))

    def test_quantized(self):
        b = Builder()
        x = b.input([1, 4, 8, 8])
        y = b.node("Relu", b.node("Conv", x, b.normal(4, 4, 3, 3), b.normal(4), pads=[1] * 4))
        y = b.node("MaxPool", b.node("Concat", b.node("Add", x, y), y, axis=1), kernel_shape=[2, 2], strides=[2, 2])
        b.node("Gemm", b.node("Flatten", y), b.normal(5, 128), b.normal(5), transB=1)
        inputs = ({x: b.random.standard_normal((1, 4, 8, 8), np.float32)} for _ in range(8))
        source = type("Source", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(inputs, None)})
        onnx.save(onnx.shape_inference.infer_shapes(b.model(21)), self.folder / "float.onnx")
        with contextlib.redirect_stderr(io.StringIO()):
            quantization.quantize_static(self.folder / "float.onnx", self.path, source(), per_channel=True)
        self.assert_passes(self.checked(None, "--network"))
        self.assertEqual((self.out / "model.hpp").read_text().count(".quantization ="), 2)


if __name__ == "__main__":
    unittest.main()
