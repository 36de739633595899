"""Builds .tflite files with LiteRT's schema, and runs them in TFLite Micro."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from support import SEED
from tflite_micro.python.tflite_micro import runtime

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU, RELU6 = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6


def made(kind, **fields):
    result = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(result).keys(), fields
    vars(result).update(fields)
    return result


class Lite:
    """Tensors are numbers. With int8, each new one gets a random scale and zero point."""

    def __init__(self, dtype):
        self.dtype, self.random = np.dtype(dtype), np.random.default_rng(SEED)
        self.tensors, self.buffers, self.operators, self.codes, self.inputs = [], [made("Buffer")], [], [], []

    def shape(self, tensor):
        return list(self.tensors[tensor].shape)

    def affine(self, tensor):
        given = self.tensors[tensor].quantization
        return given and (given.scale, given.zeroPoint)

    def tensor(self, shape, affine=None, dtype=None, axis=0):
        dtype = np.dtype(dtype or self.dtype)
        if dtype == np.int8 and affine is None:
            affine = [self.random.uniform(0.03, 0.06)], [int(self.random.integers(-40, 40))]
        given = affine and made("QuantizationParameters", scale=affine[0], zeroPoint=affine[1], quantizedDimension=axis)
        element = getattr(schema.TensorType, dtype.name.upper())
        self.tensors.append(
            made("Tensor", shape=list(shape), type=element, name=f"t{len(self.tensors)}", quantization=given)
        )
        return len(self.tensors) - 1

    def input(self, *shape, **details):
        self.inputs.append(self.tensor(shape, **details))
        return self.inputs[-1]

    def constant(self, values, dtype=np.int32, **details):
        values = np.asarray(values, dtype)
        tensor = self.tensor(values.shape, dtype=dtype, **details)
        self.tensors[tensor].buffer = len(self.buffers)
        self.buffers.append(made("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        return tensor

    def noise(self, *shape):
        spread = 40 if self.dtype == np.int8 else 1
        return self.constant((self.random.standard_normal(shape) * spread).clip(-127, 127), self.dtype)

    def op(self, kind, inputs, shape, options=None, /, affine=None, dtype=None, count=1, **fields):
        code = getattr(schema.BuiltinOperator, kind)
        self.codes.append(made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        outputs = [self.tensor(shape, affine, dtype) for _ in range(count)]
        self.operators.append(made("Operator", opcodeIndex=len(self.codes) - 1, inputs=inputs, outputs=outputs))
        if options:
            self.operators[-1].builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            self.operators[-1].builtinOptions = made(f"{options}Options", **fields)
        return outputs[-1]

    def move(self, kind, x, others, shape, options=None, /, **fields):
        """An operator that keeps its input's scale."""
        return self.op(kind, [x, *others], shape, options, affine=self.affine(x), **fields)

    def parameters(self, x, shape, axis=0, per_channel=True):
        """Weights and a bias that keep the signal within int8's range."""
        outputs, gain = shape[axis], (shape[axis] / np.prod(shape)) ** 0.5
        if self.dtype != np.int8:
            return [self.constant(self.random.standard_normal(shape) * gain, np.float32), self.noise(outputs)]
        scales = np.float32(self.random.uniform(0.5, 1, outputs if per_channel else 1) * gain / 73)
        zeros = [0] * len(scales)
        weights = self.constant(self.random.integers(-127, 128, shape), np.int8, affine=(scales, zeros), axis=axis)
        steps = scales * np.float32(self.affine(x)[0][0])
        return [weights, self.constant(self.random.standard_normal(outputs) / 2 / steps, affine=(steps, zeros))]

    def _window(self, x, kernel, stride, padding, dilation=(1, 1)):
        sizes = np.array(self.shape(x)[1:3]) - (0 if padding == SAME else (np.array(kernel) - 1) * dilation)
        fields = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
        return [self.shape(x)[0], *-(-sizes // stride)], fields

    def conv(self, x, channels, kernel, stride=(1, 1), padding=SAME, dilation=(1, 1), depthwise=False, fused=0):
        sizes, fields = self._window(x, kernel, stride, padding, dilation)
        fields |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1], "fusedActivationFunction": fused}
        if not depthwise:
            inputs = [x, *self.parameters(x, (channels, *kernel, self.shape(x)[3]))]
            return self.op("CONV_2D", inputs, [*sizes, channels], "Conv2D", **fields)
        inputs = [x, *self.parameters(x, (1, *kernel, channels), axis=3)]
        fields["depthMultiplier"] = channels // self.shape(x)[3]
        return self.op("DEPTHWISE_CONV_2D", inputs, [*sizes, channels], "DepthwiseConv2D", **fields)

    def deconv(self, x, shape, kernel, stride, padding=SAME):
        weights, bias = self.parameters(x, (shape[3], *kernel, self.shape(x)[3]))
        fields = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
        return self.op("TRANSPOSE_CONV", [self.constant(shape), weights, x, bias], shape, "TransposeConv", **fields)

    def dense(self, x, outputs, per_channel=False, fused=0):
        batch, *rest = self.shape(x)
        inputs = [x, *self.parameters(x, (outputs, np.prod(rest)), per_channel=per_channel)]
        return self.op("FULLY_CONNECTED", inputs, [batch, outputs], "FullyConnected", fusedActivationFunction=fused)

    def pool(self, kind, x, kernel, stride, padding=SAME, fused=0):
        sizes, fields = self._window(x, kernel, stride, padding)
        fields |= {"filterHeight": kernel[0], "filterWidth": kernel[1], "fusedActivationFunction": fused}
        return self.move(f"{kind}_POOL_2D", x, [], [*sizes, self.shape(x)[3]], "Pool2D", **fields)

    def probabilities(self, kind, x, options=None, /, **fields):
        affine = ([1 / 256], [-128]) if self.dtype == np.int8 else None
        return self.op(kind, [x], self.shape(x), options, affine=affine, **fields)

    def outputs(self):
        """Whatever no operator reads."""
        read = {tensor for op in self.operators for tensor in op.inputs}
        return [tensor for op in self.operators for tensor in op.outputs if tensor not in read]

    def bytes(self):
        graph = made(
            "SubGraph", tensors=self.tensors, inputs=self.inputs, outputs=self.outputs(), operators=self.operators
        )
        model = made("Model", version=3, operatorCodes=self.codes, subgraphs=[graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def run_micro(data, count):
    """Random values for the model's one input, and the outputs for each."""
    interpreter, random = runtime.Interpreter.from_bytes(data, arena_size=2**22), np.random.default_rng(SEED)
    details = interpreter.get_input_details(0)
    outputs = schema.Model.GetRootAs(data).Subgraphs(0).OutputsLength()
    for _ in range(count):
        shape, dtype = details["shape"], details["dtype"]
        x = (random.integers(-128, 128, shape) if dtype == np.int8 else random.standard_normal(shape)).astype(dtype)
        interpreter.set_input(x, 0)
        interpreter.invoke()
        yield x, [interpreter.get_output(index).copy() for index in range(outputs)]
