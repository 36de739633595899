"""Turns timings into Markdown tables of ratios."""

import platform
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from driver.model import Layer, Results, Timing

PEERS = {
    "onednn": "oneDNN",
    "pytorch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "ncnn": "ncnn",
    "xnnpack": "XNNPACK",
    "openvino": "OpenVINO",
}
_CASES = {
    "kiln_blocked": "Blocked",
    "kiln_halo": "Halo",
    "kiln_slice": "Slice",
    "kiln_first_to_last": "First to last",
    "kiln_double": "double",
    "kiln_float16": "float16",
    "kiln_bfloat16": "bfloat16",
    "kiln_plain_weights": "Plain weights",
    "kiln_relu": "ReLU",
    "kiln_relu_apart": "ReLU apart",
    "kiln_prelu": "PReLU",
    "kiln_prelu_apart": "PReLU apart",
    "kiln_residual": "Residual",
    "kiln_residual_apart": "Residual apart",
    "kiln_gelu": "GELU",
    "kiln_gelu_apart": "GELU apart",
}
_LAYOUT_ORDER = ("channels_first", "channels_last")


@dataclass(frozen=True)
class Row:
    """One pass of one layer."""

    layer: Layer
    timings: Sequence[Timing]

    def fastest(self, libraries: Iterable[str], layout: str | None = None) -> Timing | None:
        found = [item for item in self.timings if item.library in libraries and layout in (None, item.layout)]
        return min(found, key=lambda item: item.seconds, default=None)

    def kiln(self, layout: str | None = None) -> Timing | None:
        return self.fastest(["kiln"], layout)

    def copy(self, layout: str) -> Timing | None:
        return self.fastest(["copy"], layout) or self.fastest(["copy"])

    def limit(self) -> Timing | None:
        bounds = [item for item in self.timings if item.library == "limit"]
        return max(bounds, key=lambda item: item.seconds, default=None)


@dataclass(frozen=True)
class Ratio:
    """A column: the time of `top` over the time of `bottom`."""

    title: str
    top: Callable[[Row], Timing | None]
    bottom: Callable[[Row], Timing | None]
    worst: Callable[[Sequence[float]], float]

    def of(self, row: Row) -> float | None:
        top, bottom = self.top(row), self.bottom(row)
        return top.seconds / bottom.seconds if top and bottom else None

    def over(self, rows: Iterable[Row]) -> list[float]:
        return [value for row in rows if (value := self.of(row)) is not None]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> str:
    """The first `text_columns` align left, and the rest right."""
    lines = [header, *rows]
    widths = [max(3, *(len(line[i]) for line in lines)) for i in range(len(header))]
    cells = [
        [cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i]) for i, cell in enumerate(line)]
        for line in lines
    ]
    cells.insert(1, ["-" * (width - 1) + ("-" if i < text_columns else ":") for i, width in enumerate(widths)])
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _short(layout: str) -> str:
    return layout.removeprefix("channels_")


def microseconds(timing: Timing | None) -> str:
    if timing is None:
        return "-"
    value = timing.seconds * 1e6
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _ratios(rows: Sequence[Row], layouts: Sequence[str]) -> list[Ratio]:
    def copies(layout: str) -> Ratio:
        return Ratio(f"Copies, {_short(layout)}", lambda row: row.kiln(layout), lambda row: row.copy(layout), max)

    def case(library: str) -> Ratio:
        return Ratio(_CASES[library], lambda row: row.fastest([library]), Row.kiln, max)

    def over_a_millisecond(row: Row) -> Timing | None:
        packed = row.kiln()
        return packed if packed and packed.seconds > 1e-3 else None

    first = "channels_first"
    ratios = [
        Ratio("vs oneDNN", lambda row: row.fastest(["onednn"]), Row.kiln, min),
        Ratio("vs fastest", lambda row: row.fastest(PEERS), Row.kiln, min),
        Ratio("Both first", lambda row: row.fastest(PEERS, first), lambda row: row.kiln(first), min),
        Ratio("vs direct float", lambda row: row.fastest(["kiln_float"]), Row.kiln, min),
        Ratio("Over limit", Row.kiln, Row.limit, max),
        *(case(library) for library in _CASES),
        Ratio("Plain, over 1 ms", lambda row: row.fastest(["kiln_plain_weights"]), over_a_millisecond, max),
        *(copies(layout) for layout in layouts),
    ]
    return [ratio for ratio in ratios if ratio.over(rows)]


