"""Damaged models, wrong options, failed writes, and names that try to become code."""

import errno
import os
import random
import re
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from support import ALL, ROOT, SEED, Builder, ExportCase
from test_layers import folded, quantized, weight_norm

NAMES = [
    "a\n#error injected\n",
    "a\r#error injected\r",
    "a\\",
    "a??/",
    '"); static_assert(false); ("',
    "*/ static_assert(false); /*",
    "../../escaped",
    "/absolute",
    "C:\\nul",
    "$name ${entries} {call} %s",
    "\x1b[2J\x00\x07",
    "\u202eevil\u2028",
    "\u5c42",
    "class",
    "__LINE__",
    "errno",
    "config",
    "Same",
    "same",
    "same_2",
    "x" * 5000,
]


def small(**attributes):
    b = Builder()
    b.node("ConvTranspose", b.input(["n", 2, 5]), b.normal(2, 3, 4), b.normal(3), name="up", **attributes)
    return b


class Names(ExportCase):
    def test_they_stay_text(self):
        b = Builder()
        for name in NAMES:
            b.batch_norm(b.input([1, 2, 3], name=f"in {name}"), 2, name=name)
        output = self.export(b, "--check")
        self.assertEqual(len(output.splitlines()), len(NAMES) + 1)
        self.assertTrue(output.replace("\n", "").isprintable())

        files = [path.relative_to(self.out).as_posix() for path, data in self.contents().items() if data]
        self.assertEqual(len({name.lower() for name in files}), 6 * len(NAMES) + 2)
        for name in files:
            self.assertRegex(name, r"\A(model(_check\.cpp|\.hpp)|model/batch_norm(_[a-z0-9]{1,64})+\.[a-z]+\.npy)\Z")

        # Apart from identifiers and comments, the code is that of a model with plain names.
        def code():
            text = (self.out / "model.hpp").read_text("ascii") + (self.out / "model_check.cpp").read_text("ascii")
            return re.sub(r'// BatchNormalization "[\w %/:.~-]*"\n|(?<!kiln::)\bbatch_norm_\w+', "", text)

        hostile = code()
        self.compile(self.out / "model.hpp", "-fsyntax-only", "-xc++", "-trigraphs", "-w")
        for index, node in enumerate(b.nodes):
            node.name = f"plain{index}"
        self.export(b, "--check")
        self.assertEqual(hostile, code())

    def test_an_error_is_one_line_whatever_the_names(self):
        for name in NAMES:
            b = Builder()
            b.node("MaxPool", b.input([1, 1, name]), kernel_shape=[1], name=name)
            self.assert_fails(b, "size is missing")

    def test_bytes_that_are_not_text(self):
        self.assert_fails(small().model().SerializeToString().replace(b"up", b"\xff\xfe"), "damaged")


class Damage(ExportCase):
    def test_other_files(self):
        self.assert_fails(None, "No such file")
        for data in (b"", b"version https://git-lfs.github.com/spec/v1\n", b"PK\x03\x04" + bytes(40)):
            self.assert_fails(data, "not an ONNX model")

    def test_every_cut(self):
        model = small().model()
        del model.opset_import[1:]
        data = model.SerializeToString()
        for length in range(len(data)):
            self.assert_fails(data[:length], "cut off", "--size", "n=1")

    def test_attributes(self):
        for name, value in {
            "strides": [0],
            "dilations": [1, 1],
            "pads": 1.5,
            "group": 3,
            "kernel_shape": [3],
            "auto_pad": "1}; int evil{",
            "output_shape": [1, 2],
            "output_padding": [-1],
        }.items():
            with self.subTest(name):
                self.assert_fails(small(**{name: value}), "damaged: ConvTranspose 'up'", "--size", "n=1")

    def test_weights(self):
        b = small()
        b.initializers[0].raw_data = b.initializers[0].raw_data[:-4]
        self.assert_fails(b, "tensor 'c0' cannot be read", "--size", "n=1")
        del b.initializers[0]
        self.assert_fails(b, "reads 'c0', which nothing", "--size", "n=1")

    def test_random_bytes_never_give_a_traceback(self):
        b = Builder()
        b.node("AveragePool", folded(b)[0], kernel_shape=[2], strides=[2], pads=[1, 0], ceil_mode=1)
        quantized(b, activation="Relu")
        weight_norm(b)
        data, r = b.model().SerializeToString(), random.Random(SEED)
        for trial in range(6000 if ALL else 200):
            changed = bytearray(data)
            place = r.randrange(len(data))
            changed[place] = r.choice((r.randrange(256), r.randrange(18), data[place] ^ 1))
            self.out = self.folder / f"out{trial}"
            with self.subTest(seed=SEED, place=place, value=changed[place]):
                options = "-o", self.out, "--fold-batch-norm", "--fuse-activations", "--weights", "inline"
                code, _, errors = self.run_on(bytes(changed), *options)
                self.assertEqual((errors.count("\n"), self.out.exists()), (code, code == 0))


