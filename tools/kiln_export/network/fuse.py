"""Rules that save passes over memory: they fold steps into convolutions, and join arithmetic."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..convert import output_channels
from ..errors import RefusalError
from ..geometry import Axis
from ..layer import Activation, Parameter
from . import recognize
from .arithmetic import Call, Dequantized, Map, call_of, operands, parts, per_channel, substituted
from .graph import Network, Step, Tensor, constant
from .reader import LARGEST_RANK, inverse
from .steps import Concat, Convolution, Norm, Pad, Reduction, Reshape, Slice, Transpose, View

# Of one pass. More operands than this no longer fit the registers, or the prefetcher's streams.
_MOST_OPERANDS = 8
_MOST_PARTS = 48


def optimize(network: Network) -> None:
    network.rewrite(_sink_transposes, _join_views, _view_integers)
    network.rewrite(recognize.activations, recognize.circular_pads, recognize.constant_pads, recognize.group_norms)
    network.rewrite(_fold_pad, _fold_crop, _fold_scale, _fuse_activation, _fuse_residual, _activate_before_concat)
    network.rewrite(_join_arithmetic, partial(_nest_concats, {}))


def _sink_transposes(step: Step) -> list[Step] | None:
    """Moves a transpose past arithmetic or a softmax, towards the one that undoes it."""
    variables = [tensor for tensor in step.inputs if tensor.values is None]
    earlier = [tensor.producer for tensor in variables if isinstance(tensor.producer, Transpose)]
    if not earlier or len(earlier) < len(variables) or any(each.order != earlier[0].order for each in earlier):
        return None
    if not isinstance(step, Map | Concat | Reduction) or (isinstance(step, Norm) and step.name != "layer_norm"):
        return None
    order, sources = earlier[0].order, {each.output: each.inputs[0] for each in earlier}
    result = step.output.like(step.output.dims[axis] for axis in inverse(order))

    def before(tensor: Tensor) -> Tensor:
        return (
            sources[tensor]
            if tensor.values is None
            else constant(tensor.values.transpose(inverse(order)), tensor.element)
        )

    moved: Step
    if isinstance(step, Map):
        moved = Map.of(substituted(step.expression, before), result, step.nodes, step.affine)
    elif isinstance(step, Concat):
        moved = Concat(list(map(before, step.inputs)), result, step.nodes, order[step.axis])
    else:
        axes = tuple(sorted(order[axis] for axis in step.axes))
        moved = replace(step, inputs=list(map(before, step.inputs)), output=result, axes=axes)
    return [moved, Transpose([result], step.output, earlier[0].nodes, order)]


def _join_views(step: Step) -> list[Step] | None:
    """Joins two transposes or two reshapes, and lets steps read past a view that changes nothing."""
    first = step.inputs[0].producer if step.inputs else None
    if isinstance(step, Transpose) and isinstance(first, Transpose):
        return [Transpose(first.inputs, step.output, step.nodes, tuple(first.order[axis] for axis in step.order))]
    if isinstance(step, Reshape) and isinstance(first, Reshape):
        return [Reshape(first.inputs, step.output, step.nodes)]

    def source(tensor: Tensor) -> Tensor:
        view = tensor.producer
        moves = isinstance(view, Transpose) and list(view.order) != sorted(view.order)
        idle = isinstance(view, View) and not moves and view.inputs[0].dims == tensor.dims
        return view.inputs[0] if view and idle else tensor

    if all(source(tensor) is tensor for tensor in step.inputs):
        return None
    if isinstance(step, Map):
        return [Map.of(substituted(step.expression, source), step.output, step.nodes, step.affine)]
    return [replace(step, inputs=list(map(source, step.inputs)))]


def _view_integers(step: Step) -> list[Step] | None:
    """Keeps a tensor in 8 bits through views and concatenations, and drops a conversion that the next one undoes."""
    sources = [tensor.producer.expression if isinstance(tensor.producer, Map) else None for tensor in step.inputs]
    stored = [each for each in sources if isinstance(each, Dequantized)]
    if not stored or len(stored) < len(sources) or any(each.affine != stored[0].affine for each in stored):
        return None
    affine, integers = stored[0].affine, [each.tensor for each in stored]
    if any(a.dims != b.dims or b.element.is_integer for a, b in zip(integers, step.inputs, strict=True)):
        return None
    if isinstance(step, Map) and step.affine == affine and step.expression is step.inputs[0]:
        return [Reshape(integers, step.output, step.nodes)]
    if not isinstance(step, View | Concat) or len(step.output.dims) > LARGEST_RANK:
        return None
    moved = Tensor(step.output.dims, affine.element)
    return [replace(step, inputs=integers, output=moved), Map.of(Dequantized(moved, affine), step.output, [])]


def _open_convolution(tensor: object) -> Convolution | None:
    """The floating-point convolution that writes a tensor, if only one step reads that."""
    if not isinstance(tensor, Tensor) or tensor.uses != 1 or not isinstance(tensor.producer, Convolution):
        return None
    return None if tensor.producer.layer.quantization else tensor.producer


def _absorbing(convolution: Convolution, step: Step) -> Convolution:
    return replace(convolution, output=step.output, nodes=convolution.nodes + step.nodes)


def _fold_pad(step: Step) -> list[Step] | None:
    """Into a convolution only: a max pool's own padding never wins, and zeros may."""
    pad = step.inputs[0].producer if step.inputs else None
    if not isinstance(step, Convolution) or step.layer.operator != "conv" or step.layer.quantization:
        return None
    if not isinstance(pad, Pad) or pad.mode != "constant" or pad.value != 0:
        return None
    sides = zip(step.layer.axes, pad.before[2:], pad.after[2:], strict=True)
    axes = tuple(replace(axis, before=axis.before + b, after=axis.after + a) for axis, b, a in sides)
    inputs = [pad.inputs[0], *step.inputs[1:]]
    return [replace(step, inputs=inputs, nodes=pad.nodes + step.nodes, layer=replace(step.layer, axes=axes))]


