"""Builds small models, runs the exporter on them, and compiles what it writes.

CXX and CXXFLAGS choose the compiler, which must find xsimd. KILN_EXPORT_ALL=1 compiles every case of the larger sets,
and not a share of them. KILN_EXPORT_SEED chooses the share and the random layers.
"""

import contextlib
import io
import os
import random
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

from kiln_export.cli import main  # noqa: E402

SEED = int(os.environ.get("KILN_EXPORT_SEED", "1"))
ALL = os.environ.get("KILN_EXPORT_ALL") == "1"


def share(items, count):
    return list(items) if ALL else random.Random(SEED).sample(list(items), count)


class Builder:
    """Collects nodes into a model. Whatever no node reads is an output."""

    def __init__(self):
        self.nodes, self.inputs, self.initializers = [], [], []
        self.random = np.random.default_rng(SEED)

    def input(self, shape, dtype=np.float32, name=None):
        name = name or f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return name

    def constant(self, value, dtype=None):
        name = f"c{len(self.initializers)}"
        self.initializers.append(onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def normal(self, *shape, dtype=np.float32):
        return self.constant(self.random.standard_normal(shape).astype(dtype))

    def node(self, kind, *inputs, name=None, extra_outputs=(), **attributes):
        output = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output, *extra_outputs], name, **attributes))
        return output

    def batch_norm(self, x, channels, dtype=np.float32, **attributes):
        variance = self.constant(self.random.uniform(0.5, 2, channels).astype(dtype))
        others = [self.normal(channels, dtype=dtype) for _ in range(3)]
        return self.node("BatchNormalization", x, *others, variance, **attributes)

    def model(self, opset=22, outputs=()):
        read = {name for node in self.nodes for name in node.input}
        names = [node.output[0] for node in self.nodes if node.output[0] not in read] + list(outputs)
        results = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.initializers)
        sets = [helper.make_opsetid("", opset), helper.make_opsetid("custom", 1)]
        return helper.make_model(graph, opset_imports=sets, ir_version=10)


class ExportCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "model.onnx"
        self.out = self.folder / "out"

    def run_on(self, model, *options):
        """The exit code, the output and the errors. `model` is a Builder, a model, bytes, or None to keep the file."""
        if model is not None:
            model = model.model() if isinstance(model, Builder) else model
            self.path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        output, errors = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
            code = main([str(self.path), *map(str, options)])
        return code, output.getvalue(), errors.getvalue()

    def listing(self, model, *options):
        code, output, errors = self.run_on(model, *options)
        self.assertEqual((code, errors), (0, ""))
        return output

    def export(self, model, *options):
        return self.listing(model, "-o", self.out, *options)

    def header(self, model, *options):
        """Its text, with each run of white space as one space."""
        self.export(model, *options)
        return " ".join((self.out / "model.hpp").read_text().split()).replace("{ ", "{")

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*") if path != self.path}

    def assert_fails(self, model, pattern, *options):
        """With one line, and nothing written."""
        before = self.contents()
        code, output, errors = self.run_on(model, "-o", self.out, *options)
        self.assertEqual((code, output), (1, ""))
        self.assertRegex(errors, r"\Aexport: [^\n]*\n\Z")
        self.assertRegex(errors, pattern)
        self.assertEqual(self.contents(), before)

    def compile(self, source, *flags):
        program = source.with_suffix("")
        command = [os.environ.get("CXX", "c++"), "-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        command += [*shlex.split(os.environ.get("CXXFLAGS", "")), f"-I{ROOT / 'include'}", *flags, source]
        result = subprocess.run([*command, "-o", program], capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr[:4000])
        return program

    def run_check(self, program, *arguments):
        return subprocess.run([program, self.out / "model", *arguments], capture_output=True, text=True, check=False)

    def assert_check_passes(self, count):
        program = self.compile(self.out / "model_check.cpp")
        result = self.run_check(program)
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertEqual(result.stdout.splitlines()[-1], f"{count} passed, 0 failed")
        return program
