"""Graphs as exporters and editors leave them: computed constants, stale shapes, odd orders, and folding's limits."""

import os
import subprocess
import sys
import tracemalloc
import unittest

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
from support import ROOT, Builder, ExportCase


def parsed(inputs, nodes, declared="", /, opset=18, **constants):
    """A model in ONNX's text format, with the output y. Python's reals become float."""
    imports = f'"": {opset}, "com.microsoft": 1, "custom": 1'
    notes = f"<{declared}>" if declared else ""
    model = onnx.parser.parse_model(
        f"<ir_version: 9, opset_import: [{imports}]> g ({inputs}) => (y) {notes} {{{nodes}}}"
    )
    for name, value in constants.items():
        array = value if isinstance(value, np.ndarray) else np.array(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def ramp(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape)).reshape(shape) - 5).astype(dtype)


class Case(ExportCase):
    def parameter(self, model, member, *options):
        self.export(model, *options)
        (path,) = (self.out / "model").glob(f"*_y.{member}.npy")
        return np.load(path)


class Shapes(Case):
    def test_stale_declarations_never_size_a_layer(self):
        nodes = 'a = Neg(x)  s = Concat<axis=0>(p, q)  b = Resize(a, "", s)  y = GlobalMaxPool(b)'
        stale = "float[1,2,4] a, float[1,2,12] b"
        constants = {"p": [1.0, 1.0], "q": [3.0]}
        self.assertIn("float 1x2x15 ->", self.listing(parsed("float[1,2,5] x", nodes, stale, **constants)))
        self.assert_fails(parsed("float[1,2,T] x", nodes, stale, **constants), "give --size T=SIZE")
        after_custom = parsed("float[1,2,5] x", "a = Neg(x)  b = custom.Odd(a)  y = GlobalMaxPool(b)", stale)
        self.assert_fails(after_custom, "give --shape b=")

    def test_pads_slices_and_views_may_be_computed(self):
        pads = """z = ConstantOfShape<value=int64[1] {0}>(two)  c = Concat<axis=0>(z, z, ends)  r = Reshape(c, pairs)
                  t = Transpose(r)  p = Reshape(t, flat)  a = Pad<mode="edge">(x, p)"""
        half = "s = Shape(x)  n = Gather(s, two)  h = Div(n, two)  a = Slice(x, h, n, two)"
        view = "s = Shape<end=1>(x)  t = Concat<axis=0>(s, flat, one)  a = Reshape(x, t)"
        constants = {"one": [1], "two": [2], "ends": [3, 1], "pairs": [3, 2], "flat": [-1]}
        for nodes, expected in ((pads, "2x3x11"), (half, "2x3x4"), (view, "2x21x1")):
            model = parsed("float[n,3,7] x", f"{nodes}  y = GlobalMaxPool(a)", **constants)
            self.assertIn(f"float {expected} ->", self.listing(model, "--size", "n=2"))
            self.assert_fails(model, "give --size n=SIZE", "--network")

    def test_a_branch_on_a_size_is_taken(self):
        nodes = """n = Size(x)  big = Greater(n, six)
                   y = If(big)<then_branch = a () => (p) {p = GlobalMaxPool(x)},
                               else_branch = b () => (q) {q = GlobalAveragePool(x)}>"""
        self.assertRegex(self.listing(parsed("float[1,1,7] x", nodes, six=6)), r"\Aglobal_max_pool\w*: float 1x1x7")

    def test_a_shape_holds_behind_an_identity(self):
        model = parsed("float[1,2,T] x", "a = Identity(x)  y = GlobalMaxPool(a)")
        self.assertIn("float 1x2x9 ->", self.listing(model, "--shape", "a=1x2x9"))

    def test_nodes_may_stand_in_any_order_but_not_in_a_cycle(self):
        model = parsed("float[1,2,4] x", "y = GlobalMaxPool(b)  b = Neg(a)  a = ConvTranspose(x, w)", w=ramp(2, 3, 2))
        self.assertRegex(self.listing(model), r"\Adeconv_a: .*\nglobal_max_pool_y: float 1x3x5")
        self.export(model, "--network", "--check")
        self.assert_fails(parsed("float[1,2,4] x", "a = Add(x, y)  y = GlobalMaxPool(a)"), "damaged: .*cycle")

    def test_a_negative_pad_at_the_end_is_output_padding(self):
        model = parsed("float[1,1,4] x", "y = ConvTranspose<strides=[4], pads=[1,-2]>(x, w)", w=ramp(1, 1, 2))
        self.assertRegex(self.header(model, "--check"), r"1, 1, 15>;.* \.pre_padding = 1, \.output_padding = 2\}")
        self.export(model, "--network", "--check")
        np.testing.assert_array_equal(*(np.load(self.out / f"model/{each}.dst.npy") for each in ("check", "deconv_y")))


