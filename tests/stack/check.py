"""Checks that no call in layers.cpp can use more than 16 KiB of stack, by the deepest path of GCC's call graph.

python3 tests/stack/check.py COMPILER [FLAG...]

Nothing runs, so the target may be one that this machine lacks.
"""

import functools
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).resolve().parent
LIMIT = 16 * 1024
LEAF_BYTES = 256  # For the red zone, or for one of these functions of the C library and the compiler's.
OUTSIDE = re.compile(r"unknown_buffer|(__builtin_)?(mem(cpy|move|set)|sqrt)|fe[gs]etround|__aeabi_\w+")


def call_graph(command):
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++20", "-DKILN_NO_HEAP", "-fno-exceptions", "-fcallgraph-info=su", f"-I{HERE}/../../include"]
        subprocess.run([*command, *flags, "-S", HERE / "layers.cpp", "-o", Path(folder, "layers.s")], check=True)
        graph = Path(folder, "layers.ci").read_text()
        aliases = re.findall(r"\.(?:thumb_)?set\s+(\S+),(\S+)", Path(folder, "layers.s").read_text())

    # A local function's title starts with its file.
    name = r'"(?:[^"]*:)?([^":]+)"'
    frames = {}
    callees = defaultdict(set)
    for title, size, kind in re.findall(rf"title: {name} label: .*\\n(\d+) bytes \(([a-z,]+)\)", graph):
        if kind == "dynamic":
            sys.exit(f"The frame of {title} has no bound.")
        frames[title] = int(size)
    for caller, callee in re.findall(rf"sourcename: {name} targetname: {name}", graph):
        callees[caller].add(callee)
    for alias, function in aliases:
        frames.setdefault(alias, 0)
        callees[alias].add(function)
    return frames, callees


def main():
    frames, callees = call_graph(sys.argv[1:])

    @functools.cache
    def depth(function):
        if function in frames:
            return frames[function] + max(map(depth, callees[function]), default=LEAF_BYTES)
        if not OUTSIDE.fullmatch(function):
            sys.exit(f"The stack of {function} is unknown.")
        return LEAF_BYTES

    calls = re.findall(r"bool (call_\w+)", (HERE / "layers.cpp").read_text())
    for call in calls:
        print(f"{call:32} {depth(call):6} bytes")
    if max(map(depth, calls)) > LIMIT:
        sys.exit(f"A call can use more than {LIMIT} bytes of stack.")


if __name__ == "__main__":
    main()
