"""Follows the README and each tutorial as a reader does, from the page's own blocks and in their order.

    A block whose first line is a comment with a file's name   is saved under that name.
    A `sh` block                                               is run, unless it sets up the reader's computer.
    A `text` block right after it                              must be among what it prints. Numbers may differ.

Without PyTorch, the files that a page's make_model.py writes come from stored/. After changing such a script, renew
them: run this with KILN_UPDATE_STORED=1, in a Python that has PyTorch.
"""

import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import onnx

ROOT = Path(__file__).resolve().parents[2]
STORED = Path(__file__).with_name("stored")
HAS_PYTORCH = importlib.util.find_spec("torch") is not None

BLOCK = re.compile(r"^```(\S+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"(?://|#) (\w+\.\w+)\n")
SETS_UP = re.compile(r"pip install|mkdir ~|scripts/test")
MAKE_MODEL = "python make_model.py\n"


def lines_without_numbers(text):
    return [re.sub(r"-?\b\d[\d,.]*(e-?\d+)?\b", "#", line) for line in text.splitlines()]


def strip_notes(path):
    """They hold the paths of the computer that exported the model."""
    model = onnx.load(path)
    graph = model.graph
    for each in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        each.ClearField("metadata_props")
        each.ClearField("doc_string")
    onnx.save(model, path)


class Tutorials(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder, commands = Path(folder.name, "work"), Path(folder.name, "bin")
        self.folder.mkdir()
        commands.mkdir()
        # In place of `pip install .`, which tests/export/test_packaging.py covers.
        for name, arguments in (("python", ""), ("kiln-export", "-m kiln_export")):
            (commands / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
            (commands / name).chmod(0o755)
        self.environment = os.environ | {
            "KILN": str(ROOT),
            "KILN_PYTHON_DIR": sys.prefix,
            "PATH": os.pathsep.join([str(commands), os.environ["PATH"]]),
            "PYTHONPATH": str(ROOT / "tools"),
            "CXXFLAGS": f"-Wall -Wextra -Wpedantic -Werror {os.environ.get('CXXFLAGS', '')}",
        }

    def shell(self, commands):
        result = subprocess.run(
            ["bash", "-euc", commands.replace(" && ", "\n")],  # -e ignores a failure to the left of &&.
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )
        self.assertEqual(result.returncode, 0, f"{commands}\n{result.stdout[-4000:]}")
        return result.stdout

    def make_model(self, stored):
        digest = hashlib.sha256((self.folder / "make_model.py").read_bytes()).hexdigest() + "\n"
        if os.environ.get("KILN_UPDATE_STORED") == "1":
            self.shell(MAKE_MODEL)
            shutil.rmtree(stored, ignore_errors=True)
            shutil.copytree(self.folder, stored, ignore=shutil.ignore_patterns("*.py"))
            for model in stored.glob("*.onnx"):
                strip_notes(model)
            (stored / "script.sha256").write_text(digest)
        elif HAS_PYTORCH:
            self.shell(MAKE_MODEL)
        else:
            shutil.copytree(stored, self.folder, dirs_exist_ok=True)
        self.assertEqual((stored / "script.sha256").read_text(), digest, "renew it with KILN_UPDATE_STORED=1")

    def follow(self, page):
        """Returns all that the page's commands print."""
        printed = ""
        for language, block, shown in BLOCK.findall((ROOT / page).read_text()):
            if name := FILE_NAME.match(block):
                (self.folder / name[1]).write_text(block)
            elif language == "sh" and not SETS_UP.search(block):
                if block.startswith(MAKE_MODEL):
                    self.make_model(STORED / Path(page).stem)
                output = self.shell(block.removeprefix(MAKE_MODEL))
                for line in lines_without_numbers(shown):
                    self.assertIn(line, lines_without_numbers(output))
                printed += output
            else:
                self.assertIn(language, ("sh", "cpp", "text"), f"nothing tests this block:\n{block}")
        return printed

    def test_readme(self):
        graph = """
            <ir_version: 10, opset_import: ["" : 22]>
            net (float[1, 1, 4] x) => (float[1, 1, 3] y) <float[1, 1, 2] w = {1, 2}, float[1] b = {7}> {
                y = Conv(x, w, b)
            }"""
        onnx.save(onnx.parser.parse_model(graph), self.folder / "net.onnx")
        self.assertIn("The first output is 7\n", self.follow("README.md"))

    def test_pytorch(self):
        self.assertIn("The result is PyTorch's.", self.follow("docs/tutorial_pytorch.md"))

    def test_audio(self):
        self.assertIn("The latency is 0 samples.", self.follow("docs/tutorial_audio.md"))

    def test_microcontroller(self):
        printed = self.follow("docs/tutorial_microcontroller.md")
        self.assertIn("scale is 1/255, and its zero point is -128.", printed)
        self.assertIn("circle\nsquare\ntriangle\ncross\n", printed)

    def test_solver(self):
        self.assertIn("variant 0: ", self.follow("docs/tutorial_solver.md"))


if __name__ == "__main__":
    unittest.main()
