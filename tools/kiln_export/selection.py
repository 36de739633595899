"""Decides what becomes of each node that the user chose."""

import re
from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .convert import Converter
from .errors import ExportError, MissingSizeError, Reason, RefusalError
from .graph import Graph, Node
from .layer import Layer
from .names import identifiers

# Of any domain. Such a node is named if it is skipped, while the rest are only counted.
_OF_KILNS_FAMILY = re.compile("Conv(?!ert)|Pool|BatchNorm|Gemm|MatMul|Fully_Connected", re.IGNORECASE)


@dataclass(frozen=True)
class Outcome:
    node: Node
    name: str  # In C++. It depends on the model alone, not on what is chosen.
    result: Layer | RefusalError | MissingSizeError


def outcomes(converter: Converter, patterns: list[str]) -> list[Outcome]:
    """Those of the nodes that match a pattern, or of all without any, less the nodes that an earlier layer absorbed."""
    graph = converter.graph
    nested = [inner for node in graph.nodes for inner in node.nested()]
    unreached = dict.fromkeys(nested, Reason.SUBGRAPH) | {
        node: reason
        for node, reason in graph.vanished.items()
        if reason is Reason.UNUSED
        or not re.search("Gemm|MatMul", node.kind)  # As in spectral norm, they are no layers.
    }
    reached = [node for node in graph.nodes if converter.is_layer(node) or _OF_KILNS_FAMILY.search(node.kind)]
    names = identifiers([*reached, *(node for node in unreached if _OF_KILNS_FAMILY.search(node.kind))])
    matches = {pattern: [node for node in names if _matches(pattern, node, names[node])] for pattern in patterns}
    for pattern, nodes in matches.items():
        if not nodes:
            raise ExportError(f"--select: no layer matches '{pattern}'")
    chosen = {node for nodes in matches.values() for node in nodes} if patterns else set(names)

    result = []
    absorbed: set[Node] = set()
    for node, name in names.items():
        if node not in chosen or node in absorbed:
            continue
        try:
            if node in unreached:
                raise RefusalError(unreached[node])
            layer = converter.layer(node)
        except (RefusalError, MissingSizeError) as cause:
            result.append(Outcome(node, name, cause))
        else:
            absorbed.update(layer.nodes)
            result.append(Outcome(node, name, layer))
    return result


def left_over(graph: Graph, found: list[Outcome]) -> str:
    """Counts, by kind, the nodes that no outcome accounts for."""
    covered = {
        node for each in found for node in (each.result.nodes if isinstance(each.result, Layer) else [each.node])
    }
    kinds = Counter(node.kind for node in graph.nodes if node not in covered)
    return ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())


def exportable(found: list[Outcome], patterns: list[str]) -> dict[str, Layer]:
    """The layers by name. A missing size is an error, and so is a pattern that matches nothing but refused nodes."""
    for each in found:
        if isinstance(each.result, MissingSizeError):
            raise each.result
    layers = {each.name: each.result for each in found if isinstance(each.result, Layer)}
    for pattern in patterns or ["*"]:
        matched = [each for each in found if _matches(pattern, each.node, each.name)]
        if matched and not any(each.name in layers for each in matched):
            raise ExportError(f"kiln cannot express {matched[0].node}: {matched[0].result}")
    if not layers:
        raise ExportError("the model has no convolution, dense layer, batch norm or pool")
    return layers


def _matches(pattern: str, node: Node, name: str) -> bool:
    return pattern in (node.kind, node.name) or fnmatchcase(node.name, pattern) or fnmatchcase(name, pattern)
