"""Times the layouts and variants of conv and deconv layers on this machine, and prints the fastest C++ types."""

import argparse
import os
import re
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kiln_source import IS_INSTALLED, ROOT

from kiln_tune import cpp, inputs, programs, report, table
from kiln_tune.errors import TuneError
from kiln_tune.layer import COLUMNS, Layer

_PROGRAM = "kiln-tune" if IS_INSTALLED else "scripts/tune"
_EXAMPLE = f"For example: {_PROGRAM} --c-in 64 --c-out 32 --input 32x32 --kernel 4 --stride 2 --padding 1"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM, usage="%(prog)s [options] [FILE.csv ...]", description=__doc__, epilog=_EXAMPLE
    )
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE.csv", help="layers, in columns named as the layer's options are")
    add("--encoding", default=table.UTF_8, metavar="NAME", help="of the files, if not UTF-8: utf-16, cp1252...")
    add("-l", "--layers", default="", metavar="REGEX", help="only the layers whose name holds a match")
    add("-t", "--threads", type=int, default=1, metavar="N", help="run on a pool of this many (default: 1)")
    add("--seconds", type=float, default=0.1, metavar="S", help="how long each kernel runs (default: 0.1)")
    add("--flags", default="-O2 -march=native", help="for the compiler in CXX (default: --flags='%(default)s')")
    add("-j", "--jobs", type=int, default=os.cpu_count() or 1, metavar="N", help="compilers to run at once")
    add("--dry-run", action="store_true", help="time nothing, and print each layer's type as it was understood")
    add = parser.add_argument_group("a layer, or the defaults for a file's layers").add_argument
    for column, (default, text) in COLUMNS.items():
        described = f"{text} (default: {default})".strip() if default else text
        add(inputs.option(column), dest=column, metavar="VALUE", help=described)
    options = parser.parse_intermixed_args()
    if not 1 <= options.threads <= 1024 or options.jobs < 1:
        parser.error("--threads must be from 1 to 1024, and --jobs at least 1")
    if not 0 < options.seconds <= 3600:
        parser.error("--seconds must be above 0, and at most 3600")
    if not options.files and all(getattr(options, column) is None for column in COLUMNS):
        parser.error(f"give a CSV file or a layer. {_EXAMPLE}")
    return options


def _layers(options: argparse.Namespace) -> list[Layer]:
    given = {column: value for column in COLUMNS if (value := getattr(options, column)) is not None}
    layers = [layer for path in options.files for layer in inputs.from_file(path, given, options.encoding)] or [
        inputs.from_options(given)
    ]
    try:
        layers = [layer for layer in layers if re.search(options.layers, layer.name)]
    except re.error as error:
        raise TuneError(f"--layers is not a regular expression: {error}") from error
    if not layers:
        raise TuneError(f"no layer's name matches {options.layers!r}")
    return layers


def _check_memory(layers: Sequence[Layer]) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for layer in layers:
        if (need := layer.tensor_bytes * len(layer.layouts)) > memory:
            raise TuneError(f"{layer.place}: its tensors need {need / 2**30:.3g} GiB, more than this machine has")


class _Tuner:
    def __init__(self, options: argparse.Namespace) -> None:
        try:
            command = shlex.split(os.environ.get("CXX") or "c++") + shlex.split(options.flags)
        except ValueError as error:
            raise TuneError(f"cannot read CXX and --flags: {error}") from error
        cache = (
            Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kiln") if IS_INSTALLED else ROOT / "build"
        )
        folder = Path(os.environ.get("KILN_BUILD_DIR") or cache / "tune").resolve()
        self.compiler = programs.Compiler(command, folder)
        self.isa = ""
        self._options = options

    def time(self, what: str, work: Sequence[tuple[Layer, str]]) -> list[list[programs.Timing]]:
        """Compiles every program before it runs any, so that no compiler disturbs a timing."""
        paths = []
        pool = ThreadPoolExecutor(self._options.jobs)
        try:
            for path in pool.map(lambda item: self.compiler.build(item[1], item[0].place), work):
                paths.append(path)
                print(f"[{len(paths)}/{len(work)}] compiled the {what}", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
        results = []
        for (layer, _), path in zip(work, paths, strict=True):
            self.isa, timings = programs.run(path, self._options.threads, self._options.seconds, layer.place)
            results.append(timings)
        return results


def _tune(options: argparse.Namespace, layers: Sequence[Layer]) -> None:
    _check_memory(layers)
    tuner, threads = _Tuner(options), options.threads
    print("Compiling takes a few seconds for each layout and variant.", file=sys.stderr)
    undecided = [layer for layer in layers if len(layer.layouts) > 1]
    races = tuner.time("layouts", [(layer, cpp.layouts_program(layer, threads)) for layer in undecided])
    layouts = dict(zip(undecided, races, strict=True))
    best = {layer: layer.layouts[layouts[layer][0].number if layer in layouts else 0] for layer in layers}
    variants = tuner.time("variants", [(layer, cpp.variants_program(layer, best[layer], threads)) for layer in layers])
    outcomes = [
        report.Outcome(name, layer, layouts.get(layer, ()), best[layer], timings)
        for name, layer, timings in zip(cpp.identifiers(layers), layers, variants, strict=True)
    ]
    print(
        f"// Packed forward on {threads} thread{'s' * (threads > 1)}, for {tuner.isa}, built by {tuner.compiler.name}."
    )
    includes = sorted({f"#include <kiln/{layer.operator}.hpp>" for layer in layers})
    print("\n".join(includes), *map(report.layer, outcomes), sep="\n\n")
    if len(outcomes) > 1:
        print(f"\n{report.summary(outcomes)}")


def main() -> None:
    options = _parse()
    try:
        layers = _layers(options)
        if options.dry_run:
            for name, layer in zip(cpp.identifiers(layers), layers, strict=True):
                print(f"using {name} = {cpp.operator_type(layer, layer.layouts[0])};")
        else:
            _tune(options, layers)
    except (TuneError, OSError) as failure:
        sys.exit(f"tune: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
