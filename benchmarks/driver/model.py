"""The values that the parts of the driver exchange."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from kiln_tune import table

SUITE_DIR = Path(__file__).resolve().parent.parent / "suite"


class BenchError(Exception):
    """A failure that the user reads as one message."""


@dataclass(frozen=True)
class Layer:
    """One row of a suite. CMake has validated the fields that the operator lists."""

    suite: str
    fields: dict[str, str]

    @property
    def name(self) -> str:
        return self.fields["name"]

    @property
    def family(self) -> str:
        return self.fields["family"]

    @property
    def key(self) -> str:
        """What its CMake targets end in."""
        return f"{self.suite}_{self.name}"

    def number(self, column: str) -> int:
        return int(self.fields[column])

    def sizes(self, column: str) -> tuple[int, ...]:
        return tuple(int(size) for size in self.fields[column].split("x"))


def read_suite(suite: str) -> list[Layer]:
    return [Layer(suite, row.cells) for row in table.read(SUITE_DIR / f"{suite}.csv", ("name", "family"))]


@dataclass(frozen=True)
class Candidate:
    """One way in which a Python peer computes a pass."""

    pass_name: str
    layout: str
    run: Callable[[], object]


@dataclass(frozen=True)
class Timing:
    """The best time of one call. The libraries "limit" and "copy" are yardsticks, and "kiln_<case>" are studies."""

    pass_name: str
    library: str
    layout: str
    seconds: float
    detail: str = ""


Results = Sequence[tuple[Layer, Sequence[Timing]]]


def best_of(results: Results) -> Results:
    """Each layer once, with the best time of each of its candidates."""
    layers = {layer.key: layer for layer, _ in results}
    best: dict[str, dict[tuple[str, str, str], Timing]] = {key: {} for key in layers}
    for layer, timings in results:
        for item in timings:
            known, name = best[layer.key], (item.pass_name, item.library, item.layout)
            known[name] = min(known.get(name, item), item, key=lambda timing: timing.seconds)
    return [(layer, list(best[key].values())) for key, layer in layers.items()]


@dataclass(frozen=True)
class Settings:
    """As `bench::settings` in support/session.hpp."""

    passes: tuple[str, ...]
    only: tuple[str, ...]
    repetitions: int
    seconds: float
    least_repetitions: int = 3

    def repetitions_of(self, call: float) -> int:
        """A call that is longer than a repetition gets fewer of them."""
        fitting = math.ceil(self.repetitions * min(self.seconds / call, 1))
        return min(max(fitting, self.least_repetitions), self.repetitions)

    def wants_library(self, library: str) -> bool:
        return not self.only or any(item.split("/")[0] == library for item in self.only)

    def wants(self, pass_name: str, library: str, layout: str) -> bool:
        chosen = not self.only or library in self.only or f"{library}/{layout}" in self.only
        return chosen and (not self.passes or pass_name in self.passes)
