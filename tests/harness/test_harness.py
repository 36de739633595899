"""Tests of the benchmark harness. KILN_BUILD_DIR names a folder that scripts/bench has configured."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "benchmarks"), str(ROOT / "tools")]

from driver import chart, programs, report, saved  # noqa: E402
from driver.model import BenchError, Layer, Settings, Timing, best_of  # noqa: E402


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


def toy(name, times):
    timings = [Timing("forward", *key.split("/"), seconds) for key, seconds in times.items()]
    return Layer("toy", {"name": name, "family": "tiny"}), timings


def cells(text):
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines()]
    return {row[0]: row for row in rows}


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
            return toy(name, times)

        text = report.tables([result("a", 1.5), result("b", 24)])
        ratios = {name: row[-4:] for name, row in cells(text).items()}
        self.assertEqual(ratios["Layer"], ["vs oneDNN", "vs fastest", "Both first", "Over limit"])
        self.assertEqual(ratios["b"], ["24.00", "6.00", "3.00", "2.00"])
        self.assertEqual(ratios["tiny"], ["6.00", "3.00", "3.00", "2.00"])
        self.assertEqual(ratios["worst layer"], ["1.50", "1.50", "3.00", "2.00"])

    def test_rounds_keep_the_best_time_of_each_candidate(self):
        first = [toy("a", {"kiln/x": 3, "onednn/x": 4}), toy("b", {"kiln/x": 1})]
        second = [toy("a", {"kiln/x": 2, "onednn/x": 5}), toy("b", {"kiln/x": 7})]
        self.assertEqual(best_of(first + second), [toy("a", {"kiln/x": 2, "onednn/x": 4}), toy("b", {"kiln/x": 1})])

    def test_a_study_is_measured_against_the_better_plain_layout(self):
        results = [
            toy(name, {"kiln/channels_first": 2 * base, "kiln/channels_last": base, "kiln_plain_weights/x": plain})
            for name, base, plain in (("long", 2e-3, 1e-3), ("short", 1e-4, 8e-4))
        ]
        rows = cells(report.tables(results))
        self.assertEqual(rows["Geometric mean"][-2:], ["Plain weights", "Plain, over 1 ms"])
        self.assertEqual(rows["all"][-2:], ["2.00", "0.50 (of 1)"])

    def test_the_chart_places_times_by_their_limit(self):
        results = [
            toy("a<b", {"kiln/x": 2, "onednn/x": 8, "pytorch/x": 1e6, "limit/traffic": 2, "limit/arithmetic": 1})
        ]
        ((title, rows),) = report.sections(results).items()
        root = ElementTree.fromstring(chart.draw(title, rows, {"processor": "A & B"}))
        texts = {item.text: item.get("x") for item in root.findall("{*}text")}
        marks = {item.get("href"): item.get("x") for item in root.findall("{*}use")}
        self.assertEqual(marks, {"#kiln": texts["limit"], "#onednn": texts["4"], "#pytorch": texts["128+"]})
        self.assertLessEqual({"a<b", "4.00"}, set(texts))


class Saved(unittest.TestCase):
    def test_only_the_peers_of_unchanged_layers_come_back(self):
        facts = {"processor": "p", "compiler": "c", "repetitions": "7"}
        old = [toy(name, {"kiln/x": 9, "onednn/x": 4, "limit/traffic": 9}) for name in "ab"]
        new = [toy(name, {"kiln/x": 2}) for name in "ab"]
        new[1][0].fields["kernel"] = "5"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "run.json"
            saved.save(path, saved.Run(facts | {"onednn": "3"}, old))
            run = saved.with_peers(saved.Run(facts, new), saved.load(path, [layer for layer, _ in new]))
            path.write_text("[]")
            self.assertRaisesRegex(BenchError, "not saved by --json", saved.load, path, [])
        self.assertEqual([[item.seconds for item in timings] for _, timings in run.results], [[2, 4], [2]])
        self.assertIn("earlier run", report.heading(run.facts))


class Programs(unittest.TestCase):
    def parts(self, passes, studies):
        layer = Layer("deconv", {"name": "a"})
        return [
            item.path.suffix for item in programs.choose(Path(os.environ["KILN_BUILD_DIR"]), layer, passes, studies)
        ]

    def test_extras_are_built_only_on_request(self):
        self.assertEqual(self.parts((), ()), [".forward", ".backward_data", ".backward_weights"])
        self.assertEqual(self.parts(("forward_int8",), ()), [".forward_int8"])
        self.assertEqual(self.parts(("forward",), ("half",)), [".half"])
        self.assertRaisesRegex(BenchError, "no study 'x'", self.parts, (), ("x",))
        self.assertRaisesRegex(BenchError, "no pass among", self.parts, ("x",), ())
