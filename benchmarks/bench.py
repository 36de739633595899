"""Times kiln beside its peers, layer by layer, and prints Markdown tables of ratios."""

import argparse
import math
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from driver import chart, footprint, peers, programs, report, saved
from driver.model import SUITE_DIR, BenchError, Layer, Settings, Timing, best_of, read_suite
from driver.programs import Program
from driver.saved import Run
from driver.timing import Pacer
from kiln_tune.errors import TuneError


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
    add("-s", "--study", type=_items, default=(), metavar="LIST", help="layouts,double,half,plain_weights,fused")
    pace = parser.add_mutually_exclusive_group().add_argument
    pace("-q", "--quick", action="store_true", help="3 repetitions of 5 ms, rather than 7 of 20 ms")
    pace("-m", "--minutes", type=float, help="shorten the repetitions so that the timing takes about this long")
    add("-r", "--rounds", type=int, default=1, help="go through the layers so often, and keep each best time")
    add("-v", "--verbose", action="store_true", help="show every layout's time, and the implementation chosen")
    add("--json", type=Path, metavar="FILE", help="also save every time")
    add("--peers", type=Path, metavar="FILE", help="time only kiln, and take the peers' times from a --json file")
    add("--chart", type=Path, metavar="FILE", help="also draw the first table as an SVG")
    add("--code-limit", type=float, metavar="KIB", help="with --footprint, fail unless each layer's code is smaller")
    add("--no-build", action="store_true", help="run the programs as they are")
    add("--build-dir", type=Path, required=True, help=argparse.SUPPRESS)
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--build-only", action="store_true", help="build the programs, and stop")
    mode("--check", action="store_true", help="only compare kiln's answers with oneDNN's, which must be installed")
    mode("--show", type=Path, metavar="FILE", help="run nothing, and report the times in a --json file")
    mode("--footprint", action="store_true", help="report compile time and code size, rather than speed")
    options = parser.parse_intermixed_args()

    for suite in set(options.suites) - set(suites):
        parser.error(f"there is no suite '{suite}'")
    for library in {item.split("/")[0] for item in options.only} - {"kiln", *report.PEERS}:
        parser.error(f"--only takes kiln, {', '.join(report.PEERS)}, not '{library}'")
    if options.code_limit is not None and not options.footprint:
        parser.error("--code-limit needs --footprint")
    if options.minutes is not None and not 0 < options.minutes < math.inf:
        parser.error("--minutes must be above 0")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for path in (options.json, options.chart):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    if options.show:
        options.suites = options.suites or suites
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


def _check(chosen: Sequence[tuple[Layer, list[Program]]], passes: tuple[str, ...]) -> None:
    """The programs compare the answers themselves. This makes sure that they had something to compare."""
    for layer, parts in chosen:
        timings = programs.run_all(parts, Settings(passes, (), 1, 1e-6)).timings
        own, peer = ({item.pass_name for item in timings if item.library == name} for name in ("kiln", "onednn"))
        if not own & peer:
            raise BenchError(f"{layer.suite}/{layer.name}: oneDNN is missing, or has only reference code for it")
        print(f"{layer.suite}/{layer.name}: kiln agrees with oneDNN in {', '.join(sorted(own & peer))}")


def _measure(options: argparse.Namespace, chosen: Sequence[tuple[Layer, list[Program]]]) -> Run:
    pacer = Pacer(options.minutes * 60, options.rounds * len(chosen)) if options.minutes else None
    earlier = saved.load(options.peers, [layer for layer, _ in chosen]) if options.peers else None
    only = options.only or (("kiln",) if earlier or options.study else ())
    settings = Settings(options.passes, only, *((3, 0.005) if options.quick else (7, 0.02)))
    facts = peers.load(settings)
    libraries = list(facts)
    facts |= {"processor": report.processor(), "repetitions": str(options.rounds * settings.repetitions)}
    if cap := os.environ.get("ONEDNN_MAX_CPU_ISA"):
        facts["onednn_cap"] = cap
    if earlier and earlier.facts["processor"] != facts["processor"]:
        raise BenchError(f"{options.peers} holds times from another processor: {earlier.facts['processor']}")

    results: list[tuple[Layer, list[Timing]]] = []
    peak = 0.0
    for number, (layer, parts) in enumerate(list(chosen) * options.rounds, 1):
        print(f"[{number}/{options.rounds * len(chosen)}] {layer.suite}/{layer.name}", file=sys.stderr)
        paced = pacer.next(settings, len(results[-1][1]) if results else None) if pacer else settings
        outcome = programs.run_all(parts, paced)
        passes = tuple(part.pass_name for part in parts if part.pass_name) or settings.passes
        timings = outcome.timings + peers.measure(
            parts[0].path.parent.name, layer, libraries, replace(paced, passes=passes)
        )
        results.append((layer, timings))
        facts |= {key: outcome.facts[key] for key in ("compiler", "isa", "onednn") if key in outcome.facts}
        peak = max(peak, outcome.peak_flops)
        for item in timings if options.verbose else ():
            name = f"{item.pass_name}/{item.library}/{item.layout}"
            print(f"  {name:<44}{report.microseconds(item):>9} us  {item.detail}", file=sys.stderr)

    if all(item.library in ("limit", "copy") for _, timings in results for item in timings):
        raise BenchError(f"nothing that is installed matches --only {','.join(settings.only)}")
    for library in set(libraries) - {item.library for _, timings in results for item in timings}:
        del facts[library]
    if peak:
        facts["peak_gflops"] = f"{peak * 1e-9:.0f}"
    run = Run(facts, best_of(results))
    return saved.with_peers(run, earlier) if earlier else run


def _report(options: argparse.Namespace, run: Run) -> None:
    print(f"{report.heading(run.facts)}\n\n{report.tables(run.results)}")
    if options.json:
        saved.save(options.json, run)
    if options.chart:
        title, rows = next(iter(report.sections(run.results).items()))
        options.chart.write_text(chart.draw(title, rows, run.facts), encoding="utf-8")


def main() -> None:
    options = _parse()
    layers = _select(options.suites, options.layers)
    if options.footprint:
        footprint.measure(options.build_dir, layers, options.code_limit)
        return
    if options.show:
        _report(options, saved.load(options.show, layers, options.passes))
        return
    chosen = [(layer, programs.choose(options.build_dir, layer, options.passes, options.study)) for layer in layers]
    if not options.no_build:
        programs.build(options.build_dir, [part for _, parts in chosen for part in parts])
    if options.check:
        _check(chosen, options.passes)
    elif not options.build_only:
        _report(options, _measure(options, chosen))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, TuneError, OSError) as failure:
        sys.exit(f"bench: {failure}")
