"""The values of the tensors that do not depend on the model's input."""

from dataclasses import dataclass, field

import numpy as np

from .errors import Reason, RefusalError


@dataclass(frozen=True)
class Quantized:
    """Two arrays of a constant's shape, whose product is the constant."""

    integers: np.ndarray  # Less their zero point.
    scales: np.ndarray


@dataclass
class Constants:
    values: dict[str, np.ndarray] = field(default_factory=dict)
    # For each constant that stems from a DequantizeLinear node: its integers, or why it has none.
    quantized: dict[str, Quantized | str] = field(default_factory=dict)
    overflowed: set[str] = field(default_factory=set)  # Not finite, though computed from finite numbers.
    refusals: dict[str, RefusalError] = field(default_factory=dict)  # Why a tensor has no value, if that is known.

    def __contains__(self, name: str) -> bool:
        return not name or name in self.values

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.values:
            raise self.refusals.get(name) or RefusalError(Reason.NOT_CONSTANT, f"'{name}'")
        return self.values[name]
