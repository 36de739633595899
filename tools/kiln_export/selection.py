"""Decides what becomes of each node that the user chose."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from .convert import KINDS, Converter
from .errors import ExportError, MissingSizeError, Reason, RefusalError
from .graph import Node
from .layer import Layer
from .names import identifiers


@dataclass(frozen=True)
class Outcome:
    node: Node
    name: str  # In C++. It depends on the model alone, not on what is chosen.
    result: Layer | RefusalError | MissingSizeError


def outcomes(converter: Converter, patterns: list[str]) -> list[Outcome]:
    """Those of the nodes that match a pattern, or of all without any, less the nodes that an earlier layer absorbed."""
    top = converter.graph.nodes
    nested = [inner for node in top for inner in node.nested()]
    names = identifiers(node for node in (*top, *nested) if node.kind in KINDS)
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
            if node in nested:
                raise RefusalError(Reason.SUBGRAPH)
            layer = converter.layer(node)
        except (RefusalError, MissingSizeError) as cause:
            result.append(Outcome(node, name, cause))
        else:
            absorbed.update(layer.nodes)
            result.append(Outcome(node, name, layer))
    return result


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
        raise ExportError(f"the model has no {', '.join(KINDS[:-1])} or {KINDS[-1]} node")
    return layers


def _matches(pattern: str, node: Node, name: str) -> bool:
    return pattern in (node.kind, node.name) or fnmatchcase(node.name, pattern) or fnmatchcase(name, pattern)