class ExternalData(ExportCase):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "model" / "model.onnx"
        self.path.parent.mkdir()
        for path in (self.folder / "private", self.path.parent / "data"):
            np.arange(24, dtype=np.float32).tofile(path)

    def model(self, location, **entries):
        b = small()
        weights = b.initializers[0]
        weights.ClearField("raw_data")
        weights.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, **entries}.items():
            weights.external_data.add(key=key, value=value)
        return b

    def test_it_stays_inside_the_models_folder(self):
        (self.path.parent / "link").symlink_to(self.folder / "private")
        (self.path.parent / "up").symlink_to(self.folder)
        for location in ("../private", str(self.folder / "private"), "..\\private", "link", "up/private", "data\0"):
            with self.subTest(location):
                self.assert_fails(self.model(location), "outside its folder", "--size", "n=1")

    def test_a_constant_node_follows_the_same_rule(self):
        b = self.model("../private")
        b.nodes.insert(0, onnx.helper.make_node("Constant", [], ["c0"], value=b.initializers.pop(0)))
        self.assert_fails(b, "outside its folder", "--size", "n=1")

    def test_a_download_caches_links_are_followed(self):
        self.export(self.model("data"), "--size", "n=1")
        snapshot = self.folder / "snapshot"
        snapshot.mkdir()
        for name in ("model.onnx", "data"):
            (snapshot / name).symlink_to(self.path.parent / name)
        self.path, self.out = snapshot / "model.onnx", self.folder / "second"
        self.export(None, "--size", "n=1")
        self.assertEqual(np.load(self.out / "model/deconv_up.weights.npy").ravel().tolist(), list(range(24)))

    def test_missing_or_short(self):
        self.assert_fails(self.model("other"), "other is missing", "--size", "n=1")
        for entries in ({"offset": "4"}, {"offset": "-4"}, {"length": "9" * 30}, {"length": "8"}, {"offset": "x"}):
            self.assert_fails(self.model("data", **entries), "damaged: tensor 'c0'", "--size", "n=1")


class Options(ExportCase):
    def test_wrong_ones(self):
        for pattern, *options in (
            ("no axis 'm'; it has .'n'", "--size", "m=1"),
            ("given twice", "--size", "n=1", "--size", "n=2"),
            *(("not of the form", "--size", text) for text in ("n", "n=", "n=0", "n=-1", "n=1.5", "n=1,000", "=1")),
            ("no tensor 'y'", "--shape", "y=1x2x3"),
            ("has 3 axes, not 2", "--shape", "x0=1x2"),
            ("weights for 2 channels, and an input of 7", "--shape", "x0=1x7x5"),
            ("no layer matches", "--select", "down"),
            *(("cannot be a C.. namespace", "--name", name) for name in ("class", "../a", "a b", "1a", "a__b", "a\n")),
            ("invalid choice", "--layout", "nchw"),
        ):
            with self.subTest(options):
                self.assert_fails(small(), pattern, *options)

    def test_values(self):
        b = Builder()
        b.node("ConvTranspose", b.input([1, 1, 4]), b.input([1, 1, 2], name="w"))
        path = self.folder / "w.npy"
        for pattern, value in (
            ("float32, not float64", np.ones((1, 1, 2))),
            ("the shape", np.ones(2, "f")),
            ("whole", {}),
        ):
            np.save(path, value)
            self.assert_fails(b, pattern, "--value", f"w={path}")
        np.save(path, np.array([[[1, 2]]], ">f4"))
        self.assert_fails(b, "no input 'v'", "--value", f"v={path}")
        self.assertIn("weights{1.0F, 2.0F}", self.header(b, "--value", f"w={path}", "--weights", "inline"))

    def test_the_script_runs_from_any_folder_and_imports_nothing_from_it(self):
        self.path.write_bytes(small().model().SerializeToString())
        (self.folder / "onnx.py").write_text("raise SystemExit(9)")
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        command = [ROOT / "scripts/export", "model.onnx", "--size", "n=1", "-o", "a folder"]
        subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, check=True)
        self.assertTrue((self.folder / "a folder/model.hpp").is_file())


class Writing(ExportCase):
    def test_a_full_disk_leaves_nothing(self):
        real = Path.write_bytes

        def write_bytes(path, data):
            if b"#pragma" in data:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(path, data)

        self.out = self.out / "two" / "deep"
        with mock.patch.object(Path, "write_bytes", write_bytes):
            self.assert_fails(small(), "No space", "--size", "n=1")

    def test_a_late_failure_restores_the_older_export(self):
        self.export(small(), "--size", "n=1")
        (self.out / "model_check.cpp").mkdir()
        self.assert_fails(small(), "is a folder", "--size", "n=2", "--check")

    def test_an_unchanged_header_keeps_its_time_stamp(self):
        self.export(small(), "--size", "n=1")
        os.utime(self.out / "model.hpp", (1000, 1000))
        self.export(small(), "--size", "n=1")
        self.assertEqual((self.out / "model.hpp").stat().st_mtime, 1000)
        self.assertIn("2, 2, 5>", self.header(small(), "--size", "n=2"))

    def test_the_output_is_a_file(self):
        self.out.write_text("mine")
        self.assert_fails(small(), "not a folder", "--size", "n=1")


if __name__ == "__main__":
    unittest.main()
