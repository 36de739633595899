"""Files that NumPy writes load right, and NumPy reads what kiln saves.

python3 numpy_test.py PATH_OF_NPY_COPY
"""

import itertools
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

PROGRAM = sys.argv.pop(1)
SHAPE = (2, 5, 3, 4, 6)


def copy(array, element, version=(1, 0)):
    """The finished process, and the arrays that it saved."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input")
        with source.open("wb") as file:
            np.lib.format.write_array(file, array, version)
        done = subprocess.run([PROGRAM, element, source, folder], capture_output=True, text=True, check=False)
        return done, [np.load(path) for path in Path(folder).glob("*.npy")]


def floats(dtype):
    values = np.random.default_rng(1).standard_normal(SHAPE)
    # The last but one rounds up to float16 directly, and down by way of float32.
    values.flat[:7] = [np.nan, np.inf, -0.0, -np.inf, 1e-7, 1 + 2.0**-11 + 2.0**-40, 65519]
    return values.astype(dtype)


class RoundTrip(unittest.TestCase):
    def check(self, array, element, wanted, version=(1, 0)):
        done, saved = copy(array, element, version)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(len(saved), 11 if element == "float32" else 1)
        self.assertEqual([float.fromhex(x) for x in done.stdout.split()], [wanted[1, 4, 0, 2, 3]] * len(saved))
        for got in saved:
            np.testing.assert_array_equal(got, wanted, strict=True)
            np.testing.assert_array_equal(np.signbit(got), np.signbit(wanted))

    def test_every_version_order_and_layout(self):
        for version, ends, order in itertools.product([(1, 0), (2, 0), (3, 0)], "<>", "CF"):
            with self.subTest(version=version, ends=ends, order=order):
                self.check(np.asarray(floats(ends + "f4"), order=order), "float32", floats("f4"), version)

    def test_conversions_round_as_numpy_does(self):
        for stored, element in itertools.product(
            ["<f2", ">f2", "<f4", "<f8", ">f8"], ["float16", "float32", "float64"]
        ):
            with self.subTest(stored=stored, element=element):
                self.check(floats(stored), element, floats(stored).astype(element))

    def test_bfloat16_is_saved_as_float32(self):
        exact = (floats("f4").view("u4") & 0xFFFF0000).view("f4")
        self.check(exact.astype("f8"), "bfloat16", exact)

    def test_bytes(self):
        for element in ["int8", "uint8"]:
            array = np.asfortranarray(np.arange(np.prod(SHAPE)).reshape(SHAPE).astype(element))
            self.check(array, element, array)

    def test_refusals_name_the_cause(self):
        for array, element, cause in [
            (np.zeros(SHAPE, object), "float32", "object dtype"),
            (np.zeros(SHAPE, [("x", "f4")]), "float32", "structured dtype"),
            (np.zeros(SHAPE, "u1"), "int8", "dtype"),
            (np.zeros(SHAPE, "i8"), "float64", "dtype"),
            (np.full(SHAPE, 65520, "f4"), "float16", "overflow"),
            (np.full(SHAPE, 1e300, ">f8"), "float32", "overflow"),
            (np.zeros(SHAPE[::-1]), "float64", "shape"),
        ]:
            done, saved = copy(array, element)
            self.assertEqual((done.returncode, saved), (1, []))
            self.assertIn(f"kiln: {cause}: ", done.stderr)


if __name__ == "__main__":
    unittest.main()