def _fold_crop(step: Step) -> list[Step] | None:
    """Into a deconvolution's padding, or a convolution's where that has enough to give."""
    first = _open_convolution(step.inputs[0]) if isinstance(step, Slice) else None
    if first is None or not isinstance(step, Slice) or first.residual or max(step.steps) > 1 or step.from_end:
        return None
    if step.output.dims[:2] != first.output.dims[:2] or len(first.output.dims) == 2:
        return None

    def cropped(axis: Axis, start: int, size: int) -> Axis:
        end = axis.output - start - size
        if first.layer.operator == "conv":
            return replace(
                axis, before=axis.before - start * axis.stride, after=axis.after - end * axis.stride, output=size
            )
        after = axis.after - axis.output_padding + end
        return replace(
            axis, before=axis.before + start, after=max(after, 0), output_padding=max(-after, 0), output=size
        )

    axes = tuple(map(cropped, first.layer.axes, step.starts[2:], step.output.dims[2:]))
    if any(min(axis.before, axis.after) < 0 for axis in axes):
        return None
    return [replace(_absorbing(first, step), layer=replace(first.layer, axes=axes))]


def _fold_scale(step: Step) -> list[Step] | None:
    """A scale or a shift for each channel, as of a batch norm, goes into a copy of the weights and the bias."""
    call = call_of(step.output)
    if call is None or call.function not in ("+", "-", "*", "/") or len(call.arguments) != 2:
        return None
    x, other = call.arguments
    if call.function in ("+", "*") and not _open_convolution(x):
        x, other = other, x
    first, values = _open_convolution(x), per_channel(other, step.output)
    if first is None or values is None or first.layer.activation or first.residual:
        return None
    if first.output.dims != step.output.dims:
        return None
    parameters = dict(first.layer.parameters)
    weights, element = parameters["weights"], step.output.element
    bias = parameters["bias"].values.astype(np.float64) if "bias" in parameters else np.zeros_like(values)
    try:
        with np.errstate(all="ignore"):
            if call.function in ("+", "-"):
                bias = bias + values if call.function == "+" else bias - values
            else:
                factor = values if call.function == "*" else 1 / values
                scaled = weights.values.astype(np.float64) * factor[output_channels(first.layer, weights.values.shape)]
                parameters["weights"], bias = Parameter.rounded(element, scaled), bias * factor
            parameters["bias"] = Parameter.rounded(element.compute, bias)
    except RefusalError:  # They overflow.
        return None
    if not np.all(np.isfinite(bias)):
        return None
    return [replace(_absorbing(first, step), layer=replace(first.layer, parameters=parameters))]


