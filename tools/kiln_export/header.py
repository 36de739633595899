"""Writes layers as a C++ header, and their weights into it or beside it."""

import io
import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .layer import Activation, Affine, Element, Layer, Parameter, Spec
from .names import in_comment

LAYOUTS = {
    "channels_first": "kiln::channels_first",
    "channels_last": "kiln::channels_last",
    "blocked4": "kiln::blocked<4>",
    "blocked8": "kiln::blocked<8>",
    "blocked16": "kiln::blocked<16>",
}

TYPES = {
    Element.FLOAT: "float",
    Element.DOUBLE: "double",
    Element.FLOAT16: "kiln::float16",
    Element.BFLOAT16: "kiln::bfloat16",
    Element.INT8: "std::int8_t",
    Element.UINT8: "std::uint8_t",
}

# Each is a template in Op, so that a program pays to compile only the layers that it runs.
_FORWARD = """
  template <class Op = op, class Executor = kiln::serial>
  {static}kiln::status forward(kiln::const_view<src> x, kiln::view<dst> y, std::span<std::byte> scratch = {{}},
  {indent}                     Executor&& executor = {{}}){const} {{
    return {call};
  }}"""

_FORWARD_WITH = """
  /// With weights from op::pack.
  template <class Op = op, class Weights, class Executor = kiln::serial>
  {static}kiln::status forward_with(const Weights& w, kiln::const_view<src> x, kiln::view<dst> y,
  {indent}                          std::span<std::byte> scratch = {{}}, Executor&& executor = {{}}){const} {{
    return {call};
  }}"""

_PREPARING_LOAD = """  kiln::tensor<op::prepared> prepared;

  kiln::file_status load(const std::filesystem::path& folder) {{
  {weights}
    const kiln::file_status s = kiln::load_npy(folder / "{name}.weights.npy", weights);
    return s.ok() ? kiln::file_status{{op::prepare({given}, prepared)}} : s;
  }}"""

# What every compiler prepares within its default limits on constant evaluation, counted in weights.
_MOST_ALWAYS_CONSTEVAL = 8192
_WEIGHTS_PER_CHANNEL = 64  # A channel's multiplier costs about as much.

_PREPARED_BY_TARGET = """\
#if defined(__SSE2__) || defined(__aarch64__)  // Memory is plentiful, and the compiler is spared the work.
  {storage}kiln::static_tensor<typename {op}::prepared> {member} = [] {{
    kiln::static_tensor<typename {op}::prepared> result;
    kiln::check({op}::prepare({given}, result));
    return result;
  }}();
#else
{constant}
#endif"""


@dataclass(frozen=True)
class Style:
    name: str  # Of the namespace, the header and the folder of .npy files.
    layout: str
    inline: bool


def files(layers: dict[str, Layer], style: Style) -> dict[str, bytes]:
    """The header and the weights, by their paths in the output folder."""
    result = {}
    if not style.inline:
        for name, layer in layers.items():
            for member, parameter in layer.parameters.items():
                result[f"{style.name}/{name}.{member}.npy"] = npy(parameter.values)
    includes = ["array", "bit", "cstddef", "cstdint", "kiln/kiln.hpp", "limits", "span"]
    if not style.inline:
        includes += ["filesystem", "kiln/npy.hpp"]
    parts = [
        "// Written by kiln's exporter.\n#pragma once",
        "\n".join(f"#include <{include}>" for include in sorted(includes)),
        f"namespace {style.name} {{",
        *(_struct(name, layer, style) for name, layer in layers.items()),
        f"}}  // namespace {style.name}\n",
    ]
    return result | {f"{style.name}.hpp": "\n\n".join(parts).encode("ascii")}


def npy(values: np.ndarray) -> bytes:
    """NumPy has no bfloat16. A float holds one exactly, and kiln::load_npy converts it back."""
    buffer = io.BytesIO()
    np.save(buffer, values.astype(np.float32) if values.dtype == Element.BFLOAT16.dtype else values, allow_pickle=False)
    return buffer.getvalue()


