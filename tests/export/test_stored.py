"""What users have stored must keep working. format1/ is the output of kiln 0.1.0's exporter, and never changes.

It holds a header with .npy weights, one with inline weights, and ONNX Runtime's result for each layer.
"""

import re
import shutil
import unittest
from pathlib import Path
from string import Template

from support import ROOT, ExportCase


class FormatOne(ExportCase):
    def test_it_compiles_loads_and_runs(self):
        shutil.copytree(Path(__file__).with_name("format1"), self.out)
        entries = []
        for name in ("model", "inlined"):
            header = (self.out / f"{name}.hpp.txt").rename(self.out / f"{name}.hpp")
            for layer in re.findall(r"^struct (\w+)", header.read_text(), re.MULTILINE):
                entries.append(f'{{"{layer}", run<::{name}::{layer}>, {1 if name == "inlined" else 2e-5}}},')
        template = Template((ROOT / "tools/kiln_export/check.cpp.in").read_text())
        program = template.substitute(name="model", batch=2, entries="\n".join(entries))
        (self.out / "model_check.cpp").write_text(f'#include "inlined.hpp"\n{program}')
        self.assert_check_passes(5)


if __name__ == "__main__":
    unittest.main()
