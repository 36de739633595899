"""A wheel, and a git URL, each take a model to a running program outside the checkout. Nothing is downloaded."""

import os
import shutil
import subprocess
import sys
import unittest

import numpy as np
import onnx
from support import ROOT, Builder, ExportCase

PROGRAM = """
#include <cstdio>
#include "model.hpp"

int main() {
  model::network net;
  kiln::check(net.load(KILN_MODEL_FOLDER));
  const std::array<float, 2> x{1, 10};
  std::array<float, 4> y{};
  kiln::check(net.forward({.src = x, .dst = y}));
  for (const float each : y) std::printf("%g ", each);
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user CXX)
execute_process(COMMAND kiln-export --source-dir OUTPUT_VARIABLE kiln_source OUTPUT_STRIP_TRAILING_WHITESPACE)
add_subdirectory("${kiln_source}" kiln)
add_executable(app main.cpp)
target_compile_definitions(app PRIVATE KILN_NO_SIMD)
kiln_add_model(app "my net.onnx" OPTIONS --size batch=1)
"""


class Packaging(ExportCase):
    def setUp(self):
        super().setUp()
        self.source, self.site, self.user = (self.folder / name for name in ("source", "site", "a user"))
        for name in ("cmake", "include", "tools"):
            shutil.copytree(ROOT / name, self.source / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("CMakeLists.txt", "pyproject.toml"):
            shutil.copy(ROOT / name, self.source)
        self.user.mkdir()
        (self.user / "main.cpp").write_text(PROGRAM)
        b = Builder()
        b.node("ConvTranspose", b.input(["batch", 1, 2]), b.constant([[[2, 3]]], "f"), strides=[2])
        onnx.save(
            b.model(), self.user / "my net.onnx", save_as_external_data=True, location="my weights", size_threshold=0
        )

    def call(self, *command):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"PYTHONPATH": str(self.site), "PATH": f"{self.site / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "XDG_CACHE_HOME": str(self.folder / "cache")}
        result = subprocess.run(command, cwd=self.user, env=environment, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, (result.stdout + result.stderr)[-4000:])
        return result.stdout

    def pip(self, command, *arguments):
        self.call(sys.executable, "-m", "pip", command, "--no-deps", "--no-index", "--no-build-isolation", *arguments)

    def test_a_wheel_and_cmake(self):
        self.pip("wheel", self.source, "--wheel-dir", self.folder)
        shutil.rmtree(self.source)
        self.pip("install", *self.folder.glob("*.whl"), "--target", self.site)
        (self.user / "CMakeLists.txt").write_text(PROJECT)
        self.call("cmake", "-S", ".", "-B", "build", "-DKILN_DEPENDENCY_SOURCES=installed")
        self.assertIn("Exporting", self.call("cmake", "--build", "build"))
        self.assertEqual(self.call("build/app"), "2 3 20 30 ")
        self.assertNotIn("Exporting", self.call("cmake", "--build", "build"))

        np.float32([4, 5]).tofile(self.user / "my weights")
        self.assertNotIn("main.cpp", self.call("cmake", "--build", "build"))
        self.assertEqual(self.call("build/app"), "4 5 40 50 ")

    def test_a_git_url_and_a_compiler(self):
        git = "git", "-C", self.source, "-c", "user.name=test", "-c", "user.email=test@invalid"
        for arguments in (["init"], ["add", "."], ["commit", "--message=release"]):
            self.call(*git, *arguments)
        self.pip("install", f"git+{self.source.as_uri()}", "--target", self.site)
        shutil.rmtree(self.source)
        self.call("kiln-export", "my net.onnx", "--size", "batch=1", "-o", "out", "--network")
        include = self.call("kiln-export", "--include-dir").strip()
        flags = "-std=c++20", "-DKILN_NO_SIMD", '-DKILN_MODEL_FOLDER="out/model"', f"-I{include}", "-Iout"
        self.call(os.environ.get("CXX", "c++"), *flags, "main.cpp", "-o", "app")
        self.assertEqual(self.call("./app"), "2 3 20 30 ")
        layer = "--c-in", "4", "--c-out", "2", "--input", "8", "--kernel", "2"
        self.assertIn("kiln::deconv<", self.call("kiln-tune", "--dry-run", *layer))


if __name__ == "__main__":
    unittest.main()
