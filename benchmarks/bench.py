"""Times kiln beside its peers, layer by layer, and prints Markdown tables of ratios."""

import argparse
import dataclasses
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from driver import footprint, peers, programs, report
from driver.model import SUITE_DIR, BenchError, Layer, Settings, Timing, read_suite


def _items(text: str) -> tuple[str, ...]:
    return tuple(item for item in text.split(",") if item)


def _parse() -> argparse.Namespace:
    suites = sorted(path.stem for path in SUITE_DIR.glob("*.csv"))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, epilog="-DNAME=VALUE goes to CMake.")
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(suites)} (default: all but *_extra)")
    add("-l", "--layers", default="", metavar="REGEX", help="the layers whose name or family matches")
    add("-p", "--passes", type=_items, default=(), metavar="LIST", help="such as forward,backward")
    add("-o", "--only", type=_items, default=(), metavar="LIST", help="such as kiln,onednn or kiln/channels_last")
    add("-q", "--quick", action="store_true", help="3 repetitions of 5 ms, rather than 7 of 20 ms")
    add("-v", "--verbose", action="store_true", help="show every layout's time, and the implementation chosen")
    add("--json", type=Path, metavar="FILE", help="also save every time")
    add("--code-limit", type=float, metavar="KIB", help="with --footprint, fail unless each layer's code is smaller")
    add("--no-build", action="store_true", help="run the programs as they are")
    add("--build-dir", type=Path, required=True, help=argparse.SUPPRESS)
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--build-only", action="store_true", help="build the programs, and stop")
    mode("--check", action="store_true", help="only compare kiln's answers with oneDNN's, which must be installed")
    mode("--footprint", action="store_true", help="report compile time and code size, rather than speed")
    options = parser.parse_intermixed_args()

    for suite in set(options.suites) - set(suites):
        parser.error(f"there is no suite '{suite}'")
    for library in {item.split("/")[0] for item in options.only} - {"kiln", *report.PEERS}:
        parser.error(f"--only takes kiln, {', '.join(report.PEERS)}, not '{library}'")
    if options.code_limit is not None and not options.footprint:
        parser.error("--code-limit needs --footprint")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    options.suites = options.suites or [suite for suite in suites if not suite.endswith("_extra")]
    return options


def _select(suites: Sequence[str], expression: str) -> list[Layer]:
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise BenchError(f"--layers is not a regular expression: {error}") from error
    layers = [layer for suite in suites for layer in read_suite(suite)]
    chosen = [layer for layer in layers if pattern.search(layer.name) or pattern.fullmatch(layer.family)]
    if not chosen:
        raise BenchError(f"no layer of {', '.join(suites)} matches '{expression}'")
    return chosen


def _check(build_dir: Path, layers: Sequence[Layer], passes: tuple[str, ...]) -> None:
    """The programs compare the answers themselves. This makes sure that they had something to compare."""
    for layer in layers:
        timings = programs.run(programs.find(build_dir, layer), Settings(passes, (), 1, 1e-6)).timings
        own, peer = ({item.pass_name for item in timings if item.library == name} for name in ("kiln", "onednn"))
        if not own & peer:
            raise BenchError(f"{layer.suite}/{layer.name}: oneDNN is missing, or has only reference code for it")
        print(f"{layer.suite}/{layer.name}: kiln agrees with oneDNN in {', '.join(sorted(own & peer))}")


def _measure(options: argparse.Namespace, layers: Sequence[Layer]) -> None:
    settings = Settings(options.passes, options.only, *((3, 0.005) if options.quick else (7, 0.02)))
    paths = [programs.find(options.build_dir, layer) for layer in layers]
    facts = peers.load(settings)
    libraries = list(facts)
    results: list[tuple[Layer, list[Timing]]] = []
    peak = 0.0
    for number, (layer, program) in enumerate(zip(layers, paths, strict=True), 1):
        print(f"[{number}/{len(layers)}] {layer.suite}/{layer.name}", file=sys.stderr)
        outcome = programs.run(program, settings)
        timings = outcome.timings + peers.measure(program.parent.name, layer, libraries, settings)
        results.append((layer, timings))
        facts |= {key: outcome.facts[key] for key in ("compiler", "isa", "onednn") if key in outcome.facts}
        peak = max(peak, outcome.peak_flops)
        for item in timings if options.verbose else ():
            name = f"{item.pass_name}/{item.library}/{item.layout}"
            print(f"  {name:<44}{report.microseconds(item):>9} us  {item.detail}", file=sys.stderr)

    if all(item.library in ("limit", "copy") for _, timings in results for item in timings):
        raise BenchError(f"nothing that is installed matches --only {','.join(settings.only)}")
    print(f"{report.heading(facts, peak, settings.repetitions)}\n\n{report.tables(results)}")
    if options.json:
        records = [
            {"suite": layer.suite, "layer": layer.name, "family": layer.family, **dataclasses.asdict(timing)}
            for layer, timings in results
            for timing in timings
        ]
        context = {**facts, "processor": report.processor(), "peak_flops": peak}
        options.json.write_text(json.dumps({"context": context, "timings": records}, indent=1) + "\n")


def main() -> None:
    options = _parse()
    layers = _select(options.suites, options.layers)
    if options.footprint:
        footprint.measure(options.build_dir, layers, options.code_limit)
        return
    if not options.no_build:
        programs.build(options.build_dir, layers)
    if options.check:
        _check(options.build_dir, layers, options.passes)
    elif not options.build_only:
        _measure(options, layers)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
