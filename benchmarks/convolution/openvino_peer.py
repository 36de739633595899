"""OpenVINO in `float`, on a model of one layer with bound buffers. Its time includes any reorders that it adds."""

from collections.abc import Iterator
from functools import partial

from convolution.case import Case
from driver.model import Candidate

# Left alone, it would take bfloat16 where the processor has it.
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1}


def candidates(case: Case) -> Iterator[Candidate]:
    import numpy as np
    import openvino as ov
    from openvino import opset13 as ops

    case = case.as_one_row()
    src, weights = case.data()
    weights = weights.swapaxes(1, 2) if case.transposed else weights
    weights = np.ascontiguousarray(weights if case.groups > 1 else weights[0])
    operator = "group_" * (case.groups > 1) + "convolution" + "_backprop_data" * case.transposed
    settings = {
        "strides": case.stride,
        "pads_begin": case.padding,
        "pads_end": case.padding,
        "dilations": case.dilation,
    }
    settings |= {"output_padding": case.output_padding} if case.transposed else {}

    first = list(range(src.ndim))
    for layout, order in {"channels_first": first, "channels_last": [0, *first[2:], 1]}.items():
        given = src.transpose(order)
        parameter = ops.parameter(list(given.shape), np.float32)
        logical = ops.transpose(parameter, np.argsort(order))
        layer = getattr(ops, operator)(logical, weights, **{name: list(sizes) for name, sizes in settings.items()})
        model = ov.Model([ops.transpose(layer, np.array(order))], [parameter])
        request = ov.Core().compile_model(model, "CPU", _SETTINGS).create_infer_request()
        request.get_input_tensor().data[...] = given
        run = partial(request.infer, share_outputs=True)
        run()
        case.check("OpenVINO", request.get_output_tensor().data.transpose(np.argsort(order)))
        yield Candidate("forward", layout, run)
