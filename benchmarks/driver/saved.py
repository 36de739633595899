"""Saves a run's times as JSON, and reads them back."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from driver.model import BenchError, Layer, Results, Timing
from driver.report import PEERS


@dataclass(frozen=True)
class Run:
    facts: dict[str, str]
    """What the heading says."""
    results: Results


def save(path: Path, run: Run) -> None:
    layers = [
        {"suite": layer.suite, "fields": layer.fields, "timings": [dataclasses.asdict(item) for item in timings]}
        for layer, timings in run.results
    ]
    path.write_text(json.dumps({"facts": run.facts, "layers": layers}, indent=1) + "\n")


def load(path: Path, layers: Sequence[Layer], passes: Sequence[str] = ()) -> Run:
    """What the file has of `layers` and `passes`. A layer whose row has changed since is another layer."""
    try:
        content = json.loads(path.read_text())
        facts = {key: content["facts"][key] for key in ("processor", "compiler", "repetitions")} | content["facts"]
        everything = [
            (Layer(entry["suite"], entry["fields"]), [Timing(**item) for item in entry["timings"]])
            for entry in content["layers"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{path} was not saved by --json") from error
    results = [
        (layer, kept)
        for layer, timings in everything
        if layer in layers and (kept := [item for item in timings if not passes or item.pass_name in passes])
    ]
    if not results:
        raise BenchError(f"{path} has none of these layers and passes")
    return Run(facts, results)


def with_peers(run: Run, earlier: Run) -> Run:
    """Adds the times that `earlier` has of the peers that `run` left out."""
    absent = [peer for peer in PEERS if peer in earlier.facts and peer not in run.facts]
    before = {layer.key: timings for layer, timings in earlier.results}
    results = []
    for layer, timings in run.results:
        passes = {item.pass_name for item in timings}
        added = [item for item in before.get(layer.key, ()) if item.library in absent and item.pass_name in passes]
        results.append((layer, [*timings, *added]))
    facts = {key: earlier.facts[key] for key in (*absent, "onednn_cap") if key in earlier.facts}
    return Run(run.facts | facts | ({"saved_peers": "yes"} if absent else {}), results)
