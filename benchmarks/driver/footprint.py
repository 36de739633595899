"""Measures the compile time and code size of a user's file that holds one layer."""

import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from driver.model import BenchError, Layer
from driver.report import markdown, processor

_LAYOUTS = ("channels_first", "channels_last")


def _section_kib(object_file: Path, prefix: str) -> float:
    listing = subprocess.run(["size", "-A", str(object_file)], capture_output=True, text=True, check=True).stdout
    return sum(int(line.split()[1]) for line in listing.splitlines() if line.startswith(prefix)) / 1024


def _compile(entry: dict[str, str], layout: str) -> tuple[float, float, float]:
    """Seconds, KiB of code and KiB of constants."""
    define = "-DKILN_BENCH_LAYOUT="
    command = [define + layout if word.startswith(define) else word for word in shlex.split(entry["command"])]
    with tempfile.TemporaryDirectory() as folder:
        object_file = Path(folder) / "layer.o"
        command[command.index("-o") + 1] = str(object_file)
        start = time.perf_counter()
        if subprocess.run(command, cwd=entry["directory"]).returncode:
            raise BenchError(f"{entry['file']} does not compile")
        seconds = time.perf_counter() - start
        return seconds, _section_kib(object_file, ".text"), _section_kib(object_file, ".rodata")


def measure(build_dir: Path, layers: Sequence[Layer], code_limit: float | None) -> None:
    """Prints a table, and then fails if a layer's code reaches `code_limit` KiB."""
    entries = json.loads((build_dir / "compile_commands.json").read_text())
    lines, too_large = [], []
    for number, layer in enumerate(layers, 1):
        entry = next((item for item in entries if f"/footprint_{layer.key}.dir/" in item["command"]), None)
        if entry is None:
            continue
        print(f"[{number}/{len(layers)}] {layer.suite}/{layer.name}", file=sys.stderr)
        for layout in _LAYOUTS:
            seconds, code, constants = _compile(entry, layout)
            lines.append([f"{layer.suite}/{layer.name}", layout, f"{seconds:.1f}", f"{code:.1f}", f"{constants:.1f}"])
            if code_limit is not None and not 0 < code < code_limit:
                too_large.append(f"{layer.name} ({layout})")
    if not lines:
        raise BenchError("none of these layers' operators has a footprint.cpp")
    print(f"Compiled on {processor()}.\n")
    print(markdown(["Layer", "Layout", "Compile, s", "Code, KiB", "Constants, KiB"], lines, 2))
    if too_large:
        raise BenchError(f"not under {code_limit:g} KiB of code: {', '.join(too_large)}")