class Constants(Case):
    def test_weights_may_come_through_any_operator(self):
        v = ramp(2, 1, 3)
        for nodes, expected in {
            "t = Transpose<perm=[0,2,1]>(v)  w = MatMul(v, t)": v @ v.swapaxes(1, 2),
            "t = Tile(v, repeats)  m = Greater(t, zero)  w = Where(m, t, zero)": np.maximum(np.tile(v, (1, 1, 2)), 0),
            "a, w = Split<num_outputs=2>(v)": v[1:],
            "e = Exp(v)  s = ReduceSum(e)  w = Div(e, s)": np.exp(v) / np.exp(v).sum(),
            "h = Cast<to=10>(v)  w = CastLike(h, x)": v,
            "w = Conv(v, v)  unused = Neg(w)": None,
        }.items():
            with self.subTest(nodes):
                channels = 2 if expected is None else 1
                expected = (v[:, 0] @ v[:, 0].T)[..., None] if expected is None else expected
                model = parsed(f"float[1,{channels},8] x", f"{nodes}  y = Conv(x, w)", v=v, repeats=[1, 1, 2], zero=0.0)
                np.testing.assert_allclose(self.parameter(model, "weights"), expected, rtol=1e-6)

    def test_nodes_that_read_only_a_type_or_a_size_do_not_stop_folding_or_fusing(self):
        nodes = """y = Conv(x, w)  c = Shape<start=1, end=2>(y)  a = CastLike(one, y)  ones = Expand(a, c)
                   n = BatchNormalization<epsilon=3.0>(y, ones, ones, ones, ones)  top = CastLike(six, n)
                   z = Clip(n, "", top)"""
        model = parsed("float[1,1,4] x", nodes, w=ramp(2, 1, 2), one=[1], six=6)
        model.graph.output[0].name = "z"
        options = "--fold-batch-norm", "--fuse-activations"
        self.assertRegex(self.header(model, *options), r"kiln::clamp\(-.*infinity\(\), 6.0F\)")
        np.testing.assert_array_equal(self.parameter(model, "weights", *options), ramp(2, 1, 2) / 2)

    def test_every_stored_type_is_read_exactly(self):
        values = np.float32([[[1, -2, 0.5, 3]]])
        for dtype in (ml_dtypes.bfloat16, np.float16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2):
            model = parsed("float[1,1,4] x", "w = Cast<to=1>(v)  y = Conv(x, w)", opset=21, v=values.astype(dtype))
            np.testing.assert_array_equal(self.parameter(model, "weights"), values)

    def test_an_old_onnx_is_named(self):
        (self.folder / "onnx-1.17.0.dist-info").mkdir()
        (self.folder / "onnx-1.17.0.dist-info/METADATA").write_text("Name: onnx\nVersion: 1.17.0\n")
        environment = os.environ | {"PYTHONPATH": f"{self.folder}{os.pathsep}{ROOT / 'tools'}"}
        result = subprocess.run([sys.executable, "-m", "kiln_export"], env=environment, capture_output=True, text=True)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"\Aexport: onnx>=1.19 is needed, and Python has 1.17.0.*\n\Z")

    def test_parameters_that_overflow_are_refused(self):
        nodes = "h = Cast<to=10>(v)  w = Neg(h)  y = Conv(x, w)"
        self.assert_fails(parsed("float16[1,1,4] x", nodes, v=[[[1.0, 7e4]]]), "overflows its type: 'w' as float16")
        b = Builder()
        b.node("BatchNormalization", b.input([1, 1, 4]), *(b.constant([each]) for each in (1.0, 0.0, 0.0, 1e60)))
        self.assert_fails(b, "overflows its type: 1e.60 as float")

    def test_a_batch_norm_whose_bias_would_overflow_is_not_folded(self):
        nodes = "a = Conv(x, w)  y = BatchNormalization(a, big, one, big, one)"
        model = parsed("float[1,1,4] x", nodes, w=[[[1.0]]], one=[1.0], big=[1e30])
        self.assertIn("is not folded", self.listing(model, "--fold-batch-norm"))


