"""What the tests of whole networks share. tests/export/support.py says how to choose the compiler and the seed.

KILN_EXPORT_ALL=1 draws ten times as many graphs, and compiles more of them.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper

sys.path.append(str(Path(__file__).resolve().parents[1] / "export"))

import support
from support import ALL, ROOT, SEED, ExportCase

from kiln_export import network  # isort: skip
from kiln_export.convert import Converter, Options  # isort: skip
from kiln_export.header import Style  # isort: skip
from kiln_export.model import Given, load  # isort: skip
from kiln_export.network.reader import Reader  # isort: skip

__all__ = ["ALL", "ROOT", "SEED"]


class Builder(support.Builder):
    def __init__(self, seed=SEED):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def model(self, opset=22, outputs=()):
        """With just these outputs, if any are given."""
        model = super().model(opset)
        if outputs:
            del model.graph.output[:]
            model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return model


def reference(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


class NetworkCase(ExportCase):
    def built(self, model, kind="network", layout="channels_first", shape=()):
        """The steps and their places, as the exporter would write them."""
        model = model.model() if isinstance(model, Builder) else model
        self.path.write_bytes(model.SerializeToString())
        converter = Converter(
            *load(self.path, Given(sizes={f"axis{i}": size for i, size in enumerate(shape[2:])})), Options()
        )
        return network.build(Reader(converter, []), Style("model", layout, inline=False), kind)

    def assert_close(self, actual, expected):
        self.assertEqual(actual.shape, expected.shape)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max(), equal_nan=False)

    def checked(self, model, *options, expected=()):
        """Builds the check program. `expected` take the place of ONNX Runtime's outputs."""
        self.export(model, "--check", *options)
        for i, values in enumerate(expected):
            path = self.out / "model" / f"check.dst{i if len(expected) > 1 else ''}.npy"
            np.save(path, np.reshape(values, np.load(path).shape).astype(np.float32))
        return self.compile(self.out / "model_check.cpp")

    def assert_passes(self, program):
        result = self.run_check(program)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertRegex(result.stdout.splitlines()[-1], "^Passed")
        return result.stdout

    def driver(self, name, *flags):
        """Compiles one of this folder's programs against the exported header."""
        source = self.out / f"{name}.cpp"
        source.write_bytes(Path(__file__).with_name(f"{name}.cpp.in").read_bytes())
        return self.compile(source, "-pthread", f"-I{ROOT / 'tests'}", *flags)

    def piped(self, program, x, *arguments):
        """The floats that a driver writes for those that it reads."""
        command = [program, self.out / "model", *map(str, arguments)]
        result = subprocess.run(command, input=x.tobytes(), capture_output=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        return np.frombuffer(result.stdout, np.float32)
