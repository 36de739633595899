"""Builds and runs the Google Benchmark program of a layer."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from driver.model import BenchError, Layer, Settings, Timing


@dataclass(frozen=True)
class Outcome:
    timings: list[Timing]
    facts: dict[str, str]
    """Versions, and the like."""
    peak_flops: float
    """Per second; 0 if the layer does no arithmetic."""


@dataclass(frozen=True)
class Program:
    path: Path
    """In a folder named after its operator. Its name is its CMake target's."""
    pass_name: str | None
    """None if it holds all of its layer's passes."""


def choose(build_dir: Path, layer: Layer, passes: Sequence[str], studies: Sequence[str]) -> list[Program]:
    """The fewest programs of a layer that hold `passes` and `studies`. With neither, those of its usual passes."""
    offered: dict[str, list[str]]
    for manifest in build_dir.glob("benchmarks/*/programs.json"):
        offered = {key: text.split(";") if text else [] for key, text in json.loads(manifest.read_text()).items()}
        if layer.suite in offered["suites"]:
            break
    else:
        raise BenchError(f"{layer.suite} has not been configured in {build_dir}")

    stem = manifest.with_name(f"bench_{layer.key}")
    for study in set(studies) - set(offered["studies"]):
        raise BenchError(f"{layer.suite} has no study '{study}'; it has: {', '.join(offered['studies']) or 'none'}")
    if not offered["passes"]:
        return [Program(stem, None)]

    first = offered["passes"][0]
    wanted = passes or ([] if studies else offered["passes"])
    parts = dict.fromkeys(studies, first)
    for name in offered["passes"] + offered["optional_passes"]:
        if name in wanted and name not in parts.values():  # A study times the first pass too.
            parts[name] = name
    if not parts:
        raise BenchError(f"{layer.suite} has no pass among: {', '.join(passes)}")
    return [Program(stem.with_suffix(f".{part}"), pass_name) for part, pass_name in parts.items()]


def build(build_dir: Path, programs: Iterable[Program]) -> None:
    targets = [program.path.name for program in programs]
    if subprocess.run(["cmake", "--build", str(build_dir), "--target", *targets], stdout=sys.stderr).returncode:
        raise BenchError("the build failed")


def run(program: Path, settings: Settings) -> Outcome:
    if not program.exists():
        raise BenchError(f"{program} has not been built")
    command = [
        str(program),
        "--benchmark_format=json",
        "--benchmark_enable_random_interleaving=true",
        f"--passes={','.join(settings.passes)}",
        f"--only={','.join(settings.only)}",
        f"--repetitions={settings.repetitions}",
        f"--least={settings.least_repetitions}",
        f"--seconds={settings.seconds}",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise BenchError(f"{program.name} failed with status {process.returncode}: {process.stderr.strip()}")
    if not process.stdout.strip():
        raise BenchError(f"{program.name} has no pass among: {', '.join(settings.passes)}")
    report = json.loads(process.stdout)
    facts = {key: value for key, value in report["context"].items() if isinstance(value, str)}

    best: dict[str, Timing] = {}
    peak = 0.0
    for entry in report["benchmarks"]:
        if entry["run_type"] != "iteration":
            continue
        pass_name, library, layout = entry["name"].split("/")[:3]
        call = entry["real_time"] * 1e-6
        if layout == "arithmetic":
            peak = max(peak, float(facts["fma_burst_flops"]) / call)
        timing = Timing(pass_name, library, layout, call * entry["share"], entry.get("label", ""))
        best[entry["name"]] = min(best.get(entry["name"], timing), timing, key=lambda item: item.seconds)
    return Outcome([best[name] for name in sorted(best)], facts, peak)


def run_all(programs: Sequence[Program], settings: Settings) -> Outcome:
    """Of the times that several programs take of one candidate, keeps the best."""
    outcomes = [
        run(program.path, replace(settings, passes=(program.pass_name,)) if program.pass_name else settings)
        for program in programs
    ]
    slowest_first = sorted((item for outcome in outcomes for item in outcome.timings), key=lambda item: -item.seconds)
    best = {(item.pass_name, item.library, item.layout): item for item in slowest_first}
    order = [program.pass_name for program in programs]
    keys = sorted(best, key=lambda key: (order.index(key[0]) if key[0] in order else 0, key))
    facts = {key: value for outcome in outcomes for key, value in outcome.facts.items()}
    return Outcome([best[key] for key in keys], facts, max(outcome.peak_flops for outcome in outcomes))
