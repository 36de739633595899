"""Writes a layer as C++."""

import re
import unicodedata
from collections.abc import Sequence

from kiln_tune.layer import ELEMENTS, LAYOUTS, Layer, Sizes


def _axes(sizes: Sizes) -> str:
    return str(sizes[0]) if len(set(sizes)) == 1 else "{" + ", ".join(map(str, sizes)) + "}"


def operator_type(layer: Layer, layout: str, variant: int = 0) -> str:
    """Leaves out each setting that has its default."""
    kind, numbers = layer.activation
    even = layer.pre_padding == layer.post_padding
    settings = [
        ("out_channels", str(layer.c_out), None),
        ("kernel", _axes(layer.kernel), None),
        ("stride", _axes(layer.stride), "1"),
        ("padding" if even else "pre_padding", _axes(layer.pre_padding), "0"),
        ("post_padding", "0" if even else _axes(layer.post_padding), "0"),
        ("output_padding", _axes(layer.output_padding), "0"),
        ("groups", str(layer.groups), "1"),
        ("dilation", _axes(layer.dilation), "1"),
        ("activation", f"kiln::{kind}" + (f"({', '.join(map(repr, numbers))})" if numbers else ""), "kiln::none"),
        ("variant", str(variant), "0"),
    ]
    config = ", ".join(f".{name} = {value}" for name, value, default in settings if value != default)
    dims = ", ".join(map(str, (layer.n, layer.c_in, *layer.input)))
    arguments = [
        f"kiln::spec<{ELEMENTS[layer.element][0]}, {LAYOUTS[layout]}, {dims}>",
        f"kiln::{layer.operator}_config{{{config}}}",
    ]
    if layer.dst_element != layer.element:
        arguments.append(ELEMENTS[layer.dst_element][0])
    return f"kiln::{layer.operator}<\n    " + ",\n    ".join(arguments) + ">"


def identifiers(layers: Sequence[Layer]) -> list[str]:
    """A different one for each layer. With one capital at its start, it is no keyword and no standard macro."""
    taken: list[str] = []
    for layer in layers:
        letters = "".join(c for c in unicodedata.normalize("NFKD", layer.name) if not unicodedata.combining(c))
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", letters)).capitalize()
        if not re.search("^[A-Z].*[a-z]", stem):
            stem = f"Layer_{stem}".rstrip("_")
        name, count = stem, 1
        while name in taken:
            count += 1
            name = f"{stem}_{count}"
        taken.append(name)
    return taken


def _program(call: str, threads: int) -> str:
    pool = "#define KILN_TUNE_POOL\n" if threads > 1 else ""
    return f'{pool}#include "program.hpp"\n\nint main(int, char** argv) {{\n  return tuner::{call}(argv);\n}}\n'


def layouts_program(layer: Layer, threads: int) -> str:
    """Times the automatic variant in each of the layer's layouts, and numbers them in that order."""
    operators = ",\n".join(operator_type(layer, layout) for layout in layer.layouts)
    return _program(f"time_each<{operators}>", threads)


def variants_program(layer: Layer, layout: str, threads: int) -> str:
    return _program(f"time_variants<{operator_type(layer, layout)}>", threads)
