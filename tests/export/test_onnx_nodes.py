"""The onnx package's own tests of the four operators, and of Conv."""

import importlib
import re
import unittest

import numpy as np
import onnx
import onnx.compose
from onnx.backend.test.case import node as onnx_cases
from support import ExportCase, share

OPERATORS = {
    "ConvTranspose": "convtranspose",
    "Conv": "conv",
    "BatchNormalization": "batch_normalization",
    "MaxPool": "maxpool",
    "AveragePool": "averagepool",
}


def load_cases():
    # Importing a module registers its cases. collect_testcases() would compute those of every operator.
    for module in OPERATORS.values():
        importlib.import_module(f"{onnx_cases.__name__}.{module}")
    return [case for case in onnx_cases._NodeTestCases if len(case.model.graph.node) == 1]


CASES = load_cases()


def node_of(case):
    return case.model.graph.node[0]


def expected_refusal(case):
    node = node_of(case)
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    if attributes.get("training_mode"):
        return "training mode"
    if len(node.output) > 1:
        return "Indices"
    return None


class NodeTests(ExportCase):
    def merged(self, cases):
        """One model with every case's node under the case's name, and the options that give it their weights."""
        graph = onnx.helper.make_graph([], "cases", [], [])
        options = []
        for case in cases:
            part = onnx.compose.add_prefix_graph(case.model.graph, f"{case.name}/")
            part.node[0].name = case.name
            for field in ("node", "input", "output"):
                getattr(graph, field).extend(getattr(part, field))
            for given, value in list(zip(part.input, case.data_sets[0][0], strict=True))[1:]:
                path = self.folder / f"value{len(options)}.pb"
                onnx.save_tensor(onnx.numpy_helper.from_array(value), path)
                options += ["--value", f"{given.name}={path}"]
        opset = max(case.model.opset_import[0].version for case in cases)
        return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)]), *options

    def test_each_has_its_shape_or_a_listed_refusal(self):
        self.assertEqual({node_of(case).op_type for case in CASES}, set(OPERATORS))
        for case, line in zip(CASES, self.listing(*self.merged(CASES), "--count-overhang").splitlines(), strict=True):
            with self.subTest(case.name):
                if reason := expected_refusal(case):
                    self.assertRegex(line, f"^skipped .*{reason}")
                else:
                    self.assertRegex(line, rf"-> \w+ {'x'.join(map(str, case.data_sets[0][1][0].shape))},")

    def test_kiln_gives_the_expected_outputs(self):
        accepted = [case for case in CASES if not expected_refusal(case)]
        cases = [case for kind in OPERATORS for case in share([c for c in accepted if node_of(c).op_type == kind], 1)]
        results = self.folder / "results"
        results.mkdir()
        for start in range(0, len(cases), 24):
            batch = cases[start : start + 24]
            # One case counts the overhang, unlike ONNX Runtime and PyTorch. The option changes no other.
            names = re.findall(
                r"^(\w+): ", self.export(*self.merged(batch), "--check", "--count-overhang"), re.MULTILINE
            )
            program = self.assert_check_passes(len(batch))

            for name, case in zip(names, batch, strict=True):
                np.save(self.out / "model" / f"{name}.src.npy", case.data_sets[0][0][0])
            # The recorded outputs belong to other inputs now, which the check must notice.
            verdict = self.run_check(program, results)
            self.assertEqual(
                (verdict.returncode, verdict.stdout.splitlines()[-1]), (1, f"0 passed, {len(batch)} failed")
            )
            for name, case in zip(names, batch, strict=True):
                with self.subTest(case.name):
                    actual, expected = np.load(results / f"{name}.npy"), case.data_sets[0][1][0]
                    self.assertEqual((actual.shape, actual.dtype), (expected.shape, expected.dtype))
                    np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)


if __name__ == "__main__":
    unittest.main()
