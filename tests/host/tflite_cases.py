"""Seeded random TFLite models, with odd shapes, of every operator that can be imported.

A model is first written in floats. Its quantised twin is then written from the same seed, with
the ranges that LiteRT saw in the first, so that its codes neither vanish nor saturate.
"""

import math
from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_files import Writer

LAYERS = {}
ROUND_NUMBERS = np.array([1, 1.25, 1.6, 2, 2.5, 4, 5, 8, 10])


def layer(function):
    LAYERS[function.__name__] = function
    return function


def random_model(seed, dtype="int8", layers=None, count=4, batch=1):
    """The file's contents, and 12 rows of input. `layers` names those of LAYERS to draw from."""
    names, dice = list(layers or LAYERS), np.random.default_rng([seed, 1])
    shape = (batch, *dice.integers(3, 10, 2).tolist(), int(dice.integers(1, 9)))
    rows = dice.normal(dice.normal(), 1.5, (12, math.prod(shape[1:]))).astype(np.float32)
    draft = Draft(seed, dtype)
    content = draft.write(shape, names, count)
    if dtype != "float32":
        ranges = _ranges(content, draft.computed, rows.reshape(-1, *shape))
        content = Draft(seed, dtype, ranges).write(shape, names, count)
    return content, rows.astype(float)


def _ranges(content, indices, batches):
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    seen = []
    for batch in batches[:3]:
        interpreter.set_tensor(0, batch)
        interpreter.invoke()
        seen.append([(x.min(), x.max()) for x in map(interpreter.get_tensor, indices)])
    return zip(np.min(seen, axis=0)[:, 0], np.max(seen, axis=0)[:, 1], strict=True)


@dataclass(frozen=True)
class Node:
    index: int
    shape: tuple
    scale: float | None = None
    zero: int = 0


