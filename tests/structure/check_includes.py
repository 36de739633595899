"""Checks which folder of include/kiln may include which, and that only simd/arch/ names xsimd or intrinsics."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2] / "include" / "kiln"

# A folder may include itself and those of the rows above it, but no other of its own row.
ROWS = [
    ["core"],
    ["simd"],
    ["tensor", "exec", "traversal"],
    ["convolution", "batch_norm", "pool", "rearrange", "reduce", "npy"],
    ["integer", "network"],
]
# These work as one.
TOGETHER = {"tensor", "exec", "traversal"}
CONVOLUTION_ROWS = [
    ["problem"],
    ["common"],
    ["compact", "direct", "direct_weights", "im2col", "inner_product", "winograd"],
    ["select.hpp"],
    ["front"],
    ["stream"],
]


def row_of(name, rows):
    for number, row in enumerate(rows):
        if name in row:
            return number
    sys.exit(f"{name} has no row in {Path(__file__).name}")


def may_include(source, target):
    """Both are the parts of a path below include/kiln. A public header counts as its folder, if it has one."""
    if len(source) == 1:
        return True
    theirs = target[0].removesuffix(".hpp")
    if not (ROOT / theirs).is_dir():
        return row_of(source[0], ROWS) == len(ROWS) - 1
    if source[0] == theirs == "convolution":
        return source[1] == target[1] or row_of(target[1], CONVOLUTION_ROWS) < row_of(source[1], CONVOLUTION_ROWS)
    return source[0] == theirs or {source[0], theirs} <= TOGETHER or row_of(theirs, ROWS) < row_of(source[0], ROWS)


def faults():
    for path in sorted(ROOT.rglob("*.hpp")):
        source = path.relative_to(ROOT)
        code = re.sub(r"//.*", "", path.read_text())
        for target in re.findall(r"#include <kiln/(.*)>", code):
            if not may_include(source.parts, Path(target).parts):
                yield f"{source} may not include {target}"
        if source.parts[:2] != ("simd", "arch") and re.search(r"\bxsimd\b|\b_mm\d*_\w+|\bv\w+q_[fsu]\d+\(", code):
            yield f"{source} names xsimd or an intrinsic"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
