"""The only two ways in which a model's text reaches generated files: as part of a name, and in a comment."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from .graph import Node

# With one of these in front, a name cannot be a keyword, a macro, a member of a layer or a special file.
_PREFIXES = {
    "ConvTranspose": "deconv",
    "Conv": "conv",
    "BatchNormalization": "batch_norm",
    "MaxPool": "max_pool",
    "AveragePool": "avg_pool",
    **dict.fromkeys(("GlobalMaxPool", "ReduceMax"), "global_max_pool"),
    **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), "global_avg_pool"),
    **dict.fromkeys(("Gemm", "MatMul"), "dense"),
}

_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
    concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires return short signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
    errno kiln linux main std unix xsimd
"""


def identifiers(nodes: Iterable[Node]) -> dict[Node, str]:
    """A distinct name of lower-case letters, digits and single underscores for each node."""
    result: dict[Node, str] = {}
    counts: dict[str, int] = {}  # For each name that is taken, the last number that was put after it.
    for node in nodes:
        prefix = _PREFIXES.get(node.kind) or _words(node.kind).lstrip("0123456789_") or "node"
        candidate = stem = f"{prefix}_{_words(_meaningful_name(node)) or 'layer'}"
        while candidate in counts:
            counts[stem] += 1
            candidate = f"{stem}_{counts[stem]}"
        counts[candidate] = 1
        result[node] = candidate
    return result


def _words(text: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", text)).lower()[-64:].lstrip("_")


def _meaningful_name(node: Node) -> str:
    """Where PyTorch merely numbers the nodes, their weights still have the module's name."""
    weights = node.weights_name
    if node.name.startswith(("node_", f"{node.kind}_")) and weights.endswith(".weight"):
        return weights.removesuffix(".weight")
    return node.name.removesuffix(f"/{node.kind}").removeprefix("node_").removeprefix(f"{node.kind}_")


def in_comment(text: str) -> str:
    """Percent-encoded, so that it cannot end or continue a line, form a trigraph or reorder what is shown."""
    return '"' + quote(text[:200], safe="/: ") + '"'


def is_namespace(name: str) -> bool:
    return re.fullmatch("[A-Za-z](_?[A-Za-z0-9])*", name) is not None and name not in _RESERVED.split()