class Draft(Writer):
    """Without `ranges`, it writes floats, but makes every choice as it would for `dtype`."""

    def __init__(self, seed, dtype, ranges=None):
        super().__init__()
        self.dice, self.dtype, self.ranges = np.random.default_rng(seed), dtype, ranges
        self.low = 0 if dtype == "uint8" else -128
        self.computed = []
        self.has_round_scales = self.pick(True, False)

    def write(self, shape, names, count):
        ends = self.pick("same", "same", "float32", "uint8") if self.dtype == "int8" else "same"
        x = self.node(shape, dtype=ends)
        if ends != "same":
            x = self.convert("QUANTIZE", x)
        for _ in range(count):
            x = LAYERS[self.pick(*names)](self, x)
        if ends != "same":
            x = self.convert("DEQUANTIZE" if ends == "float32" else "QUANTIZE", x, ends)
        return self.content(x.index)

    def pick(self, *choices):
        return choices[self.dice.integers(len(choices))]

    def between(self, low, high):
        return int(self.dice.integers(low, high + 1))

    def scale(self, least):
        """Round scales make many ties, which the last bit of a factor then decides."""
        if self.has_round_scales:
            decade = 10 ** np.floor(np.log10(least))
            least = decade * ROUND_NUMBERS[np.searchsorted(ROUND_NUMBERS[:-1], least / decade)]
        return np.float32(least)

    def coding(self, low, high, lowest_code):
        low, high = min(float(low), 0), max(float(high), 0.01)
        scale = float(self.scale((high - low) / 255))
        return scale, lowest_code + round(-low / scale)

    def node(self, shape, like=None, fixed=None, dtype="same"):
        """A computed tensor, with its own range, the coding of another, or a `fixed` range."""
        dtype, shape = self.dtype if dtype == "same" else dtype, tuple(map(int, shape))
        seen = next(self.ranges) if self.ranges else None
        if not seen or dtype == "float32":
            self.computed.append(self.tensor(shape))
            return Node(self.computed[-1], shape)
        own = self.coding(*seen, np.iinfo(dtype).min)
        if fixed:
            own = (
                (fixed[1] - fixed[0]) / 256,
                np.iinfo(dtype).min + round(256 * fixed[0] / (fixed[0] - fixed[1])),
            )
        scale, zero = (like.scale, like.zero) if like else own
        return Node(self.tensor(shape, dtype, scale, zero), shape, scale, zero)

    def apply(self, name, inputs, shape=None, like=None, fixed=None, dtype="same", **options):
        output = self.node(inputs[0].shape if shape is None else shape, like, fixed, dtype)
        self.operator(
            name,
            [x.index if isinstance(x, Node) else x for x in inputs],
            output.index,
            **options,
        )
        return output

    def move(self, name, x, operands, shape, **options):
        return self.apply(name, [x, *operands], shape, like=x, **options)

    def reshape(self, x, *shape):
        return self.move("RESHAPE", x, [[x.shape[0], *shape]], (x.shape[0], *shape))

    def convert(self, name, x, dtype="same"):
        """In floats a RESHAPE stands in, so that both twins have the same tensors."""
        if self.ranges:
            return self.apply(name, [x], dtype=dtype)
        return self.reshape(x, *x.shape[1:])

    def numbers(self, values, like=None):
        """A constant with one scale."""
        shape = np.shape(values)
        if not self.ranges:
            return Node(self.constant(values, "float32"), shape)
        own = self.coding(np.min(values), np.max(values), self.low)
        scale, zero = (like.scale, like.zero) if like else own
        codes = (np.round(np.divide(values, scale)) + zero).clip(self.low, self.low + 255)
        return Node(self.constant(codes, self.dtype, scale=scale, zero=zero), shape, scale, zero)

    def weights(self, x, shape, axis, per_channel=True):
        """Weights and biases, for units along that axis."""
        units, per_channel = shape[axis], self.pick(per_channel, per_channel, False)
        values = self.dice.normal(0, 1.3 / math.sqrt(math.prod(shape) / units), shape)
        biases = self.dice.normal(0, 0.4, units)
        if not self.ranges:
            return [self.constant(values, "float32"), self.constant(biases, "float32")]
        if self.dtype == "uint8":
            weights = self.numbers(values)
            index, scales = weights.index, np.float32(weights.scale)
        else:
            others = tuple(at for at in range(len(shape)) if at != axis or not per_channel)
            scales = self.scale(np.abs(values).max(others, keepdims=True) / 127)
            index = self.constant(np.round(values / scales), "int8", scale=scales, axis=axis)
        products = np.ravel(scales) * x.scale
        return [index, self.constant(np.round(biases / products).clip(-1e8, 1e8), scale=products)]

    def fused(self):
        return {"fusedActivationFunction": self.pick(0, 0, 0, 1, 1, 2, 3)}

    def window(self, x, dilates):
        """Its size, the rows and columns of its output, and its options."""
        size, strides, gaps = (
            [self.pick(*of) for _ in "yx"]
            for of in ((1, 2, 3, 3, 4), (1, 1, 1, 2, 3), (1, 1, 1, 1 + dilates))
        )
        reach = [(n - 1) * gap + 1 for n, gap in zip(size, gaps, strict=True)]
        is_valid = self.pick(True, False) and all(np.less_equal(reach, x.shape[1:3]))
        places = (np.subtract(x.shape[1:3], reach if is_valid else 1)) // strides + 1
        options = {"padding": int(is_valid), "strideH": strides[0], "strideW": strides[1]}
        if dilates:
            options |= {"dilationHFactor": gaps[0], "dilationWFactor": gaps[1]}
        return size, places, options | self.fused()

    def convolve(self, x, size, places, units, groups=1, **options):
        operands = [x, *self.weights(x, (units, *size, x.shape[3] // groups), 0)]
        options = {"strideH": 1, "strideW": 1} | options
        return self.apply("CONV_2D", operands, (x.shape[0], *places, units), **options)

    def mix(self, x, units):
        """A pointwise convolution."""
        return self.convolve(x, (1, 1), x.shape[1:3], units)

    def sigmoid(self, x):
        return self.apply("LOGISTIC", [x], fixed=(0, 1))

    def axes(self):
        return self.pick([1, 2], [1, 2], [1], [2], [-1], [1, 3], [2, 3])


# Each takes and gives [batch, row, column, channel].


@layer
def convolution(d, x):
    size, places, options = d.window(x, dilates=True)
    return d.convolve(x, size, places, d.between(1, 10), **options)


@layer
def grouped(d, x):
    groups = d.between(2, 3)
    x = d.mix(x, groups * d.between(1, 3))
    size, places, options = d.window(x, dilates=True)
    return d.convolve(x, size, places, groups * d.between(1, 3), groups, **options)


@layer
def depthwise(d, x):
    size, places, options = d.window(x, dilates=True)
    multiplier = d.pick(1, 1, 2, 3) if x.shape[3] < 9 else 1
    units = x.shape[3] * multiplier
    operands, shape = [x, *d.weights(x, (1, *size, units), 3)], (x.shape[0], *places, units)
    return d.apply("DEPTHWISE_CONV_2D", operands, shape, depthMultiplier=multiplier, **options)


@layer
def causal(d, x):
    """Keras's Conv1D."""
    batch, length, channels = x.shape[0], x.shape[1] * x.shape[2], x.shape[3]
    taps, units = d.between(2, 5), d.between(1, 6)
    x, longer = d.reshape(x, length, channels), length + taps - 1
    x = d.move("PAD", x, [[[0, 0], [taps - 1, 0], [0, 0]]], (batch, longer, channels))
    x = d.move("EXPAND_DIMS", x, [[-3]], (batch, 1, longer, channels))
    x = d.convolve(x, (1, taps), (1, length), units, padding=1, **d.fused())
    x = d.move("SQUEEZE", x, [], (batch, length, units), squeezeDims=[-3])
    return d.reshape(x, length, 1, units)


@layer
def dilated(d, x):
    """As TensorFlow writes it, in one dimension or two."""
    batch, rows, columns, channels = x.shape
    space, units = d.pick([rows, columns], [rows * columns]), d.between(1, 5)
    blocks = np.array([d.between(2, 3) for _ in space])
    spare = -np.array(space) % blocks
    inner, many = (space + spare) // blocks, batch * blocks.prod()
    ends, crops = np.c_[blocks, blocks + spare].tolist(), np.c_[0 * spare, spare].tolist()
    x = d.reshape(x, *space, channels)
    x = d.move("SPACE_TO_BATCH_ND", x, [blocks.tolist(), ends], (many, *inner + 2, channels))
    if len(space) == 1:
        x = d.reshape(x, 1, *x.shape[1:])
        x = d.reshape(d.convolve(x, (1, 3), (1, *inner), units, padding=1), *inner, units)
    else:
        x = d.convolve(x, (3, 3), inner, units, padding=1)
    x = d.move("BATCH_TO_SPACE_ND", x, [blocks.tolist(), crops], (batch, *space, units))
    x = d.apply("ADD", [x, d.numbers(d.dice.normal(0, 1, units))], **d.fused())
    return d.reshape(x, rows, columns, units)


@layer
def dense(d, x):
    units, flattens = d.between(1, 12), d.pick(True, False)
    operands = [x, *d.weights(x, (units, math.prod(x.shape[1:]) if flattens else x.shape[3]), 0)]
    shape = (x.shape[0], units) if flattens else (*x.shape[:3], units)
    operands[2] = d.pick(operands[2], operands[2], -1)
    y = d.apply("FULLY_CONNECTED", operands, shape, keepNumDims=not flattens, **d.fused())
    return d.reshape(y, 1, 1, units) if flattens else y


@layer
def matrix_product(d, x):
    if d.dtype == "uint8":
        return dense(d, x)
    units, transposes, swaps = d.between(1, 7), d.pick(True, False), d.pick(False, False, True)
    width, rows = x.shape[2:] if swaps else x.shape[:1:-1]
    weights, _ = d.weights(x, (units, width) if transposes else (width, units), 0, False)
    shape = (*x.shape[:2], rows, units)
    return d.apply("BATCH_MATMUL", [x, weights], shape, adjX=swaps, adjY=transposes)


@layer
def pool(d, x):
    (rows, columns), places, options = d.window(x, dilates=False)
    name, shape = d.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), (x.shape[0], *places, x.shape[3])
    return d.move(name, x, [], shape, filterHeight=rows, filterWidth=columns, **options)


def _reduced(d, x, name, axes):
    shape = np.array(x.shape)
    shape[axes] = 1
    return d.apply(name, [x, axes], shape, like=x if name == "REDUCE_MAX" else None, keepDims=True)


@layer
def reduction(d, x):
    return _reduced(d, x, d.pick("MEAN", "MEAN", "SUM", "REDUCE_MAX"), d.axes())


@layer
def residual(d, x):
    other = d.convolve(x, (3, 3), x.shape[1:3], x.shape[3], **d.fused())
    return d.apply(d.pick("ADD", "ADD", "SUB", "MUL"), d.pick([x, other], [other, x]), **d.fused())


@layer
def excitation(d, x):
    gates = d.sigmoid(d.mix(_reduced(d, x, "MEAN", [1, 2]), x.shape[3]))
    return d.apply("MUL", d.pick([x, gates], [gates, x]), x.shape, **d.fused())


@layer
def with_constant(d, x):
    shape = d.pick((), x.shape[3:], x.shape[3:], (x.shape[1], 1, 1), (1, *x.shape[1:]))
    other = d.numbers(d.dice.normal(0.5, 1, shape))
    return d.apply(
        d.pick("ADD", "SUB", "MUL"), d.pick([x, other], [other, x]), x.shape, **d.fused()
    )


@layer
def extreme(d, x):
    kind = d.pick("number", "channels", "data")
    if kind == "data":
        other = d.apply(
            "MUL", [x, d.numbers(d.dice.uniform(-1, 1, x.shape[3:]))], like=x, **d.fused()
        )
    else:
        other = d.numbers(d.dice.normal(0, 0.5, x.shape[3:] if kind == "channels" else ()), x)
    return d.apply(d.pick("MAXIMUM", "MINIMUM"), d.pick([x, other], [other, x]), x.shape, like=x)


@layer
def clamp(d, x):
    return d.apply(d.pick("RELU", "RELU6", "RELU_N1_TO_1"), [x], like=d.pick(x, None))


@layer
def leak(d, x):
    if d.pick(True, False):
        return d.apply("LEAKY_RELU", [x], alpha=d.pick(0.01, 0.1, 0.3, 1.7))
    shape = d.pick((1, 1, x.shape[3]), x.shape[1:], (1,))
    return d.apply("PRELU", [x, d.numbers(d.dice.uniform(-0.5, 1, shape))])


@layer
def curve(d, x):
    name = d.pick("LOGISTIC", "TANH", "HARD_SWISH", "GELU", "swish", "ELU")
    if name == "GELU":
        return d.apply(name, [x], approximate=d.pick(True, False))
    if name == "TANH":
        return d.apply(name, [x], fixed=(-1, 1))
    if name == "HARD_SWISH" or (name == "ELU" and d.dtype != "uint8"):
        return d.apply(name, [x], fixed=(-1, 7))
    return d.sigmoid(x) if name == "LOGISTIC" else d.apply("MUL", [x, d.sigmoid(x)], **d.fused())


@layer
def island(d, x):
    """Steps in floats, which a converter could not quantise."""
    x = d.convert("DEQUANTIZE", x, "float32")
    for name in d.pick(["NEG"], ["ELU"], ["TANH", "EXP"], ["ABS", "SQRT"], ["TANH", "SQUARE"]):
        x = d.apply(name, [x], dtype="float32")
    return d.convert("QUANTIZE", x)


@layer
def requantisation(d, x):
    return d.convert("QUANTIZE", d.move("RELU_N1_TO_1", x, [], x.shape))


@layer
def softmax(d, x):
    return d.apply("SOFTMAX", [x], fixed=(0, 1), beta=d.pick(1.0, 1.0, 0.4, 6.0))


@layer
def padding(d, x):
    ends = [[0, 0], *d.dice.integers(0, 3, (2, 2)).tolist(), d.pick([0, 0], [0, 0], [1, 2])]
    shape, filler = np.sum(ends, axis=1) + x.shape, d.numbers(d.dice.normal(size=1), x)
    name, operands = d.pick(("PAD", [ends]), ("PADV2", [ends, filler]))
    x = d.move(name, x, operands, shape)
    return d.pick(convolution, depthwise, pool, clamp)(d, x)


@layer
def slicing(d, x):
    starts = [0, *(d.between(0, n // 2) for n in x.shape[1:])]
    if d.pick(True, False):
        sizes = [d.pick(-1, d.between(1, n - at)) for n, at in zip(x.shape, starts, strict=True)]
        sizes[0] = -1
        shape = np.where(np.less(sizes, 0), np.subtract(x.shape, starts), sizes)
        return d.move("SLICE", x, [starts, sizes], shape)
    steps = [1, *(d.pick(1, 1, 2, -1, -2) for _ in range(3))]
    starts = [at if by > 0 else -1 - at for at, by in zip(starts, steps, strict=True)]
    shape = [len(range(n)[at::by]) for n, at, by in zip(x.shape, starts, steps, strict=True)]
    return d.move("STRIDED_SLICE", x, [starts, [0] * 4, steps], shape, endMask=15)


@layer
def branches(d, x):
    axis = d.pick(3, 3, 1, 2)
    shape = list(x.shape)
    other = d.mix(x, d.between(1, 5) if axis == 3 else x.shape[3])
    shape[axis] += other.shape[axis]
    if d.dtype == "uint8":  # whose kernel alone brings its inputs to one scale
        return d.apply("CONCATENATION", [x, other], shape, axis=axis)
    other = d.move("RELU", other, [], other.shape)
    other = d.apply("RELU6", [other], like=x)
    return d.apply("CONCATENATION", d.pick([x, other], [other, x]), shape, like=x, axis=axis - 4)


@layer
def gate(d, x):
    units = d.between(1, 4)
    x = d.mix(x, 2 * units)
    value, opening = (d.node((*x.shape[:3], units), like=x) for _ in range(2))
    d.operator("SPLIT", [[-1], x.index], [value.index, opening.index], numSplits=2)
    return d.apply("MUL", [value, d.sigmoid(opening)], **d.fused())


@layer
def transposition(d, x):
    order = [0, *(d.dice.permutation(3) + 1).tolist()]
    return d.move("TRANSPOSE", x, [order], [x.shape[axis] for axis in order])


@layer
def gathering(d, x):
    axis, shape = d.between(1, 3), list(x.shape)
    indices = d.dice.integers(0, shape[axis], d.between(1, 5)).tolist()
    shape[axis] = len(indices)
    return d.move("GATHER", x, [indices], shape, axis=axis)


@layer
def copies(d, x):
    axis, shape = d.between(1, 3), np.array(x.shape)
    along = 1 * (np.arange(4) == axis)
    name = d.pick("MIRROR_PAD", "PACK", "TILE", "UNPACK") if d.dtype != "uint8" else "TILE"
    if name == "MIRROR_PAD":
        ends = np.outer(along, [shape[axis] // 2, shape[axis] > 1])
        return d.move(name, x, [ends.tolist()], shape + ends.sum(axis=1), mode=d.pick(0, 1))
    if name == "TILE":
        return d.move(name, x, [(1 + along).tolist()], shape * (1 + along))
    other = d.move("REVERSE_V2", x, [[axis]], x.shape)
    both = d.move("PACK", x, [other], np.insert(shape, axis, 2), axis=axis, valuesCount=2)
    if name == "PACK":
        return d.reshape(both, *(shape * (1 + along))[1:].tolist())
    parts = [d.node(x.shape, like=x) for _ in range(2)]
    d.operator(name, [both.index], [part.index for part in parts], num=2, axis=axis)
    return d.apply("SUB", parts, **d.fused())


@layer
def selection(d, x):
    """An ELU or a PReLU, as a comparison and a choice."""
    if d.dtype != "uint8" and d.pick(True, False):
        below = d.apply(
            "MUL", [d.apply("ELU", [x]), d.numbers(0.6)], like=x, fusedActivationFunction=0
        )
    else:
        slopes = d.numbers(d.dice.uniform(0, 1, d.pick((), x.shape[3:])))
        below = d.apply("MUL", [x, slopes], like=x, fusedActivationFunction=0)
    name = d.pick("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
    compared = [x.index, d.numbers(0.0).index]
    if d.pick(True, False):
        compared = [d.convert("DEQUANTIZE", x, "float32").index, d.constant(0.0, "float32")]
    holds = d.operator(name, compared, d.tensor(x.shape, "bool"))
    sides = [below, x] if "LESS" in name else [x, below]
    return d.apply("SELECT_V2", [holds, *sides], x.shape, like=x)


@layer
def float_moves(d, x):
    """PyTorch's quantiser leaves these in floats."""
    x, axis = d.convert("DEQUANTIZE", x, "float32"), d.between(1, 3)
    along = 1 * (np.arange(4) == axis)
    x = d.apply("LEAKY_RELU", [x], dtype="float32", alpha=0.2)
    name, operand, shape, options = d.pick(
        ("REDUCE_MAX", [axis], np.where(along, 1, x.shape), {"keepDims": True}),
        ("PAD", np.outer(along, [1, 2]).tolist(), x.shape + 3 * along, {}),
        ("TRANSPOSE", [0, 3, 1, 2], np.take(x.shape, [0, 3, 1, 2]), {}),
    )
    return d.convert("QUANTIZE", d.apply(name, [x, operand], shape, dtype="float32", **options))
