"""The operators of kiln::integer against TFLite Micro itself, on every element, over wide ranges of scales."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from tflite_builder import RELU, RELU6, Lite, runtime

INCLUDE = Path(__file__).resolve().parents[2] / "include"
PROGRAM = """#include <cstdio>
#include <kiln/integer.hpp>
using namespace kiln::integer;
template <kiln::index_t... Dims>
using tensor = kiln::static_tensor<kiln::spec<std::int8_t, kiln::channels_last, Dims...>>;
void read(auto& t) { kiln::check({std::fread(t.data(), t.size(), 1, stdin) ? kiln::errc::ok : kiln::errc::io_error}); }
int main() {
"""


def real(x):
    return f"{float(np.float32(x)).hex()}F"


def cases(random):
    """Each is a model of one operator, and the same in C++."""

    def draw(low, high):
        scale, zero = np.exp(random.uniform(np.log(low), np.log(high))), int(random.integers(-128, 128))
        return ([scale], [zero]), f"{{{real(scale)}, {zero}}}"

    for i in range(9):
        m, (a, a_text), (b, b_text), (y, y_text) = Lite(np.int8), draw(0.01, 0.2), draw(1e-4, 1), draw(0.02, 0.5)
        shape = [1, 31, 9, 13]
        inputs = [m.input(*shape, affine=a), m.input(*[shape, [1, 1, 1, 13], [1, 31, 1, 1]][i // 3], affine=b)]
        fused, name = [(0, "{}"), (RELU, "kiln::relu"), (RELU6, "kiln::clamp(0, 6)")][i % 3]
        m.op("ADD", inputs, shape, "Add", affine=y, fusedActivationFunction=fused)
        yield m, f"add<add_config{{{a_text}, {b_text}, {y_text}, {name}}}>"

    for axes in [1, 2], [1, 2], [2], [3], [1, 3]:
        m, (x, x_text), (y, y_text) = Lite(np.int8), draw(0.01, 0.1), draw(0.005, 0.1)
        shape = [2, 7, 5, 33]
        reduced = [1 if axis in axes else size for axis, size in enumerate(shape)]
        m.op("MEAN", [m.input(*shape, affine=x), m.constant(axes)], reduced, "Reducer", affine=y, keepDims=True)
        yield m, f"mean<kiln::affine{x_text}, kiln::affine{y_text}>"

    for low, beta, classes in (1e-4, 1, 300), (0.01, 1, 10), (0.1, 0.7, 12), (0.5, 2, 2), (40, 1, 5):
        m, (x, _) = Lite(np.int8), draw(low, 2 * low)
        m.probabilities("SOFTMAX", m.input(1, 20, 30, classes, affine=x), "Softmax", beta=beta)
        yield m, f"softmax<softmax_config{{{real(x[0][0])}, {real(beta)}}}>"

    for low in 1e-6, 1e-3, 0.02, 0.06, 0.3, 3:
        m, (x, x_text) = Lite(np.int8), draw(low, 2 * low)
        m.probabilities("LOGISTIC", m.input(1, 16, 16, 16, affine=x))
        yield m, f"logistic<kiln::affine{x_text}>"

    for kind, options in ("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"):
        for corners, centres in (False, False), (True, False), (False, True):
            for given, sizes in ([5, 14], [13, 46]), ([26, 7], [22, 1]):
                m = Lite(np.int8)
                x = m.input(1, *given, 3)
                m.move(
                    kind,
                    x,
                    [m.constant(sizes)],
                    [1, *sizes, 3],
                    options,
                    alignCorners=corners,
                    halfPixelCenters=centres,
                )
                yield m, f"resize<resize_config{{{kind == 'RESIZE_BILINEAR':d}, {corners:d}, {centres:d}}}>"


class IntegerOperators(unittest.TestCase):
    def test_they_give_the_bits_of_tflite_micro(self):
        random, text, given, wanted = np.random.default_rng(1), PROGRAM, b"", []
        for model, call in cases(random):
            interpreter = runtime.Interpreter.from_bytes(model.bytes(), arena_size=2**22)
            tensors = [*model.inputs, *model.outputs()]
            text += "{\n"
            for i, (n, h, w, c) in enumerate(map(model.shape, tensors)):
                text += f"static tensor<{n}, {c}, {h}, {w}> t{i};\n"
                if i < len(model.inputs):
                    values = random.integers(-128, 128, (n, h, w, c), np.int8)
                    interpreter.set_input(values, i)
                    given += values.tobytes()
                    text += f"read(t{i});\n"
            names = [f"t{i}" for i in range(len(tensors))]
            text += f"kiln::check({call}({', '.join(names)}));\n"
            text += f"std::fwrite({names[-1]}.data(), {names[-1]}.size(), 1, stdout);\n}}\n"
            interpreter.invoke()
            wanted.append((call, interpreter.get_output(0).flatten()))

        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder) / "program"
            command = [os.environ.get("CXX", "c++"), "-std=c++20", "-DKILN_NO_SIMD", f"-I{INCLUDE}", "-xc++", "-"]
            subprocess.run([*command, "-o", program], input=text + "}\n", text=True, check=True)
            got = np.frombuffer(subprocess.run([program], input=given, capture_output=True, check=True).stdout, np.int8)
        for call, values in wanted:
            with self.subTest(call):
                np.testing.assert_array_equal(got[: values.size], values)
            got = got[values.size :]