def _fuse_activation(step: Step) -> list[Step] | None:
    call = call_of(step.output)
    first = _open_convolution(call.arguments[0]) if call else None
    if not call or not first or not isinstance(call.function, Activation) or first.layer.activation:
        return None
    alpha = per_channel(call.arguments[1], step.output) if len(call.arguments) > 1 else None
    if (alpha is None and len(call.arguments) > 1) or first.output.dims != step.output.dims:
        return None
    return [replace(_absorbing(first, step), layer=replace(first.layer, activation=call.function), alpha=alpha)]


def _fuse_residual(step: Step) -> list[Step] | None:
    call = call_of(step.output)
    if call is None or call.function != "+" or len(step.inputs) != 2:
        return None
    for x, other in (step.inputs[::-1], step.inputs):
        first = _open_convolution(x)
        if first and not first.residual and x.dims == other.dims and other.values is None:
            when = "after_activation" if first.layer.activation else "before_activation"
            return [replace(_absorbing(first, step), inputs=[*first.inputs, other], residual=when)]
    return None


def _activate_before_concat(step: Step) -> list[Step] | None:
    """Each part can then fuse the activation, or have it in place of the copy that it may need."""
    call = call_of(step.output)
    if call is None or not isinstance(call.function, Activation) or len(call.arguments) != 1 or not step.inputs:
        return None
    concat = step.inputs[0].producer
    if not isinstance(concat, Concat) or concat.output.uses != 1:
        return None
    pieces = [Map.of(Call(call.function, (part,)), part.like(), step.nodes) for part in concat.inputs]
    return [*pieces, Concat([piece.output for piece in pieces], step.output, concat.nodes, concat.axis)]


def _nest_concats(earlier: dict[tuple[object, ...], Tensor], step: Step) -> list[Step] | None:
    """As in a DenseNet, where each concatenation is the last one and one more part: all then share one buffer."""
    if not isinstance(step, Concat):
        return None
    earlier.setdefault((step.axis, *step.inputs), step.output)
    head = earlier.get((step.axis, *step.inputs[:-1]))
    return [replace(step, inputs=[head, step.inputs[-1]])] if head and head.uses and len(step.inputs) > 2 else None


def _join_arithmetic(step: Step) -> list[Step] | None:
    for tensor in step.inputs if isinstance(step, Map) else ():
        first = tensor.producer
        if not isinstance(step, Map) or not isinstance(first, Map) or first.affine:
            continue
        repeatable = isinstance(first.expression, Dequantized)  # It costs less than a pass of its own.
        if not repeatable and (tensor.uses != 1 or tensor.dims != step.output.dims):
            continue
        converts = isinstance(first.expression, Tensor) and first.expression.element != tensor.element
        if converts or tensor.element.compute != step.output.element.compute or not first.inputs:
            continue
        joined = substituted(step.expression, lambda each: first.expression if each is tensor else each)  # noqa: B023
        if len(list(operands(joined))) <= _MOST_OPERANDS and len(parts(joined)) <= _MOST_PARTS:
            return [Map.of(joined, step.output, first.nodes + step.nodes, step.affine)]
    return None
