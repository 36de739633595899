"""Draws models at random from the operators that a network may have."""

import numpy as np
from networks import Builder


class Value:
    """A tensor, and its spatial sizes for each of a few sizes of the input: those that match at all can be joined."""

    def __init__(self, name, channels, sizes):
        self.name, self.channels, self.sizes = name, int(channels), sizes

    def but(self, name, channels=None, sizes=None):
        return Value(name, channels or self.channels, self.sizes if sizes is None else sizes)


class Drawer(Builder):
    """With `local`, every result depends on a bounded stretch of each spatial axis, as streams and tiles need."""

    def __init__(self, seed, shape, local=False):
        super().__init__(seed)
        self.local, self.batch, self.rank = local, shape[0], len(shape) - 2
        sizes = np.array(shape[2:]) * np.array([1, 2, 3] if local else [1])[:, None]
        self.joined = []
        self.values = [Value(self.input([*shape[:2], *(f"axis{i}" for i in range(self.rank))]), shape[1], sizes)]
        if not local and self.chance(0.3):
            self.values.append(self.values[0].but(self.input(shape)))

    def draw(self, steps):
        kinds = [self.conv] * 4 + [self.activation, self.join] * 3 + [self.deconv, self.concat, self.pad] * 2
        kinds += [self.pool, self.scale, self.crop, self.resize, self.channels_last, self.softmax, self.around]
        kinds += [self.subpixels, self.silence]
        kinds += [] if self.local else [self.gate, self.norm, self.dense, self.shuffle, self.regroup, self.wrap]
        goal = len(self.values) + steps
        while len(self.values) < goal:
            made = len(self.nodes)
            value = self.pick(kinds)(self.values[-1] if self.chance(0.75) else self.pick(self.values))
            if value and value.sizes.min() > 0 and value.channels * value.sizes[0].prod() < 30000:
                self.values.append(value)
            else:
                del self.nodes[made:]
        return self

    def finished(self):
        inner = [value.name for value in self.values[2:-1] if not self.local and self.chance(0.1)]
        outputs = [*inner, self.values[-1].name]
        needed = set(outputs)
        for node in self.nodes[::-1]:
            needed.update(node.input if node.output[0] in needed else ())
        self.nodes = [node for node in self.nodes if node.output[0] in needed]
        return self.model(outputs=outputs)

    def chance(self, share):
        return bool(self.random.random() < share)

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def each(self, low, high):
        return self.random.integers(low, high + 1, self.rank)

    def column(self, x, low=0.5, high=1.5):
        return self.constant(self.random.uniform(low, high, (x.channels, *[1] * self.rank)), np.float32)

    def window(self, x, transposed):
        groups = self.pick([g for g in (1, 1, 2, x.channels) if x.channels % g == 0])
        channels = groups * (self.pick([1, 3, 8, 12]) if groups < 3 else 1)
        kernel, stride, dilation = self.each(1, 4), self.each(1, 2) ** self.chance(0.5), self.each(1, 2)
        shape = (x.channels, channels // groups) if transposed else (channels, x.channels // groups)
        weights = self.random.standard_normal((*shape, *kernel)) / np.sqrt(x.channels // groups * kernel.prod())
        inputs = [x.name, self.constant(weights, np.float32), *([self.normal(channels)] * self.chance(0.8))]
        given = {"strides": stride.tolist(), "dilations": dilation.tolist(), "group": groups}
        return inputs, given, channels, (kernel - 1) * dilation + 1, stride

    def conv(self, x):
        inputs, given, channels, extent, stride = self.window(x, False)
        before = self.random.integers(extent)
        after = extent - 1 - before if self.chance(0.7) else self.each(0, 3)
        name = self.node("Conv", *inputs, pads=[*before.tolist(), *after.tolist()], **given)
        return x.but(name, channels, (x.sizes + before + after - extent) // stride + 1)

    def deconv(self, x):
        inputs, given, channels, extent, stride = self.window(x, True)
        before, extra = self.random.integers(extent), self.random.integers(stride)
        after = np.maximum(extent - stride - before + extra, 0) if self.chance(0.7) else self.each(0, 3)
        pads = [*before.tolist(), *after.tolist()]
        name = self.node("ConvTranspose", *inputs, pads=pads, output_padding=extra.tolist(), **given)
        return x.but(name, channels, (x.sizes - 1) * stride + extent + extra - before - after)

    def pool(self, x):
        kernel, stride = self.each(2, 3), self.each(1, 2)
        before, after = self.each(0, 1), self.each(0, 1)
        if np.any(x.sizes < kernel):
            return None
        given = {
            "kernel_shape": kernel.tolist(),
            "strides": stride.tolist(),
            "pads": [*before.tolist(), *after.tolist()],
        }
        average = self.chance(0.5)
        name = self.node(
            "AveragePool" if average else "MaxPool", x.name, **given, **{"count_include_pad": 1} if average else {}
        )
        return x.but(name, sizes=(x.sizes + before + after - kernel) // stride + 1)

    def activation(self, x):
        kind = self.pick(
            [
                "Relu",
                "LeakyRelu",
                "Elu",
                "Sigmoid",
                "Tanh",
                "HardSigmoid",
                "HardSwish",
                "Softplus",
                "Gelu",
                "Abs",
                "Selu",
                "Mish",
            ]
            + [None] * 8
        )
        if kind:
            return x.but(self.node(kind, x.name))
        number = lambda value: self.constant(value, np.float32)  # noqa: E731
        form = self.random.integers(5)
        if form == 0:
            return x.but(self.node("PRelu", x.name, self.column(x, 0.1, 0.5)))
        if form == 1:
            return x.but(self.node("Clip", x.name, number(-0.5), number(1.25)))
        if form == 2:
            return x.but(self.node("Mul", self.node(self.pick(["Sigmoid", "HardSigmoid"]), x.name), x.name))
        if form == 3:  # GELU, or something like it.
            erf = self.node("Erf", self.node("Div", x.name, number(self.pick([2**0.5, 1.5]))))
            return x.but(self.node("Mul", self.node("Mul", x.name, self.node("Add", erf, number(1))), number(0.5)))
        alpha = self.column(x)  # Snake, or something like it.
        square = self.node("Pow", self.node("Sin", self.node("Mul", alpha, x.name)), number(2))
        return x.but(self.node("Add", x.name, self.node("Div", square, self.pick([alpha, self.column(x)]))))

    def scale(self, x):
        if self.chance(0.5):
            return x.but(self.batch_norm(x.name, x.channels))
        kind, other = self.pick(["Add", "Sub", "Mul", "Div"]), self.column(x)
        return x.but(self.node(kind, *((other, x.name) if kind != "Div" and self.chance(0.5) else (x.name, other))))

    def matching(self, x):
        return [other for other in self.values if np.array_equal(other.sizes, x.sizes)]

    def join(self, x):
        other = self.pick([each for each in self.matching(x) if each.channels in (1, x.channels)])
        return x.but(self.node(self.pick(["Add"] * 4 + ["Sub", "Max"]), *self.random.permutation([x.name, other.name])))

    def concat(self, x):
        parts = [x, *(self.pick(self.matching(x)) for _ in range(self.pick([1, 1, 2])))][:: self.pick([1, -1])]
        if self.joined and self.joined[0] in self.matching(x) and self.chance(0.5):  # As in a DenseNet.
            parts = [*self.joined, x]
        self.joined = parts
        return x.but(self.node("Concat", *(part.name for part in parts), axis=1), sum(part.channels for part in parts))

    def around(self, x):
        """Down, up, and joined with the input, as in a U-Net or a residual block."""
        stride, spatial = self.pick([1, 2]), [1] * self.rank
        if np.any(x.sizes % stride):
            return None
        given = {"strides": [stride] * self.rank, "pads": spatial * 2}
        weights = [
            self.constant(self.random.standard_normal((8, x.channels, *[stride + 2] * self.rank)) / 8, np.float32)
            for _ in "ab"
        ]
        inner = self.node("Relu", self.node("Conv", x.name, weights[0], self.normal(8), **given))
        return x.but(self.node("Add", x.name, self.node("ConvTranspose", inner, weights[1], **given)))

    def pad(self, x):
        mode = self.pick(["constant"] * 3 + ["reflect", "edge"] + ["wrap"] * (not self.local))
        before, after = (np.minimum(self.each(0, 3), x.sizes[0] - 1) for _ in "ab")
        channels = self.pick([0, 0, 2]) * (mode == "constant" and not self.local and self.rank < 3)
        pads = self.constant([0, channels, *before, 0, 0, *after], np.int64)
        name = self.node("Pad", x.name, pads, self.constant(self.pick([0, 0, 1.5]), np.float32), mode=mode)
        return x.but(name, x.channels + channels, x.sizes + before + after)

    def sliced(self, x, starts, ends, axes, steps=None):
        given = (starts, ends, axes, steps or [1] * len(axes))
        return self.node("Slice", x, *(self.constant(each, np.int64) for each in given))

    def crop(self, x):
        if self.chance(0.4):
            start, step = self.random.integers(x.channels), self.pick([1, 2])
            return x.but(self.sliced(x.name, [start], [2**62], [1], [step]), len(range(start, x.channels, step)))
        before, after = self.each(0, 2), self.each(0, 2)
        name = self.sliced(x.name, before, np.where(after, -after, 2**62), range(2, 2 + self.rank))
        return x.but(name, sizes=x.sizes - before - after)

    def resize(self, x):
        scales = self.each(1, 2) if self.local else self.random.choice([0.5, 1.5, 2], self.rank)
        modes = ["half_pixel", "asymmetric"] + ["align_corners"] * (not self.local and all(scales == 2))
        given = {
            "coordinate_transformation_mode": self.pick(modes),
            "nearest_mode": self.pick(["floor", "ceil", "round_prefer_floor"]),
        }
        sizes = (x.sizes * scales).astype(int)
        if np.all(sizes == x.sizes):  # ONNX Runtime then ignores the scales.
            return None
        mode = self.pick(["nearest", "linear"])
        if mode == "nearest" and np.any(scales == 1.5):  # Ties depend on the rounding of a third.
            given |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "round_prefer_floor"}
        return x.but(
            self.node("Resize", x.name, "", self.constant([1, 1, *scales], np.float32), mode=mode, **given), sizes=sizes
        )

    def channels_last(self, x):
        """As in ConvNeXt: a norm and a dense layer on the last axis, between two transposes."""
        order, channels = [0, *range(2, 2 + self.rank), 1], self.pick([x.channels, 8])
        y = self.node("Transpose", x.name, perm=order)
        if x.channels > 4 and self.chance(0.5):
            y = self.node("LayerNormalization", y, self.normal(x.channels), self.normal(x.channels), epsilon=0.1)
        weights = self.constant(self.random.standard_normal((x.channels, channels)) / x.channels**0.5, np.float32)
        y = self.node("Tanh", self.node("Add", self.node("MatMul", y, weights), self.normal(channels)))
        return x.but(self.node("Transpose", y, perm=np.argsort(order).tolist()), channels)

    def softmax(self, x):
        return x.but(
            self.node(self.pick(["Softmax", "LogSoftmax"]), x.name, axis=1 if self.local else self.pick([1, -1]))
        )

    def subpixels(self, x):
        """Moves half the channels into the last axis, by reshapes that hold at any size."""
        if x.channels % 2 or x.sizes.min() < 2 or self.rank > 1:
            return None
        y = self.node("Transpose", self.reshaped(x.name, self.batch, x.channels // 2, 2, -1), perm=[0, 1, 3, 2])
        return x.but(self.reshaped(y, self.batch, x.channels // 2, -1), x.channels // 2, x.sizes * 2)

    def silence(self, x):
        if self.rank > 1:
            return None
        zeros = self.constant(np.zeros((self.batch, x.channels, 2)), np.float32)
        return x.but(self.node("Concat", zeros, x.name, axis=2), sizes=x.sizes + 2)

    def gate(self, x):
        if self.chance(0.5):
            pooled = self.node(self.pick(["GlobalAveragePool", "GlobalMaxPool"]), x.name)
        else:
            kind = self.pick(["ReduceMean", "ReduceMax", "ReduceL2"] if self.rank < 3 else ["ReduceMean"])
            pooled = self.node(kind, x.name, self.constant([self.pick([1, -1])], np.int64))
        return x.but(self.node("Mul", x.name, self.node("Sigmoid", pooled)))

    def reshaped(self, x, *dims):
        return self.node("Reshape", x, self.constant(dims, np.int64))

    def norm(self, x):
        groups = self.pick([x.channels, 2 - x.channels % 2])
        y = self.reshaped(x.name, self.batch, groups, -1) if groups != x.channels else x.name
        y = self.node("InstanceNormalization", y, self.normal(groups), self.normal(groups), epsilon=0.1)
        return x.but(self.reshaped(y, self.batch, x.channels, *x.sizes[0]))

    def dense(self, x):
        size, sizes = x.channels * x.sizes[0].prod(), self.each(2, 4)
        weights = self.constant(self.random.standard_normal((8 * sizes.prod(), size)) / size**0.5, np.float32)
        y = self.node("Gemm", self.node("Flatten", x.name), weights, self.normal(8 * sizes.prod()), transB=1)
        return x.but(self.reshaped(self.node("Relu", y), self.batch, 8, *sizes), 8, sizes[None])

    def shuffle(self, x):
        if self.rank == 2 and x.channels % 4 == 0:
            name = self.node("DepthToSpace", x.name, blocksize=2, mode=self.pick(["DCR", "CRD"]))
            return x.but(name, x.channels // 4, x.sizes * 2)
        if self.rank == 2 and not np.any(x.sizes % 2):
            return x.but(self.node("SpaceToDepth", x.name, blocksize=2), x.channels * 4, x.sizes // 2)
        return None

    def regroup(self, x):
        """Splits each even axis in two, transposes all the parts at random, and joins them again."""
        dims = [self.batch, x.channels, *x.sizes[0]]
        parts = [part for size in dims for part in ((2, size // 2) if size % 2 == 0 else (size,))]
        y = self.node("Transpose", self.reshaped(x.name, *parts), perm=self.random.permutation(len(parts)).tolist())
        return x.but(self.reshaped(y, *dims))

    def wrap(self, x):
        axis, start = self.random.integers(2, 2 + self.rank), self.pick([0, 1])
        if x.sizes[0, axis - 2] < 3:
            return None
        ends = self.sliced(x.name, [-2], [2**62], [axis]), self.sliced(x.name, [start], [start + 1], [axis])
        longer = x.sizes + 3 * (np.arange(self.rank) == axis - 2)
        return x.but(self.node("Concat", ends[0], x.name, ends[1], axis=int(axis)), sizes=longer)
