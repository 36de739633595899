"""A layer, parsed from text into numbers and known words. Only these ever reach C++."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar

ELEMENTS = {
    "float": ("float", 4),
    "double": ("double", 8),
    "float16": ("kiln::float16", 2),
    "bfloat16": ("kiln::bfloat16", 2),
    "int8": ("std::int8_t", 1),
    "uint8": ("std::uint8_t", 1),
}
LAYOUTS = {
    "channels_first": "kiln::channels_first",
    "channels_last": "kiln::channels_last",
    "blocked4": "kiln::blocked<4>",
    "blocked8": "kiln::blocked<8>",
    "blocked16": "kiln::blocked<16>",
    "ndc1hwc0": "kiln::ndc1hwc0",
}
OPERATORS = ("deconv", "conv")
_PLAIN_ACTIVATIONS = ("none", "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "hard_swish", "softplus")

# Each column's default, or None if it is required, and its help. Each is an option too.
COLUMNS: dict[str, tuple[str | None, str]] = {
    "name": ("", "of the type that is printed"),
    # Plain `operator` may be a column of notes in a user's table.
    "kiln_operator": ("deconv", "conv or deconv"),
    "n": ("1", "the batch"),
    "c_in": (None, "input channels"),
    "c_out": (None, "output channels"),
    "input": (None, "1 to 3 spatial sizes, as in 32x48"),
    "kernel": (None, "one size for all axes, or one for each, as the next six are"),
    "stride": ("1", ""),
    "padding": ("0", ""),
    "pre_padding": ("", "replaces the padding at the start"),
    "post_padding": ("", "replaces the padding at the end"),
    "output_padding": ("0", ""),
    "dilation": ("1", ""),
    "groups": ("1", ""),
    "activation": ("none", "such as relu, gelu, leaky_relu(0.2), elu(1) or clamp(0,6)"),
    "element": ("float", f"one of {', '.join(ELEMENTS)}"),
    "dst_element": ("", "if it differs from the input's"),
    "layout": ("any", f"the layouts to try, from {', '.join(LAYOUTS)}"),
}

Sizes = tuple[int, ...]
_T = TypeVar("_T")


class FieldError(Exception):
    def __init__(self, column: str, problem: str) -> None:
        super().__init__(problem)
        self.column = column


@dataclass(frozen=True)
class Layer:
    place: str
    """Where the user wrote it, for messages."""
    name: str
    """The user's own text."""
    operator: str
    n: int
    c_in: int
    c_out: int
    groups: int
    input: Sizes
    kernel: Sizes
    stride: Sizes
    pre_padding: Sizes
    post_padding: Sizes
    output_padding: Sizes
    dilation: Sizes
    activation: tuple[str, tuple[float, ...]]
    element: str
    dst_element: str
    layouts: tuple[str, ...]

    @property
    def output(self) -> Sizes:
        sizes = []
        for i, size in enumerate(self.input):
            overhang = (self.kernel[i] - 1) * self.dilation[i] + 1 - self.pre_padding[i] - self.post_padding[i]
            if self.operator == "conv":
                sizes.append((size - overhang) // self.stride[i] + 1)
            else:
                sizes.append((size - 1) * self.stride[i] + overhang + self.output_padding[i])
        return tuple(sizes)

    @property
    def tensor_bytes(self) -> int:
        read = self.c_in * (self.n * math.prod(self.input) + self.c_out // self.groups * math.prod(self.kernel))
        written = self.n * self.c_out * math.prod(self.output)
        return read * ELEMENTS[self.element][1] + written * ELEMENTS[self.dst_element][1]


def _number(text: str, least: int, example: str = "1024") -> int:
    # Three zeros after a point may be thousands, and 1.02E+03 has lost a digit, so both are refused with the rest.
    plain = re.fullmatch(r"\+?([0-9]{1,12}(\.00?)?|[0-9](\.[0-9]{1,12})?[eE]\+?0?[0-9])", text.strip())
    if not plain or (value := Decimal(text)) % 1 or int(value.as_tuple().exponent) > 0:
        raise ValueError(f"it must be in plain whole numbers, as in {example}")
    if value < least:
        raise ValueError(f"it must be at least {least}")
    return int(value)


def _sizes(text: str, least: int, axes: int | None) -> Sizes:
    sizes = tuple(_number(part, least, "4 or 4x4") for part in re.split(r"[xX*\u00d7]", text))
    if axes is None and len(sizes) > 3:
        raise ValueError("it must have 1 to 3 axes")
    if axes is not None and len(sizes) not in (1, axes):
        raise ValueError(f"it must be one number, or as many as the input has axes, which is {axes}")
    return sizes * (axes or 1) if len(sizes) == 1 else sizes


def _word(text: str, choices: Collection[str]) -> str:
    for choice in choices:
        if text.lower() == choice:
            return choice
    raise ValueError(f"it must be one of {', '.join(choices)}")


def _layouts(text: str, axes: int) -> tuple[str, ...]:
    possible = {name: tag for name, tag in LAYOUTS.items() if name != "ndc1hwc0" or axes == 3}
    words = [_word(word, {"any": None, **possible}) for word in re.split(r"[\s,;]+", text)]
    return tuple(name for name in possible if name in words or "any" in words)


def _activation(text: str) -> tuple[str, tuple[float, ...]]:
    number = r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?)"
    forms = dict.fromkeys(_PLAIN_ACTIVATIONS, "") | dict.fromkeys(("leaky_relu", "elu"), rf"\({number}\)")
    forms |= dict.fromkeys(("clamp", "hard_sigmoid"), rf"\({number}[,;]{number}\)")
    for name, arguments in forms.items():
        if match := re.fullmatch(name + arguments, "".join(text.lower().split())):
            values = tuple(map(float, match.groups()))
            if any(abs(value) > 3.4e38 for value in values) or (name == "clamp" and values[0] > values[1]):
                raise ValueError("its numbers must fit a float, and bounds must be in order")
            return name, values
    raise ValueError(
        f"it must be {', '.join(_PLAIN_ACTIVATIONS)}, "
        "or like leaky_relu(0.2), elu(1), clamp(0,6) or hard_sigmoid(0.2,0.5)"
    )


def parse(place: str, given: Mapping[str, str]) -> Layer:
    """Raises a FieldError for the first bad value. An empty one stands for its column's default."""

    def field(column: str, convert: Callable[[str], _T], fallback: str | None = None) -> _T:
        text = given.get(column, "").strip() or COLUMNS[column][0] or fallback
        if text is None:
            raise FieldError(column, "a value is needed")
        try:
            return convert(text)
        except ValueError as error:
            raise FieldError(column, f"{text[:40]!r}: {error}") from error

    def number(column: str) -> int:
        return field(column, lambda text: _number(text, 1))

    def sizes(column: str, least: int, fallback: str | None = None) -> Sizes:
        return field(column, lambda text: _sizes(text, least, len(spatial)), fallback)

    spatial = field("input", lambda text: _sizes(text, 1, None))
    padding = "x".join(map(str, sizes("padding", 0)))
    element = field("element", lambda text: _word(text, ELEMENTS))
    layer = Layer(
        place=place,
        name=given.get("name", ""),
        operator=field("kiln_operator", lambda text: _word(text, OPERATORS)),
        n=number("n"),
        c_in=number("c_in"),
        c_out=number("c_out"),
        groups=number("groups"),
        input=spatial,
        kernel=sizes("kernel", 1),
        stride=sizes("stride", 1),
        pre_padding=sizes("pre_padding", 0, padding),
        post_padding=sizes("post_padding", 0, padding),
        output_padding=sizes("output_padding", 0),
        dilation=sizes("dilation", 1),
        activation=field("activation", _activation),
        element=element,
        dst_element=field("dst_element", lambda text: _word(text, ELEMENTS), element),
        layouts=field("layout", lambda text: _layouts(text, len(spatial))),
    )
    _check(layer, next((side for side in ("post_padding", "pre_padding") if given.get(side)), "padding"))
    return layer


def _check(layer: Layer, padding_column: str) -> None:
    """The rules that a slip commonly breaks. The compiler enforces all of them, but cannot name the column."""
    if layer.c_in % layer.groups or layer.c_out % layer.groups:
        raise FieldError("groups", f"{layer.groups} must divide both {layer.c_in} and {layer.c_out} channels")
    if layer.operator == "conv" and any(layer.output_padding):
        raise FieldError("output_padding", "a conv has none")
    if layer.operator == "conv" and min(layer.output) < 1:
        raise FieldError("kernel", "with its dilation, it is longer than the padded input")
    for extra, stride, dilation in zip(layer.output_padding, layer.stride, layer.dilation, strict=True):
        if extra >= max(stride, dilation):
            raise FieldError("output_padding", f"{extra} must be below the larger of the stride and the dilation")
    if min(layer.output) < 1:
        raise FieldError(padding_column, "it crops the whole output")
    if layer.dst_element != "float" and ("int8" in layer.element) != ("int8" in layer.dst_element):
        raise FieldError("dst_element", f"an input of {layer.element} cannot give {layer.dst_element}")