def _struct(name: str, layer: Layer, style: Style) -> str:
    lines = [f"// {node.kind} {in_comment(node.name)}" for node in layer.nodes]
    lines += [
        f"struct {name} {{",
        f"  using src = {_spec(layer.src, style)};",
        f"  using dst = {_spec(layer.dst, style)};",
    ]
    family = "pool" if layer.operator.endswith("pool") else layer.operator
    lines.append(f"  static constexpr kiln::{family}_config config{braces(settings(layer))};")
    changed = f", {TYPES[layer.dst.element]}" if layer.quantization else ""
    lines.append(f"  using op = kiln::{layer.operator}<src, config{changed}>;")

    arguments = [".src = x", *(f".{member} = {member}" for member in layer.parameters), ".dst = y"]
    if layer.epsilon is not None:
        lines.append(f"  static constexpr double epsilon = {layer.epsilon!r};")
        arguments.append(".epsilon = epsilon")
    if layer.affine:
        lines += [_affine("src_affine", layer.affine), _affine("dst_affine", layer.affine)]
        if layer.operator == "avg_pool":
            arguments.append(".zero_point = src_affine.zero_point")
    if q := layer.quantization:
        lines.append(_affine("src_affine", q.src))
        lines.append(array("weight_scales", Parameter(Element.FLOAT, q.weight_scales)))
        if q.dst:
            lines.append(_affine("dst_affine", q.dst))
        last = ", .dst = dst_affine" if q.dst else ""
        arguments.append(f".quantization = {{.src = src_affine, .weight_scales = weight_scales{last}}}")
        if q.integer_only:
            return "\n".join([*lines, *_prepared(name, layer, arguments[-1], style), "};"])
    arguments.append(".scratch = scratch")

    if layer.parameters:
        lines.append("")
        lines += [(array if style.inline else _tensor)(*each) for each in layer.parameters.items()]
    if not style.inline:
        lines.append(_load(name, layer))
    return "\n".join([*lines, *_functions(layer, arguments, static=style.inline or not layer.parameters), "};"])


def _prepared(name: str, layer: Layer, quantization: str, style: Style) -> list[str]:
    """The rest of an integer-only layer. The compiler prepares inline weights, and `load` prepares the others."""
    assert layer.quantization
    sums, weights = layer.quantization.sums, layer.parameters["weights"]
    given = braces([".weights = weights", *([] if sums is None else [".bias = bias"]), quantization], indent=8)
    lines = [""] if sums is None else ["", sums_array("bias", sums)]
    if style.inline:
        lines += [array("weights", weights), "", "  template <class Op = op>", "  static const auto& prepared() {"]
        definition = prepared_inline("value", "Op", given, layer, storage="static const ")
        lines += [textwrap.indent(definition, "  ", lambda line: line[0] != "#"), "    return value;", "  }"]
    else:
        lines += [_PREPARING_LOAD.format(name=name, weights=_tensor("weights", weights), given=given)]
    prepared = "prepared<Op>()" if style.inline else "prepared"
    call = f"Op::forward({{.src = x, .weights = {prepared}, .dst = y, .scratch = scratch}}, executor)"
    return [*lines, _FORWARD.format(call=call, **_qualifiers(style.inline))]


def prepared_inline(member: str, op: str, given: str, layer: Layer, storage: str = "") -> str:
    """Defines an integer-only layer's constants, from `prepare`'s arguments. A microcontroller has them in flash."""
    constant = f"  static constexpr auto {member} = {op}::prepare({given});"
    if layer.parameters["weights"].values.size + _WEIGHTS_PER_CHANNEL * layer.dst.channels <= _MOST_ALWAYS_CONSTEVAL:
        return constant
    return _PREPARED_BY_TARGET.format(member=member, op=op, given=given, storage=storage, constant=constant)


def _qualifiers(static: bool) -> dict[str, str]:
    return {"static": "static " * static, "indent": " " * 7 * static, "const": " const" * (not static)}


def _functions(layer: Layer, arguments: list[str], static: bool) -> list[str]:
    words = _qualifiers(static)
    function = "forward_inference" if layer.operator == "batch_norm" else "forward"
    listed = [".weights = w" if each == ".weights = weights" else each for each in arguments]
    call = f"Op::{function}({braces(listed, indent=8)}, executor)"
    if not layer.is_convolution:
        return [_FORWARD.format(call=call, **words)]
    plain = "forward_with<Op>(weights, x, y, scratch, executor)"
    return [_FORWARD.format(call=plain, **words), _FORWARD_WITH.format(call=call, **words)]


def _load(name: str, layer: Layer) -> str:
    if not layer.parameters:
        return "\n  static kiln::file_status load(const std::filesystem::path& /*folder*/) { return {}; }"
    lines = ["", "  kiln::file_status load(const std::filesystem::path& folder) {", "    kiln::file_status s{};"]
    lines += [f'    if (s.ok()) s = kiln::load_npy(folder / "{name}.{m}.npy", {m});' for m in layer.parameters]
    return "\n".join([*lines, "    return s;", "  }"])


