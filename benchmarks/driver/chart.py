"""Draws one pass as an SVG: a row for each layer, with each library's time as a multiple of the layer's limit."""

import math
from collections.abc import Sequence
from html import escape
from itertools import groupby

from driver.model import BenchError
from driver.report import PEERS, Row

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 880, 190, 770, 108, 18
_LARGEST = 128  # Anything slower stands at the edge.

# The shapes tell the libraries apart without colour. kiln comes last, so that it is drawn on top.
_MARKS = {
    "onednn": '<path d="M-4-4h8v8h-8z" fill="#2f86d6"/>',
    "pytorch": '<path d="M0-5 5 4H-5z" fill="#a06cd5"/>',
    "onnxruntime": '<path d="M0-5 5 0 0 5-5 0z" fill="#1a9e77"/>',
    "ncnn": '<path d="M0 5 5-4H-5z" fill="#d6a52f"/>',
    "xnnpack": '<path d="M-4-4 4 4M-4 4 4-4" stroke="#d65c9a" stroke-width="2"/>',
    "openvino": '<path d="M-5 0H5M0-5V5" stroke="#3bb0c9" stroke-width="2"/>',
    "kiln": '<circle r="5" fill="#e8590c"/>',
}

# With a background of its own, it is readable even where the page's theme is not the browser's.
_STYLE = (
    "text{font:12px system-ui,sans-serif;fill:#24292f}.b{font-weight:600}.e{text-anchor:end}.m{text-anchor:middle}"
    ".page{fill:#fff}.grid{stroke:#8884}.limit{stroke:#888;stroke-width:2}.gap{stroke:#8886;stroke-width:3}"
    ".loss{stroke:#e8590c99;stroke-width:3}"
    "@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}}"
)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    classes = f' class="{style}"' if style else ""
    return f'<text x="{x:.0f}" y="{y + 4:.0f}"{classes}>{escape(words)}</text>'


def _mark(library: str, x: float, y: float) -> str:
    return f'<use href="#{library}" x="{x:.0f}" y="{y:.0f}"/>'


def _multiples(row: Row) -> dict[str, float]:
    limit = row.limit()
    best = {library: row.fastest([library]) for library in _MARKS}
    return {library: timing.seconds / limit.seconds for library, timing in best.items() if timing and limit}


def draw(title: str, rows: Sequence[Row], facts: dict[str, str]) -> str:
    layers = [(row.layer, found) for row in rows if (found := _multiples(row))]
    if not layers:
        raise BenchError(f"--chart needs a pass with a limit, and '{title}' has none")
    values = [value for _, found in layers for value in found.values()]
    low = min(math.floor(math.log2(min(values))), -1)
    high = max(math.ceil(math.log2(min(max(values), _LARGEST))), 1)

    def place(value: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (min(math.log2(value), high) - low) / (high - low)

    body = []
    y = _TOP
    for family, members in groupby(layers, lambda item: item[0].family):
        body.append(_text(12, y, family, "b"))
        for layer, found in members:
            y += _ROW
            body.append(_text(24, y, layer.name))
            peer = min((value for library, value in found.items() if library in PEERS), default=None)
            if peer and (own := found.get("kiln")):
                style = "gap" if own <= peer else "loss"
                body.append(f'<path d="M{place(own):.0f} {y}H{place(peer):.0f}" class="{style}"/>')
                body.append(_text(_WIDTH - 12, y, f"{peer / own:.2f}", "e"))
            body += [_mark(library, place(value), y) for library, value in found.items()]
        y += _ROW + 6
    bottom = y - _ROW + 6

    frame = [
        _text(12, 18, f"{title}. Time over the layer's limit: further left is faster.", "b"),
        _text(12, 36, f"{facts['processor']}, {facts.get('isa', '')}, one thread. Each library in its best layout."),
        _text(_WIDTH - 12, _TOP - 20, "Speed-up", "b e"),
    ]
    drawn = [library for library in ("kiln", *PEERS) if any(library in found for _, found in layers)]
    for i, library in enumerate(drawn):
        frame += [_mark(library, 18 + 120 * i, 60), _text(30 + 120 * i, 60, PEERS.get(library, library))]
    for power in range(low, high + 1):
        x = place(2.0**power)
        name = "limit" if power == 0 else f"1/{2**-power}" if power < 0 else str(2**power)
        name += "+" if power == high and max(values) > 2**high else ""
        frame.append(f'<path d="M{x:.0f} {_TOP - 8}V{bottom}" class="{"grid" if power else "limit"}"/>')
        frame += [_text(x, at, name, "m") for at in (_TOP - 20, bottom + 12)]

    height = bottom + 30
    marks = "".join(f'<g id="{library}">{shape}</g>' for library, shape in _MARKS.items())
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><defs>{marks}</defs>",
        f'<rect width="{_WIDTH}" height="{height}" rx="6" class="page"/>',
    ]
    return "\n".join([*head, *frame, *body, "</svg>\n"])
