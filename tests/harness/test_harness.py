"""Tests of the benchmark harness. KILN_BUILD_DIR names a folder that scripts/bench has configured."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "benchmarks"))

from driver import programs, report  # noqa: E402
from driver.model import BenchError, Layer, Settings, Timing  # noqa: E402


class Agreement(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        build = Path(os.environ["KILN_BUILD_DIR"])
        subprocess.run(["cmake", "--build", build, "--target", "disagreement"], check=True)
        cls.program = build / "benchmarks" / "disagreement"

    def run_with(self, peer):
        return programs.run(self.program, Settings((), ("kiln", f"onednn/{peer}"), 1, 1e-4))

    def test_rounding_passes(self):
        self.assertEqual([timing.layout for timing in self.run_with("close").timings], ["right", "close"])

    def test_one_bad_element_fails(self):
        for peer in ("wrong", "nan"):
            with self.assertRaisesRegex(BenchError, f"{peer} disagrees .* element 2"):
                self.run_with(peer)


class Suites(unittest.TestCase):
    def error_for(self, row):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "benchmarks/suite").mkdir(parents=True)
            (folder / "benchmarks/suite/toy.csv").write_text(f"name,family,kernel\r\n\r\n{row}\r\n")
            (folder / "layer.hpp.in").write_text("@kernel@")
            (folder / "CMakeLists.txt").write_text(
                "cmake_minimum_required(VERSION 3.21)\nproject(toy NONE)\n"
                f'include("{ROOT}/benchmarks/support/suites.cmake")\n'
                "kiln_add_benchmark(SUITES toy COLUMNS kernel=sizes)\n"
            )
            process = subprocess.run(["cmake", "-S", folder, "-B", folder / "build"], capture_output=True, text=True)
        self.assertNotEqual(process.returncode, 0)
        return " ".join(process.stderr.split())

    def test_only_valid_fields_become_code(self):
        for kernel in ("3x", "010", "-1", "3};int x{", "${CMAKE_COMMAND}", "[3", ""):
            self.assertIn("toy.csv line 3, column 'kernel'", self.error_for(f"a,tiny,{kernel}"))
        self.assertIn("column 'name'", self.error_for("../a,tiny,3"))
        self.assertIn("has 4 fields, not 3", self.error_for("a,tiny,3,3"))


class Report(unittest.TestCase):
    def test_ratios_and_their_means(self):
        def result(name, onednn_last):
            times = {
                "kiln/channels_first": 2,
                "kiln/channels_last": 1,
                "onednn/channels_first": 40,
                "onednn/channels_last": onednn_last,
                "pytorch/channels_first": 6,
                "limit/traffic": 0.25,
                "limit/arithmetic": 0.5,
            }
            timings = [Timing("forward", *key.split("/"), seconds) for key, seconds in times.items()]
            return Layer("toy", {"name": name, "family": "tiny"}), timings

        text = report.tables([result("a", 1.5), result("b", 24)])
        rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines()]
        ratios = {row[0]: row[-4:] for row in rows}
        self.assertEqual(ratios["Layer"], ["vs oneDNN", "vs fastest", "Both first", "Over limit"])
        self.assertEqual(ratios["b"], ["24.00", "6.00", "3.00", "2.00"])
        self.assertEqual(ratios["tiny"], ["6.00", "3.00", "3.00", "2.00"])
        self.assertEqual(ratios["worst layer"], ["1.50", "1.50", "3.00", "2.00"])
