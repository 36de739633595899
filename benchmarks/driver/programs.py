"""Builds and runs the Google Benchmark program of a layer."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from driver.model import BenchError, Layer, Settings, Timing


@dataclass(frozen=True)
class Outcome:
    timings: list[Timing]
    facts: dict[str, str]
    """Versions, and the like."""
    peak_flops: float
    """Per second; 0 if the layer does no arithmetic."""


def build(build_dir: Path, layers: Sequence[Layer]) -> None:
    targets = [f"bench_{layer.key}" for layer in layers]
    if subprocess.run(["cmake", "--build", str(build_dir), "--target", *targets], stdout=sys.stderr).returncode:
        raise BenchError("the build failed")


def find(build_dir: Path, layer: Layer) -> Path:
    """The program lies in a folder named after its operator."""
    for program in build_dir.glob(f"benchmarks/*/bench_{layer.key}"):
        return program
    raise BenchError(f"{layer.suite}/{layer.name} has not been built in {build_dir}")


def run(program: Path, settings: Settings) -> Outcome:
    command = [
        str(program),
        "--benchmark_format=json",
        "--benchmark_enable_random_interleaving=true",
        f"--passes={','.join(settings.passes)}",
        f"--only={','.join(settings.only)}",
        f"--repetitions={settings.repetitions}",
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
