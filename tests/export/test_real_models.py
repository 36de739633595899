"""What PyTorch's exporters and ONNX Runtime's quantizers write.

ONNX Runtime runs each whole model. Every exported layer must then turn the tensor before it into the one after it, by
kiln's formulas and with the header's settings and weights. KILN_EXPORT_MODELS may name a folder of further models.
"""

import itertools
import logging
import os
import re
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from support import SEED, ExportCase
from test_geometry import conv, deconv, pool, settings_of

from kiln_export.convert import Converter, Options  # isort: skip
from kiln_export.model import Given, load  # isort: skip
from kiln_export.selection import outcomes  # isort: skip

FOLDER = Path(__file__).with_name("pytorch")


def random_input(model):
    dims = [dim.dim_value or 2 for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return {model.graph.input[0].name: np.random.default_rng(SEED).standard_normal(dims, np.float32)}


def run_whole(model, names):
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return dict(zip(names, session.run(None, random_input(model)), strict=True))


def by_formulas(struct, parameters, x):
    def affine(member):
        found = re.search(rf"{member}\{{\.scale = (\S+)F, \.zero_point = (\S+)\}}", struct)
        return (float(found[1]), int(found[2])) if found else None

    c = settings_of(struct, x.ndim - 2)
    operator = re.search(r"using op = kiln::(\w+)", struct)[1]
    p = {name: v.reshape(-1, *[1] * (x.ndim - 2)) if v.ndim == 1 else v for name, v in parameters.items()}
    scale, zero_point = affine("src_affine") or (1, 0)
    x = (x.astype(np.float64) - zero_point) * scale
    if operator == "batch_norm":
        y = (x - p["mean"]) / np.sqrt(p["variance"] + 1e-5) * p["scale"] + p["shift"]
    elif operator.endswith("pool"):
        y = pool(x, c, largest=operator == "max_pool")
    else:
        y = (conv if operator == "conv" else deconv)(x, p["weights"], c)
        if scales := re.search(r"weight_scales\{(.*?)\}", struct):
            y *= np.float64(scales[1].replace("F", "").split(",")).reshape(-1, *[1] * (x.ndim - 2))
        y = y + p.get("bias", 0)
    scale, zero_point = affine("dst_affine") or (1, 0)
    return y / scale + zero_point


class RealModels(ExportCase):
    def verify(self, path):
        """Returns the listing."""
        model = onnx.load(path)
        sizes = {"batch": 2} if model.graph.input[0].type.tensor_type.shape.dim[0].dim_param else {}
        self.path.write_bytes(model.SerializeToString())
        options = [f"--size={name}={size}" for name, size in sizes.items()]
        structs = self.header(None, *options).split("struct ")[1:]
        found = outcomes(Converter(*load(self.path, Given(sizes)), Options()), [])
        ends = {each.name: (each.result.nodes[0].input(0), each.result.nodes[-1].output) for each in found}
        written = {name for node in model.graph.node for name in (*node.input, *node.output)}
        tensors = run_whole(model, sorted({name for pair in ends.values() for name in pair} & written))
        self.assertEqual(len(structs), len(ends))
        for struct, (name, pair) in zip(structs, ends.items(), strict=True):
            if not written.issuperset(pair):  # A float layer inside a QLinear node.
                continue
            shapes = [
                tuple(map(int, each.split(","))) for each in re.findall(r"(?:src|dst) = .*?_first, (.*?)>", struct)
            ]
            x, expected = (tensors[end] for end in pair)
            self.assertEqual(
                [np.squeeze(np.empty(each)).shape for each in shapes], [x.squeeze().shape, expected.squeeze().shape]
            )
            parameters = {file.suffixes[0][1:]: np.load(file) for file in (self.out / "model").glob(f"{name}.*.npy")}
            actual = by_formulas(struct, parameters, x.reshape(shapes[0])).reshape(expected.shape)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max(), rtol=0, err_msg=name)
            else:
                limits = np.iinfo(expected.dtype)
                np.testing.assert_allclose(
                    actual.clip(limits.min, limits.max), expected, atol=0.51, rtol=0, err_msg=name
                )
        for file in (self.out / "model").glob("*"):
            file.unlink()
        return self.listing(None, *options)

    def test_both_of_pytorchs_exporters(self):
        paths = sorted(FOLDER.glob("*.onnx"))
        self.assertEqual(len(paths), 8)
        for path in paths:
            with self.subTest(path.name):
                kinds = re.findall(
                    r"^(conv|deconv|dense|\w*pool)_", re.sub(r"(pool)_\w*", r"\1_", self.verify(path)), re.M
                )
                self.assertEqual(len(kinds), 9 if "picture" in path.name else 4)

    @unittest.skipUnless("KILN_EXPORT_MODELS" in os.environ, "no further models")
    def test_further_models(self):
        for path in sorted(Path(os.environ["KILN_EXPORT_MODELS"]).glob("*.onnx")):
            with self.subTest(path.name):
                self.verify(path)

    def test_static_quantization(self):
        logging.disable(logging.WARNING)
        self.addCleanup(logging.disable, logging.NOTSET)
        source, target = FOLDER / "picture.script20.onnx", self.folder / "quantized.onnx"
        kinds = quantization.QuantType.QInt8, quantization.QuantType.QUInt8
        for form, per_channel in itertools.product(quantization.QuantFormat, (False, True)):
            with self.subTest(form=form, per_channel=per_channel):
                reader = mock.Mock(get_next=mock.Mock(side_effect=[random_input(onnx.load(source)), None]))
                # With weights of the full range, ONNX Runtime's products saturate on x86 without VNNI.
                options = {"per_channel": per_channel, "activation_type": kinds[per_channel], "reduce_range": True}
                spectral_norm = ["/MatMul", "/MatMul_1"]  # ONNX Runtime cannot run what it makes of these.
                quantization.quantize_static(source, target, reader, form, nodes_to_exclude=spectral_norm, **options)
                listing = self.verify(target)
                self.assertEqual(len(re.findall(r"^(conv|dense)\w*: u?int8 \S+ -> u?int8", listing, re.M)), 5, listing)
                self.assertRegex(listing, r"max_pool\w*: u?int8")
                original, rewritten = onnx.load(target), load(target, Given())[0].runnable()
                names = [original.graph.output[0].name]
                expected, actual = (run_whole(each, names)[names[0]] for each in (original, rewritten))
                np.testing.assert_allclose(actual, expected, atol=np.ptp(expected) / 100)

    def test_dynamic_quantization_is_named(self):
        logging.disable(logging.WARNING)
        self.addCleanup(logging.disable, logging.NOTSET)
        quantization.quantize_dynamic(FOLDER / "picture.script20.onnx", self.path)
        listing = self.listing(None, "--size", "batch=2")
        self.assertEqual(len(re.findall("skipped (ConvInteger|MatMulInteger) .*no such operator", listing)), 5, listing)


if __name__ == "__main__":
    unittest.main()
