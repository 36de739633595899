"""Compiles and runs the programs that time a layer, and keeps them for the next run."""

import hashlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kiln_source import ROOT

from kiln_tune.errors import TuneError

_HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Timing:
    number: int
    seconds: float
    description: str


def _call(command: Sequence[str], source: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise TuneError(f"cannot run {command[0]}: {error.strerror}") from error


class Compiler:
    def __init__(self, command: Sequence[str], folder: Path) -> None:
        self._folder = folder
        self._command = [*command, "-std=c++20", "-pthread", f"-I{ROOT / 'include'}", f"-I{_HERE}", "-x", "c++", "-"]
        # The macros tell which compiler this is, and what -march=native means on this machine.
        probe = _call([*self._command, "-E", "-dM"], "#if __has_include(<xsimd/xsimd.hpp>)\n#define HAS_XSIMD\n#endif")
        if probe.returncode:
            raise TuneError(f"the compiler refuses its flags:\n{probe.stderr.strip()}")
        folder.mkdir(parents=True, exist_ok=True)
        if not re.search(r"^#define (HAS_XSIMD|KILN_NO_SIMD)\b", probe.stdout, re.MULTILINE):
            self._command += [f"-isystem{path}" for path in self._fetch_xsimd()]
        self._identity = repr((self._command, sorted(probe.stdout.splitlines())))
        self._headers_changed = max(
            path.stat().st_mtime for top in (ROOT / "include", _HERE) for path in top.rglob("*.hpp")
        )
        version = re.search(r'^#define __VERSION__ "(.*)"', probe.stdout, re.MULTILINE)
        self.name = ("" if "__clang__" in probe.stdout else "GCC ") + (version[1] if version else "")

    def _fetch_xsimd(self) -> list[str]:
        build = self._folder / "xsimd"
        found = build / "includes.txt"
        if not found.exists():
            process = _call(["cmake", "-S", str(_HERE), "-B", str(build), f"-DKILN_SOURCE={ROOT}"])
            if process.returncode:
                raise TuneError(f"xsimd was not found; name its folder with -I in --flags\n{process.stderr.strip()}")
        return found.read_text().splitlines()

    def build(self, source: str, place: str) -> Path:
        program = self._folder / hashlib.sha256((self._identity + source).encode()).hexdigest()[:20]
        if program.exists() and program.stat().st_mtime > self._headers_changed:
            return program
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:  # An interrupted build must leave no program.
            output = Path(folder) / "program"
            process = _call([*self._command, "-o", str(output)], source)
            if process.returncode:
                rule = re.search(r'error: .*?(kiln: [^"\n]*)', process.stderr)
                raise TuneError(
                    f"{place}: {rule[1] if rule else 'the compiler failed:' + os.linesep + process.stderr[:4000]}"
                )
            output.replace(program)
        return program


def run(program: Path, threads: int, seconds: float, place: str) -> tuple[str, list[Timing]]:
    """The instruction set, and the times, fastest first."""
    process = _call([str(program), str(threads), repr(seconds)])
    if process.returncode == -signal.SIGILL:
        raise TuneError("this processor lacks instructions that --flags allows")
    if process.returncode:
        raise TuneError(f"{place}: timing failed: {process.stderr.strip() or f'status {process.returncode}'}")
    isa, *lines = process.stdout.splitlines()
    return isa, [
        Timing(int(number), float(time), text) for number, time, text in (line.split(" ", 2) for line in lines)
    ]
