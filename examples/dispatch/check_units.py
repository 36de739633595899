#!/usr/bin/env python3
"""Fails if x86-64 code that needs more than SSE2 can run before a program has chosen its instruction set.

Give it every object file of the program. It follows the calls from each function that several of them define, since the
linker may keep any copy, and from each initializer that runs at start-up. It reads ELF, with binutils' objdump.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# After any prefixes: VEX, EVEX, and the opcode maps that came with SSSE3. The few others are known by name.
_NEWER_BYTES = re.compile(r"(?:(?:26|2e|36|3e|64|65|66|67|f0|f2|f3|4.) )*(?:c4|c5|62|0f 38|0f 3a) ")
_NEWER_NAMES = re.compile(r"\b(?:addsubp[sd]|h(?:add|sub)p[sd]|lddqu|mov(?:d|s[hl])dup|fisttp\w*|popcnt|lzcnt)\b")


@dataclass
class Function:
    section: str
    start: int
    end: int
    newer: str = ""
    """Its first instruction beyond SSE2."""
    refers_to: set[str] = field(default_factory=set)


def _objdump(path: Path, *options: str) -> list[str]:
    command = [os.environ.get("OBJDUMP", "objdump"), *options, "--", str(path)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})
    if process.returncode or "elf64-x86-64" not in process.stdout:
        sys.exit(f"{path} is not an x86-64 ELF object file. {process.stderr.strip()}")
    return process.stdout.splitlines()


class Unit:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.functions: dict[str, Function] = {}
        self.visible: set[str] = set()
        self._sections: dict[str, list[str]] = {}
        for line in _objdump(path, "--syms"):
            if "__gnu_lto_slim" in line:
                sys.exit(f"{path} holds no machine code; build it without -flto")
            if match := re.match(r"(\w{16}) (.).{5}F (\S+)\t(\w{16}) +(?:\.\w+ )?(\S+)$", line):
                start, scope, section, size, name = match.groups()
                self.functions[name] = Function(section, int(start, 16), int(start, 16) + int(size, 16))
                self._sections.setdefault(section, []).append(name)
                if scope != "l":
                    self.visible.add(name)
        self._read_code()

    def _at(self, section: str, offset: int) -> list[str]:
        names = self._sections.get(section, [])
        return [name for name in names if self.functions[name].start <= offset < self.functions[name].end]

    def _target(self, kind: str, symbol: str) -> list[str]:
        """The functions that a relocation names, by their own symbol or by a place in a section."""
        name, offset = re.fullmatch(r"(.*?)([-+]0x\w+)?", symbol).groups()  # type: ignore[union-attr]
        if name in self.functions:
            return [name]
        return self._at(name, int(offset or "0", 16) + (4 if kind.endswith(("PC32", "PLT32")) else 0))

    def _read_code(self) -> None:
        section = ""
        current: list[Function] = []
        for line in _objdump(self.path, "--disassemble", "--reloc", "--insn-width=15"):
            targets = []
            if match := re.match(r"Disassembly of section (.*):", line):
                section = match[1]
            elif match := re.match(r"(\w{16}) <", line):
                current = [self.functions[name] for name in self._at(section, int(match[1], 16))]
            elif match := re.match(r"\s+\w+: (R_\w+)\s+(\S+)", line):
                targets = self._target(match[1], match[2])
            elif match := re.match(r"\s*\w+:\t([^\t]+)\t([^#<]*)(?:.*<([^+>]+)>)?", line):
                code, text, label = match.groups()
                # Before its relocation, an operand seems to point at the next instruction.
                if label in self.functions and not code.rstrip().endswith("00 00 00 00"):
                    targets = [label]
                if _NEWER_BYTES.match(code) or _NEWER_NAMES.search(text):
                    for function in current:
                        function.newer = function.newer or " ".join(text.split())
            for function in current:
                function.refers_to.update(targets)

    def initializers(self) -> Iterator[str]:
        inside = False
        for line in _objdump(self.path, "--reloc"):
            if line.startswith("RELOCATION"):
                inside = bool(re.search(r"\[\.(init_array|fini_array|ctors)", line))
            elif inside and (match := re.match(r"\w{16} (R_\w+)\s+(\S+)", line)):
                yield from self._target(match[1], match[2])

    def faults(self, shared: set[str]) -> Iterator[str]:
        reasons = dict.fromkeys(sorted(shared & self.visible), "is defined in several units")
        reasons |= dict.fromkeys(self.initializers(), "runs at start-up")
        waiting = list(reasons)
        while waiting:
            name = waiting.pop()
            function = self.functions[name]
            if function.newer:
                yield f"{self.path}: `{function.newer}` is in {name} which {reasons[name]}"
                continue
            for other in function.refers_to - reasons.keys():
                reasons[other] = f"is called by {name} which {reasons[name]}"
                waiting.append(other)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("objects", nargs="+", type=Path, metavar="FILE.o")
    units = [Unit(path) for path in dict.fromkeys(parser.parse_args().objects)]
    shared = {name for name, count in Counter(name for unit in units for name in unit.visible).items() if count > 1}
    if faults := [fault for unit in units for fault in unit.faults(shared)]:
        sys.exit(subprocess.run(["c++filt"], input="\n".join(faults), capture_output=True, text=True).stdout)
    print(f"{len(shared)} functions are defined in several units, and SSE2 is enough for every copy.")


if __name__ == "__main__":
    main()
