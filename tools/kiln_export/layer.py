"""A layer in kiln's terms: all that the header and the check program are written from."""

from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import onnx

from .errors import Reason, RefusalError
from .geometry import Axis
from .graph import Node


class Element(Enum):
    """By its number in ONNX."""

    FLOAT = 1
    UINT8 = 2
    INT8 = 3
    FLOAT16 = 10
    DOUBLE = 11
    BFLOAT16 = 16

    @property
    def is_integer(self) -> bool:
        return self in (Element.INT8, Element.UINT8)

    @property
    def is_short(self) -> bool:
        return self in (Element.FLOAT16, Element.BFLOAT16)

    @property
    def compute(self) -> "Element":
        return self if self is Element.DOUBLE else Element.FLOAT

    @property
    def dtype(self) -> np.dtype:
        return onnx.helper.tensor_dtype_to_np_dtype(self.value)


@dataclass(frozen=True)
class Spec:
    element: Element
    batch: int | None  # None if dynamic.
    channels: int
    spatial: tuple[int, ...]

    def __str__(self) -> str:
        sizes = "x".join(map(str, (self.batch or "N", self.channels, *self.spatial)))
        return f"{self.element.name.lower()} {sizes}"


@dataclass(frozen=True)
class Parameter:
    element: Element
    values: np.ndarray

    @staticmethod
    def rounded(element: Element, values: np.ndarray) -> "Parameter":
        """Refuses numbers that would become infinite."""
        with np.errstate(over="ignore", invalid="ignore"):
            result = np.ascontiguousarray(values.astype(element.dtype))
            if np.any(np.isfinite(values) & ~np.isfinite(result)):
                raise RefusalError(Reason.OVERFLOW, f"{np.nanmax(np.abs(values)):g} as {element.name.lower()}")
        return Parameter(element, result)


@dataclass(frozen=True)
class Activation:
    name: str  # kiln's.
    arguments: tuple[float, ...] = ()


@dataclass(frozen=True)
class Affine:
    element: Element
    scale: float
    zero_point: int


@dataclass(frozen=True)
class Quantization:
    src: Affine
    weight_scales: np.ndarray
    dst: Affine | None = None
    integer_only: bool = False  # Whether it is prepared, for TFLite's bits. Its bias is then `sums`.
    sums: np.ndarray | None = None


@dataclass
class Layer:
    operator: str  # kiln's: conv, deconv, batch_norm, max_pool or avg_pool.
    nodes: list[Node]  # The chain that it stands for, from its input to its output.
    src: Spec
    dst: Spec
    parameters: dict[str, Parameter] = field(default_factory=dict)  # By the name and in the order of kiln's arguments.
    axes: tuple[Axis, ...] = ()
    groups: int = 1
    round_up: bool = False
    count_padding: bool = True
    counts_overhang: bool = False
    affine: Affine | None = None  # Of an 8-bit pool's input and output, if the model gives it.
    epsilon: float | None = None
    activation: Activation | None = None
    quantization: Quantization | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def is_convolution(self) -> bool:
        return self.operator in ("conv", "deconv")