def _layer_table(rows: Sequence[Row], layouts: Sequence[str], ratios: Sequence[Ratio]) -> str:
    def named(timing: Timing | None) -> str:
        return f"{microseconds(timing)} {_short(timing.layout)}" if timing else "-"

    peers = [peer for peer in PEERS if any(row.fastest([peer]) for row in rows)]
    header = ["Layer", "Family", *(f"kiln {_short(layout)}" for layout in layouts), *(PEERS[peer] for peer in peers)]
    lines = [
        [
            row.layer.name,
            row.layer.family,
            *(microseconds(row.kiln(layout)) for layout in layouts),
            *(named(row.fastest([peer])) for peer in peers),
            named(row.limit()),
            *("-" if (value := ratio.of(row)) is None else f"{value:.2f}" for ratio in ratios),
        ]
        for row in rows
    ]
    return markdown([*header, "Limit", *(ratio.title for ratio in ratios)], lines, 2)


def _summary_table(rows: Sequence[Row], ratios: Sequence[Ratio]) -> str:
    def mean(ratio: Ratio, group: Sequence[Row]) -> str:
        values = ratio.over(group)
        if not values:
            return "-"
        return f"{geometric_mean(values):.2f}" + (f" (of {len(values)})" if len(values) < len(group) else "")

    groups = {row.layer.family: [other for other in rows if other.layer.family == row.layer.family] for row in rows}
    lines = [
        [name, str(len(group)), *(mean(ratio, group) for ratio in ratios)]
        for name, group in [*groups.items(), ("all", list(rows))]
    ]
    lines.append(["worst layer", "1", *(f"{ratio.worst(ratio.over(rows)):.2f}" for ratio in ratios)])
    return markdown(["Geometric mean", "Layers", *(ratio.title for ratio in ratios)], lines, 1)


def sections(results: Results) -> dict[str, list[Row]]:
    """The rows of each pass of each suite, by title."""
    found: dict[str, list[Row]] = {}
    for layer, timings in results:
        for name in dict.fromkeys(timing.pass_name for timing in timings):
            row = Row(layer, [timing for timing in timings if timing.pass_name == name])
            found.setdefault(f"{layer.suite}: {name}", []).append(row)
    return found


def tables(results: Results) -> str:
    """A table of layers and a summary, for each pass of each suite."""
    parts = []
    for title, rows in sections(results).items():
        used = {timing.layout for row in rows for timing in row.timings if timing.library == "kiln"}
        layouts = sorted(used, key=lambda layout: (layout not in _LAYOUT_ORDER, layout))
        ratios = _ratios(rows, layouts)
        parts += [f"### {title}", _layer_table(rows, layouts, ratios)]
        if ratios and len(rows) > 1:
            parts.append(_summary_table(rows, ratios))
    return "\n\n".join(parts)


def processor() -> str:
    """Virtual machines often hide the model's name, but not its numbers."""
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^([\w ]+?)\s*: (.*)$", info.read_text(), re.MULTILINE)) if info.exists() else {}
    name: str = fields.get("model name", platform.processor() or platform.machine())
    return f"{name} (family {fields['cpu family']}, model {fields['model']})" if "cpu family" in fields else name


def heading(facts: dict[str, str]) -> str:
    peak = f", FMA peak up to {facts['peak_gflops']} GFLOP/s" if "peak_gflops" in facts else ""
    peers = ", ".join(f"{title} {facts[peer]}" for peer, title in PEERS.items() if peer in facts) or "none"
    notes = f", with ONEDNN_MAX_CPU_ISA={facts['onednn_cap']}" if "onednn_cap" in facts else ""
    notes += ", all timed in an earlier run" if "saved_peers" in facts else ""
    return (
        f"{facts['processor']}, one thread{peak}. "
        f"kiln for {facts.get('isa', '?')}, built by {facts['compiler'].strip()}.\n"
        f"Peers: {peers}{notes}. Times are in microseconds, the best of up to {facts['repetitions']} repetitions.\n"
        "`vs` and `Both first` are speed-ups, so more is better. The other ratios are a time over a yardstick's, so "
        "less is better."
    )
