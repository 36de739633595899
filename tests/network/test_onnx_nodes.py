"""The onnx package's own tests of the operators that lie between a network's layers."""

import importlib
import pkgutil
import re
import unittest

import numpy as np
import onnx
import onnx.compose
from networks import NetworkCase, support
from onnx.backend.test.case import node as onnx_cases

from kiln_export.header import npy  # isort: skip
from kiln_export.network.reader import LOWERINGS  # isort: skip

# tests/export has the layers' own. The casts' cases are of types that kiln lacks, and take seconds to make.
OPERATORS = set(LOWERINGS) - {
    "Conv",
    "ConvTranspose",
    "BatchNormalization",
    "MaxPool",
    "AveragePool",
    "Cast",
    "CastLike",
}
# Their further inputs vary too. Those of the others are given as constants.
VARIADIC = ("Add", "Sub", "Mul", "Div", "Pow", "Sum", "Mean", "Min", "Max", "PRelu", "Concat", "LayerNormalization")
REFUSALS = (
    "element type is not supported|is empty|not a dense layer|"
    "'mode' is 'cubic'|'tf_crop_and_resize'|'keep_aspect_ratio_policy'|'antialias'|"
    "runs backwards|do not rise evenly|statistics are used|needs 8 bits|more than three spatial axes"
)
# kiln scales by the output's whole size there, as ONNX Runtime and PyTorch do, and the case by a fraction.
DISPUTED = ("test_resize_downsample_scales_linear_align_corners",)


def load_cases():
    names = {kind.lower() for kind in OPERATORS}
    for module in pkgutil.iter_modules(onnx_cases.__path__):  # Importing a module registers its cases.
        if module.name.replace("_", "") in names:
            importlib.import_module(f"{onnx_cases.__name__}.{module.name}")
    single = [case for case in onnx_cases._NodeTestCases if len(case.model.graph.node) == 1]
    plain = [
        case for case in single if case.model.graph.input and case.model.graph.input[0].type.HasField("tensor_type")
    ]
    return [case for case in plain if case.model.graph.node[0].op_type in OPERATORS and "expanded" not in case.name]


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def merged(cases):
    """One model with every case's node, and the values of its inputs and outputs."""
    graph, inputs, outputs = onnx.helper.make_graph([], "cases", [], []), [], []
    for case in cases:
        part = onnx.compose.add_prefix_graph(case.model.graph, f"{case.name}/")
        part.node[0].name = case.name
        count = 1 if part.node[0].op_type == "LayerNormalization" else None  # Without its statistics.
        graph.node.extend(part.node)
        graph.output.extend(part.output[:count])
        outputs += map(array, case.data_sets[0][1][:count])
        for i, (given, value) in enumerate(zip(part.input, map(array, case.data_sets[0][0]), strict=True)):
            if i == 0 or (part.node[0].op_type in VARIADIC and value.dtype.kind == "f"):
                graph.input.append(given)
                inputs.append(value)
            else:
                graph.initializer.append(onnx.numpy_helper.from_array(value, given.name))
    opset = onnx.helper.make_opsetid("", max(case.model.opset_import[0].version for case in cases))
    return onnx.helper.make_model(graph, opset_imports=[opset]), inputs, outputs


class NodeTests(NetworkCase):
    def test_each_is_right_or_has_a_listed_refusal(self):
        accepted = []
        for case in load_cases():
            with self.subTest(case.name):
                code, _, errors = self.run_on(merged([case])[0], "--network")
                if code == 0:
                    accepted.append(case)
                else:
                    self.assertRegex(errors, REFUSALS)
        self.assertGreater(len(accepted), 250)
        cases = support.share([case for case in accepted if case.name not in DISPUTED], 10)
        # A model has one operator set, and these are the last in which an operator's attribute became an input.
        for era in (range(11), range(11, 13), range(13, 18), range(18, 1000)):
            alike = [case for case in cases if case.model.opset_import[0].version in era]
            for start in range(0, len(alike), 40):
                with self.subTest(first=alike[start].name):
                    self.assert_right(alike[start : start + 40])

    def assert_right(self, cases):
        model, inputs, outputs = merged(cases)
        self.export(model, "--network", "--weights", "inline")
        names = re.findall(r"using ((?:src|dst)\d*) =", (self.out / "model.hpp").read_text())
        lines = [f"kiln::tensor<model::network::{name}> {name};" for name in names]
        for name, values in zip(names, inputs, strict=False):
            (self.out / f"{name}.npy").write_bytes(npy(values.reshape(values.shape or 1)))
            lines.append(f'kiln::check(kiln::load_npy(folder / "{name}.npy", {name}));')
        lines.append(f"kiln::check(model::network().forward({{{', '.join(f'.{name} = {name}' for name in names)}}}));")
        lines += [f'kiln::check(kiln::save_npy(folder / "{name}.npy", {name}));' for name in names[len(inputs) :]]
        head = '#include <kiln/npy.hpp>\n#include "model.hpp"\nint main(int, char** given) {\n'
        body = "const auto folder = std::filesystem::path(given[1]).parent_path();\n" + "\n".join(lines)
        (self.out / "main.cpp").write_text(head + body + "\n}\n")
        result = self.run_check(self.compile(self.out / "main.cpp"))
        self.assertEqual(result.returncode, 0, result.stderr)
        for name, output, expected in zip(names[len(inputs) :], model.graph.output, outputs, strict=True):
            with self.subTest(output.name):
                actual = np.load(self.out / f"{name}.npy").reshape(expected.shape)
                case = next(case for case in cases if output.name.startswith(f"{case.name}/"))
                np.testing.assert_allclose(actual, expected.astype(np.float64), rtol=case.rtol, atol=case.atol)


if __name__ == "__main__":
    unittest.main()