class Limits(Case):
    def test_a_small_file_cannot_ask_for_much_memory_or_time(self):
        doubling = "a0 = ConstantOfShape(wide)" + "".join(f" a{i + 1} = Concat<axis=0>(a{i}, a{i})" for i in range(40))
        copies = " ".join(f"b{i} = Neg(a)" for i in range(9))
        chain = "a0 = Neg(v)" + "".join(f" a{i + 1} = Neg(a{i})" for i in range(600))
        constants = {"huge": [1, 10**5, 10**5], "many": [2] * 40, "wide": [1, 2**11, 2**11], "v": ramp(1, 1, 2)}
        for nodes, cause in {
            "w = ConstantOfShape(huge)": "makes 10000000000 elements",
            "w = Tile(v, huge)": "makes 20000000000 elements",
            "w = ConstantOfShape(many)": "unknown size",
            f"{doubling} w = Neg(a40)": "Concat 'a2' makes 16777216 elements",
            f"a = ConstantOfShape(wide)  {copies}  w = Sum(a, b8, b7, b6, b5, b4, b3, b2, b1, b0)": "Neg .* are left",
            "a = ConstantOfShape(wide)  w = MatMul(a, a)": "too much arithmetic",
            f"{chain} w = Neg(a600)": "more than 500",
        }.items():
            with self.subTest(cause):
                tracemalloc.start()
                self.addCleanup(tracemalloc.stop)
                self.assert_fails(parsed("float[1,1,4] x", f"{nodes}  y = Conv(x, w)", **constants), cause)
                self.assertLess(tracemalloc.get_traced_memory()[1], 2**28)

    def test_layers_that_do_not_need_the_constant_are_written(self):
        model = parsed("float[1,1,1] x", "a = GlobalMaxPool(x)  m = ConstantOfShape(s)  y = Mul(a, m)", s=[10**5] * 2)
        self.assertIn("1 ConstantOfShape, 1 Mul\nWrote 1 of 1", self.export(model))

    def test_functions_cannot_multiply_without_end(self):
        def calling(callees):
            model = parsed("float[1,1,4] x", "y = custom.F0(x)")
            for index, callee in enumerate(callees):
                body = [onnx.helper.make_node(callee, [a], [b], domain="custom") for a, b in ("ab", "bc")]
                model.functions.append(onnx.helper.make_function("custom", f"F{index}", "a", "c", body, []))
            return model

        self.assert_fails(calling(f"F{index + 1}" for index in range(60)), "more than 200000 nodes")
        self.assert_fails(calling(["F1", "F0"]), "calls itself")


