"""Rewrites each quantized operator, such as QLinearConv, as DequantizeLinear, the plain operator and QuantizeLinear.

Later stages then meet one form of quantized model.
"""

from typing import Any

import onnx

from .graph import Node

MICROSOFT = "com.microsoft"  # Its QuantizeLinear and DequantizeLinear have an axis in every operator set.

# The plain operator, where each (integers, scale, zero point) begins, the bias's place, and that of the output's scale.
_FORMS: dict[str, tuple[str, tuple[int, ...], int | None, int]] = {
    "QLinearConv": ("Conv", (0, 3), 8, 6),
    "QLinearMatMul": ("MatMul", (0, 3), None, 6),
    f"{MICROSOFT}.QLinearConv": ("Conv", (0, 3), 8, 6),
    f"{MICROSOFT}.QGemm": ("Gemm", (0, 3), 6, 7),
    **{f"{MICROSOFT}.QLinear{kind}": (kind, (0, 3), None, 6) for kind in ("Add", "Mul")},
    **{
        f"{MICROSOFT}.QLinear{kind}": (kind, (0,), None, 3)
        for kind in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
    f"{MICROSOFT}.QLinearConcat": ("Concat", (), None, 0),
}


def expand_quantized_nodes(model: onnx.ModelProto) -> None:
    nodes = list(map(Node, model.graph.node))
    if not any(node.kind in _FORMS for node in nodes):
        return
    expanded = [each for node in nodes for each in _expanded(node)]
    del model.graph.node[:]
    model.graph.node.extend(expanded)
    if all(entry.domain != MICROSOFT for entry in model.opset_import):
        model.opset_import.add(domain=MICROSOFT, version=1)


def _expanded(node: Node) -> list[onnx.NodeProto]:
    if node.kind not in _FORMS or node.integer("channels_last", 0) != 0:
        return [node.proto]
    kind, starts, bias, last = _FORMS[node.kind]
    result: list[onnx.NodeProto] = []

    def add(operator: str, inputs: list[str], **attributes: Any) -> str:
        output = f"{node.output}/{operator}_{len(result)}"
        domain = MICROSOFT if operator.endswith("Linear") else ""
        result.append(onnx.helper.make_node(operator, inputs, [output], domain=domain, **attributes))
        return output

    def affine(start: int) -> list[str]:
        return [node.input(start), node.optional_input(start + 1)]

    axis = 0 if kind == "Conv" or node.integer("transB", 0) != 0 else -1  # Of the weights' output channels.
    starts = starts or tuple(range(2, len(node.inputs), 3))
    reals = [add("DequantizeLinear", [node.input(start), *affine(start + 1)], axis=axis) for start in starts]
    if bias is not None and node.optional_input(bias):
        step = add("Mul", [node.input(1), node.input(4)])
        reals.append(add("DequantizeLinear", [node.input(bias), step], axis=-1))
    # QGemm's bias is in units of the sum, so its alpha applies to both.
    real = add(kind, reals, **({"beta": node.real("alpha", 1)} if kind == "Gemm" else {}))
    result[-1].name = node.name
    result[-1].attribute.extend(each for each in node.proto.attribute if each.name not in ("channels_last", "opset"))
    if node.optional_input(last):
        add("QuantizeLinear", [real, *affine(last)])
    result[-1].output[0] = node.output
    return result
