"""What the exporter fuses, refuses and prints. None of it needs a compiler."""

import re
import unittest

import numpy as np
import onnx
from networks import Builder, NetworkCase
from simulator import Machine


class FusionTests(NetworkCase):
    def calls(self, model, *options):
        """The functions that the body calls, without their namespaces or the layers' own names."""
        text = self.header(model, "--network", *options).split("memory.open")[1].split("private:")[0]
        return re.findall(r"s = (?:kiln|layers)::([a-z]+)", text)

    def test_a_residual_block_is_its_convolutions(self):
        b = Builder()
        x = b.node("Conv", b.input([1, 3, 8, 8]), b.normal(8, 3, 1, 1))
        y = b.node("Pad", x, b.constant([0, 0, 2, 0, 0, 0, 0, 2], np.int64))
        y = b.batch_norm(b.node("Conv", y, b.normal(8, 8, 3, 3)), 8)
        y = b.node("ConvTranspose", b.node("Mul", y, b.node("Sigmoid", y)), b.normal(8, 8, 3, 3))
        y = b.node("Slice", y, *(b.constant(each, np.int64) for each in ([1, 1], [-1, -1], [2, 3])))
        b.node("Conv", b.node("Relu", b.node("Add", x, y)), b.normal(3, 8, 1, 1))
        self.assertEqual(self.calls(b), ["conv", "conv", "deconv", "conv"])

    def test_concatenations_and_views_cost_no_call(self):
        b = Builder()
        x = b.input([1, 8, 8])
        y = b.node("Relu", b.node("Concat", *(b.node("Conv", x, b.normal(8, 8, 3)) for _ in "ab"), axis=1))
        y = b.node("Tanh", b.node("MatMul", b.node("Transpose", y, perm=[0, 2, 1]), b.normal(16, 8)))
        b.node("Transpose", y, perm=[0, 2, 1])
        self.assertEqual(self.calls(b), ["conv", "conv", "dense"])

    def test_a_dense_block_copies_nothing(self):
        b = Builder()
        parts = [b.node("Conv", b.input([1, 8, 8]), b.normal(8, 8, 1))]
        for count in range(1, 5):
            parts.append(b.node("Conv", b.node("Concat", *parts, axis=1), b.normal(8, 8 * count, 1)))
        self.assertEqual(self.calls(b), ["conv"] * 5)

    def test_a_chain_of_arithmetic_is_one_pass(self):
        b = Builder()
        x = b.input([1, 8, 8])
        y = b.node("Exp", b.node("Sub", x, b.input([1, 8, 1])))
        b.node("Div", b.node("Mul", y, x), b.node("Sqrt", y))
        self.assertEqual(self.calls(b), ["elementwise"])

    def test_a_gemm_of_higher_rank_works_on_its_last_axis(self):
        b = Builder()
        x, weights = (b.random.standard_normal(shape, np.float32) for shape in ((2, 3, 5), (7, 5)))
        b.node("Gemm", b.input(x.shape), b.constant(weights), transB=1)
        writer = self.built(b.model(onnx.defs.onnx_opset_version()))
        self.assert_close(*Machine(writer).forward({"x0": x}), x @ weights.T)

    def test_totals(self):
        b = Builder()
        y = b.node("Conv", b.input([1, 2, 18]), b.normal(8, 2, 3), b.normal(8))
        b.node("ConvTranspose", y, b.normal(8, 1, 4), strides=[2])
        lines = self.listing(b, "--network").splitlines()
        self.assertEqual(lines[2], "2 nodes in 2 calls: 352 bytes of weights, 1,280 multiply-adds")
        self.assertRegex(lines[3], "^Arena: 512 bytes")

    def test_an_inner_shape_cuts_the_model(self):
        b = Builder()
        y = b.node("Einsum", b.input([1, 2, 5]), equation="abc->abc")
        b.node("Conv", y, b.normal(8, 2, 3))
        self.assertIn("dst: float 1x8x7", self.export(b, "--network", "--shape", f"{y}=1x2x9", "--check"))

    def test_a_model_s_text_stays_text(self):
        b = Builder()
        hostile = '*/ "\\\n#error ${name} ??/ %s é'
        b.node("Conv", b.input([1, 2, 5], name=hostile), b.normal(8, 2, 3), name=hostile)
        self.export(b, "--network", "--check")
        for file in ("model.hpp", "model_check.cpp"):
            self.assertNotRegex((self.out / file).read_text(), r'#error|\*/ "|\?\?|\$|\\\n')


class RefusalTests(NetworkCase):
    def test_every_node_is_named(self):
        b = Builder()
        y = b.node("Einsum", b.input([1, 2, 4, 4]), name="first", equation="abcd->abcd")
        y = b.node("Resize", y, "", b.constant([1, 1, 2, 2], np.float32), name="second", mode="cubic")
        y = b.node("Conv", y, b.input([2, 2, 1, 1]), name="third")
        b.node("Relu", b.node("Mystery", y, name="fourth", domain="custom"))
        pattern = r"4 of .*'first': kiln has no such.*'second'.*'cubic'.*'third': a parameter is not.*'fourth'"
        self.assert_fails(b, pattern, "--network")

    def test_sizes_and_options(self):
        b = Builder()
        b.node("Relu", b.input(["batch", 2, 4]))
        self.assert_fails(b, "give --size batch=SIZE", "--network")
        self.assert_fails(b, "a fixed batch", "--network", "--dynamic-batch")
        self.assert_fails(b, "not allowed with", "--network", "--stream")

    def test_what_needs_the_whole_input_says_why(self):
        def numbers(b, *values):
            return (b.constant(each, np.int64) for each in values)

        cases = {
            "reduces over the whole axis": lambda b, x: b.node("Mul", x, b.node("GlobalAveragePool", x, name="it")),
            "reduces over the": lambda b, x: b.node("InstanceNormalization", x, b.normal(2), b.normal(2), name="it"),
            "pads circularly": lambda b, x: b.node("Pad", x, *numbers(b, [0, 0, 1] * 2), mode="wrap", name="it"),
            "counts from the end": lambda b, x: b.node("Slice", x, *numbers(b, [-3], [99], [2]), name="it"),
            "has a constant for each position": lambda b, x: b.node("Add", x, b.normal(8), name="it"),
            "concatenates along": lambda b, x: b.node("Concat", x, x, axis=2, name="it"),
            "splits or merges": lambda b, x: b.node("Reshape", x, *numbers(b, [1, 4, 4]), name="it"),
            "leaves padding out": lambda b, x: b.node("AveragePool", x, kernel_shape=[3], pads=[1, 1], name="it"),
        }
        for cause, add in cases.items():
            b = Builder()
            add(b, b.input([1, 2, 8]))
            for option in ("--stream", "--tiles"):
                with self.subTest(cause, option=option):
                    self.assert_fails(b, f"'it' {cause}", option)

    def test_a_chunk_or_tile_that_is_too_small(self):
        b = Builder()
        b.node("Conv", b.input([1, 2, 3]), b.normal(2, 2, 5), strides=[2], pads=[2, 2])
        self.assert_fails(b, "gets 3 frames a chunk, and needs a multiple of 2", "--stream")
        self.assert_fails(b, "a tile of 3 .* at least 5", "--tiles")


if __name__ == "__main__":
    unittest.main()