class Quantized(Case):
    def model(self, weights, prefix="", opset=18):
        nodes = f"""a = {prefix}DequantizeLinear(x, step)  d = {prefix}DequantizeLinear<axis=2>(q, scales)  {weights}
                    y = Conv(a, w)  z = {prefix}QuantizeLinear(y, step, zero)"""
        constants = {"q": ramp(3, 2, 2, dtype=np.int8), "scales": [0.5, 0.25], "step": 0.1, "zero": np.int8(3)}
        model = parsed("int8[1,2,8] x", nodes, opset=opset, **constants)
        model.graph.output[0].name = "z"
        return model

    def test_rearranged_weights_keep_their_integers_and_scales(self):
        turned = ramp(3, 2, 2).T
        for weights, prefix, opset, copies in (
            ("w = Transpose(d)", "", 13, 1),
            ("w = Transpose(d)", "com.microsoft.", 11, 1),
            ("t = Transpose(d)  i = Identity(t)  c = Cast<to=1>(i)  w = Concat<axis=0>(c, t)", "", 21, 2),
        ):
            with self.subTest(weights):
                model = self.model(weights, prefix, opset)
                self.assertIn(f"weight_scales{{{', '.join(['0.5F, 0.25F'] * copies)}}}", self.header(model))
                self.assertRegex(self.listing(model), r"int8 1x2x8 -> int8")
                np.testing.assert_array_equal(self.parameter(model, "weights"), np.tile(turned, (copies, 1, 1)))

    def test_a_layer_that_stays_in_floating_point_says_why(self):
        self.assertIn(
            "since its weights pass through Exp 'w'", self.listing(self.model("t = Transpose(d)  w = Exp(t)"))
        )
        constants = {"q": ramp(1, 1, 2, dtype=np.int8), "v": ramp(1, 1, 2), "s": 0.5}
        model = parsed("float[1,1,4] x", "w = DequantizeLinear(q, s)  y = Conv(x, w)", **constants)
        self.assertIn("since its input is not 8-bit", self.listing(model))
        model = parsed("int8[1,1,4] x", "a = DequantizeLinear(x, s)  y = Conv(a, v)", **constants)
        self.assertIn("since its weights are not quantized", self.listing(model))

    def test_a_pool_has_8_bits_between_equal_scales(self):
        nodes = "a = DequantizeLinear(x, s, z)  b = AveragePool<kernel_shape=[2]>(a)  y = QuantizeLinear(b, t, z)"
        same, other = (parsed("int8[1,1,4] x", nodes, s=0.5, t=t, z=np.int8(7)) for t in (0.5, 0.25))
        self.assertRegex(self.header(same), r"src = kiln::spec<std::int8_t.*\.zero_point = 7")
        self.assertIn("stays in floating point", self.listing(other))


class Accounting(Case):
    def test_every_node_is_a_layer_or_named_or_counted(self):
        nodes = """a = com.microsoft.FusedConv(x, w)  b = GlobalLpPool(x)  c = Relu(x)  d = Relu(c)
                   e = ReduceMean(d, one)  f = ReduceMean<keepdims=0>(d, last)  y = Sum(a, b, e, f)"""
        self.assertEqual(
            self.listing(parsed("float[1,1,4] x", nodes, w=ramp(1, 1, 1), one=[1], last=[-1])).splitlines(),
            [
                "skipped com.microsoft.FusedConv 'a': kiln has no such operator",
                "skipped GlobalLpPool 'b': kiln has no such operator",
                "global_avg_pool_f: float 1x1x4 -> float 1x1x1, from ReduceMean 'f'",
                "Left to your program: 2 Relu, 1 ReduceMean, 1 Sum",
            ],
        )

    def test_a_dense_layer_takes_alpha_beta_and_rows(self):
        w = ramp(3, 2)
        model = parsed("float[4,3] x", "y = Gemm<alpha=2.0, beta=0.5>(x, w, b)", w=w, b=[[6.0]])
        np.testing.assert_array_equal(self.parameter(model, "weights"), 2 * w.T[..., None])
        np.testing.assert_array_equal(self.parameter(model, "bias"), [3, 3])
        self.assertIn("20x3x1 -> float 20x2x1", self.listing(parsed("float[4,5,3] x", "y = MatMul(x, w)", w=w)))


if __name__ == "__main__":
    unittest.main()