def spec_type(element: Element, layout: str, dims: Iterable[int | str]) -> str:
    return f"kiln::spec<{TYPES[element]}, {LAYOUTS[layout]}, {', '.join(map(str, dims))}>"


def _spec(spec: Spec, style: Style) -> str:
    return spec_type(spec.element, style.layout, (spec.batch or "kiln::dynamic", spec.channels, *spec.spatial))


def settings(layer: Layer) -> list[str]:
    """The members of the config that differ from their defaults, in the order of their declaration."""
    result = []

    def add(member: str, source: str, default: int | None) -> None:
        values = [getattr(axis, source) for axis in layer.axes]
        if any(value != default for value in values):
            result.append(f".{member} = {values[0] if len(set(values)) == 1 else braces(map(str, values))}")

    if layer.is_convolution:
        result.append(f".out_channels = {layer.dst.channels}")
    add("kernel", "kernel", None)
    add("stride", "stride", 1 if layer.is_convolution else None)
    if all(axis.before == axis.after for axis in layer.axes):
        add("padding", "before", 0)
    else:
        add("pre_padding", "before", 0)
        add("post_padding", "after", 0)
    add("output_padding", "output_padding", 0)
    if layer.groups != 1:
        result.append(f".groups = {layer.groups}")
    add("dilation", "dilation", 1)
    if layer.round_up:
        result.append(".padding_mode = kiln::padding_mode::explicit_round_up")
    if not layer.count_padding:
        result.append(".count_padding = false")
    if layer.activation:
        result.append(f".activation = {activation_code(layer.activation)}")
    return result


def activation_code(activation: Activation) -> str:
    given = ", ".join(real(np.float32(value)) for value in activation.arguments)
    return f"kiln::{activation.name}" + (f"({given})" if given else "")


def braces(items: Iterable[str], indent: int = 6) -> str:
    items = list(items)
    line = ", ".join(items)
    return f"{{{line}}}" if len(line) <= 72 else "{" + ",".join(f"\n{' ' * indent}{item}" for item in items) + "}"


def real(value: np.floating) -> str:
    """The shortest literal that gives the same float or double."""
    kind, suffix = ("float", "F") if value.dtype == np.float32 else ("double", "")
    if math.isnan(value):
        return f"std::numeric_limits<{kind}>::quiet_NaN()"
    if math.isinf(value):
        return f"{'-' if value < 0 else ''}std::numeric_limits<{kind}>::infinity()"
    return str(value) + suffix


def _affine(member: str, affine: Affine) -> str:
    members = f".scale = {real(np.float32(affine.scale))}, .zero_point = {affine.zero_point}"
    return f"  static constexpr kiln::affine {member}{{{members}}};"


def array(member: str, parameter: Parameter) -> str:
    flat = parameter.values.reshape(-1)
    kind = f"std::array<{TYPES[parameter.element]}, {flat.size}>"
    if parameter.element.is_short:  # Converting each one would exceed the compiler's limit on constant evaluation.
        literals = [f"{bits:#06x}" for bits in flat.view(np.uint16)]
        opening, closing = f"auto {member} = std::bit_cast<{kind}>(std::array<std::uint16_t, {flat.size}>{{", "});"
    else:
        literals = list(map(str if parameter.element.is_integer else real, flat))
        opening, closing = f"{kind} {member}{{", "};"
    return _constant(opening, literals, closing)


def sums_array(member: str, sums: np.ndarray) -> str:
    """An integer-only layer's bias."""
    return _constant(f"std::array<std::int32_t, {sums.size}> {member}{{", list(map(str, sums)), "};")


def _constant(opening: str, literals: list[str], closing: str) -> str:
    step = max(114 // (max(map(len, literals)) + 2), 1)
    rows = ",\n".join(", ".join(literals[i : i + step]) for i in range(0, len(literals), step))
    return f"  static constexpr {opening}\n{textwrap.indent(rows, ' ' * 6)}{closing}"


def _tensor(member: str, parameter: Parameter) -> str:
    dims = parameter.values.shape if parameter.values.ndim > 1 else (1, parameter.values.size)
    return f"  kiln::tensor<{spec_type(parameter.element, 'channels_first', dims)}> {member};"
