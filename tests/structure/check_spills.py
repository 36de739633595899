"""Counts the vectors that the kernels' inner loops move to or from the stack. One spilled sum can halve a speed.

check_spills.py MOST COMPILER [FLAG...]
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PRODUCT = re.compile(r"\s(vfmadd\d+ps|fmla)\s")
SPILL = re.compile(r"(?=.*%[xyz]mm).*\(%r[sb]p\)|\s(ldr|str|ldp|stp)\s+q\d+.*\[sp")
JUMP = re.compile(r"\s(?:j\w+|b\.?[a-z]{0,2}|cbn?z|tbn?z)\s.*?(\.L\w+)")
KERNELS = ("microkernel_loops", "row_kernel_loops", "gemm_panel", "gradient_kernel", "inner_product")


def inner_loops(assembly):
    """Gives (kernel, lines) for each loop of a kernel that holds no other."""
    kernel, lines, labels = None, [], {}
    for line in assembly.splitlines():
        if line.startswith("_Z"):
            kernel, lines, labels = next((k for k in KERNELS if k in line[:100]), None), [], {}
        lines.append(line)
        if line.startswith(".L"):
            labels[line.split(":")[0]] = len(lines)
        elif kernel and (jump := JUMP.match(line)) and jump[1] in labels:
            yield kernel, lines[labels[jump[1]] :]
            labels = {}


def main(most, *compiler):
    command = [*compiler, "-std=c++20", "-O2", "-S", "-o", "-", f"-I{HERE.parents[1]}/include", HERE / "kernels.cpp"]
    assembly = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    # Where the frame pointer is not one, it may point to anything.
    spills = {}
    for kernel, loop in inner_loops(assembly):
        if sum(bool(PRODUCT.match(line)) for line in loop) >= 8:
            found = sum(bool(SPILL.match(line)) and ("%rbp" not in line or "-" in line) for line in loop)
            spills[kernel] = max(spills.get(kernel, 0), found)
    print(" ".join(compiler), spills)
    if set(spills) != set(KERNELS):
        sys.exit(f"found no inner loop in {set(KERNELS) - set(spills)}")
    if max(spills.values()) > int(most):
        sys.exit(f"an inner loop has more than {most} spills")


if __name__ == "__main__":
    main(*sys.argv[1:])
