"""Random integer graphs, with every operation, both widths and awkward scalings."""

from contextlib import suppress
from functools import cache

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.checks import check_graph
from host_tools.graph.evaluator import evaluate
from host_tools.graph.model import GraphModel
from host_tools.graph.overflow import check_for_a_board
from host_tools.graph.scaling import Scaling
from host_tools.graph.tensors import Coding, Tensor

CHANNELS = 1, 2, 3, 4, 5, 8, 12, 17


@cache
def every_operation():
    return random_graph(0, kinds=dict.fromkeys(_Maker.KINDS))[0]


def random_graph(seed, length=4, kinds=()):
    """(model, rows of readings): whole numbers that reach past both ends of the codes."""
    draw = np.random.default_rng(seed)
    while True:
        maker = _Maker(draw)
        for kind in kinds or draw.choice(_Maker.KINDS, length):
            getattr(maker, kind)()
        model = maker.model()
        with suppress(ValueError):
            check_for_a_board(model.graph)
            return model, maker.rows


class _Maker:
    KINDS = (
        *("convolution", "depthwise") * 3,
        *("dense", "long_dense", "pool", "mean", "add", "multiply", "prelu", "clip", "lookup"),
        *("transpose", "slice", "take", "pad", "concatenate", "softmax"),
    )

    def __init__(self, draw):
        self.draw, self.is_wide = draw, draw.random() < 0.25
        shape = (*draw.choice([1, 2, 3, 4, 5, 7], 2).tolist(), int(draw.choice(CHANNELS)))
        self.graph, coding = GraphBuilder(Tensor("x", shape)), self.coding()
        if coding.count > 256 or draw.random() < 0.3:
            scales = 2.0 ** draw.integers(-3, 9, shape[-1])
            zeros = draw.integers(-3000, 3000, shape[-1])
            if coding.count == 256 and draw.random() < 0.5:  # as a folded standardisation gives
                scales = scales * draw.uniform(1, 2, shape[-1])
        else:
            scale = draw.choice([0.4, 20.4, 1 / 255, 1, 6, 2 ** draw.uniform(-3, 20)])
            scales, zeros = np.float32([scale]).astype(float), np.array([coding.zero])
        codes = draw.uniform(coding.low - 9, coding.high + 9, (6, *shape))
        codes[0] = np.round(codes[0]) + 0.5  # as near to ties as whole readings come
        self.rows = np.round((codes - zeros) * scales).astype(np.int64).reshape(6, -1)
        self.x = self.graph.add(
            ops.Quantise, [self.graph.input], None, coding, scales=scales, zeros=zeros
        )

    def model(self):
        count = self.x.shape[-1] if self.draw.random() < 0.3 else 1
        scales, zeros = self.draw.uniform(0.1, 2, count), self.draw.uniform(-9, 9, count)
        graph = self.graph.graph(
            self.graph.add(ops.Dequantise, [self.x], scales=scales, zeros=zeros)
        )
        check_graph(graph)
        return GraphModel(
            graph, [f"c{i}" for i in range(max(self.x.size, 2))] if count == 1 else None
        )

    def coding(self):
        is_wide = self.is_wide != (self.draw.random() < 0.05)
        ends = [(-2048, 2047), (0, 1000)] if is_wide else [(-128, 127), (-128, 127), (0, 255)]
        low, high = ends[self.draw.integers(len(ends))]
        return Coding(1.0, int(self.draw.choice([low, self.draw.integers(low, high)])), low, high)

    def scaling(self, spread, coding, channels=1):
        """Takes numbers of about this spread to a good share of the codes."""
        draw = self.draw
        factors = (
            coding.count / 3 / max(spread, 1) * 2 ** draw.uniform(-2, 2, draw.choice([1, channels]))
        )
        if draw.random() < 0.2:
            factors = 2 ** np.round(np.log2(factors))  # which gives many ties
        elif draw.random() < 0.2:
            factors = 1 / np.ceil(1 / factors)  # and these give ties that 31 bits cannot hold
        if len(factors) > 2 and draw.random() < 0.2:
            factors[:2] = 0, 2 ** draw.uniform(22, 28) / max(spread, 256)
        rounds_twice = coding.count > 256 or draw.random() < 0.7
        return Scaling(factors, rounds_twice, spare_bits=int(rounds_twice and draw.random() < 0.1))

    def scaled(self, spread, channels=1):
        coding = self.coding()
        limits = [(-np.inf, np.inf), (coding.zero, np.inf), (coding.zero, coding.high - 1)]
        limits = limits[self.draw.integers(3)]
        return {
            "coding": coding,
            "scaling": self.scaling(spread, coding, channels),
            "limits": limits,
        }

    def spread(self, x=None):
        x = x or self.x
        values = evaluate(self.graph.graph(x), self.rows)[x] - x.codes.zero
        return float(np.sqrt(np.mean(values**2.0))) + 1

    def window(self):
        """(window, the padding after), such that it fits and no place holds only padding."""
        size, strides, gaps = (
            self.draw.choice(c, 2) for c in ([1, 2, 3, 3, 4], [1, 1, 2, 3], [1, 1, 1, 2])
        )
        gaps = np.where(gaps > self.x.shape[:2], 1, gaps)
        reach = (size - 1) * gaps + 1
        total = np.where((reach > self.x.shape[:2]) | (self.draw.random() < 0.6), reach - 1, 0)
        pairs = (tuple(pair.tolist()) for pair in (size, strides, gaps, total // 2))
        return ops.Window(*pairs), tuple((total - total // 2).tolist())

    def weighted(self, shape):
        high = 1024 if self.is_wide and np.prod(shape[1:]) < 200 else 128
        weights = self.draw.integers(-high, high, shape)
        if self.draw.random() < 0.4:  # as pruning leaves them
            weights[self.draw.random(len(weights)) < 0.3] = 0
            weights[..., self.draw.random(shape[-1]) < 0.6] = 0
        spread = self.spread() * high / 2 * np.sqrt(weights[0].size)
        biases = self.draw.normal(0, spread / 2, len(weights)).astype(np.int64)
        return weights, biases, self.scaled(spread, len(weights))

    def convolution(self, units=None):
        window, after = self.window()
        shape = (units or self.draw.choice(CHANNELS), *window.size, self.x.shape[2])
        weights, biases, fields = self.weighted(shape[:3] if units else shape)
        self.x = self.graph.convolution(self.x, weights, biases, window, after, **fields)

    def depthwise(self):
        self.convolution(self.x.shape[2] * int(self.draw.choice([1, 1, 2, 3])))

    def dense(self):
        weights, biases, fields = self.weighted((self.draw.choice(CHANNELS), self.x.shape[-1]))
        self.x = self.graph.dense(self.x, weights, biases, **fields)

    def long_dense(self):
        rows = 1 if self.draw.random() < 0.7 else self.x.shape[0]
        self.x = self.graph.reshape(self.x, (1, rows, self.x.size // rows))
        self.dense()

    def pool(self):
        kind = self.draw.choice([ops.MaxPool, ops.AveragePool])
        limits = (self.x.codes.zero, np.inf) if self.draw.random() < 0.3 else (-np.inf, np.inf)
        self.x = self.graph.pool(kind, self.x, *self.window(), limits=limits)

    def mean(self):
        axes = [(0,), (1,), (2,), (0, 1)][self.draw.integers(4)]
        count = np.prod([self.x.shape[axis] for axis in axes])
        self.x = self.graph.mean(self.x, axes, **self.scaled(self.spread() * count))

    def operand(self):
        """An earlier tensor that broadcasts to this one, or a constant."""

        def fits(x):
            return (
                x.coding
                and len(x.shape) == 3
                and all(n in (1, m) for n, m in zip(x.shape, self.x.shape, strict=True))
            )

        if self.draw.random() < 0.7:
            return self.draw.choice([x for x in self.graph.makers if fits(x)])
        coding, shape = self.coding(), [n if self.draw.random() < 0.5 else 1 for n in self.x.shape]
        return self.graph.constant(self.draw.integers(coding.low, coding.high, shape), coding)

    def add(self):
        other, lift = self.operand(), 15
        alignments = tuple(
            Scaling(np.array([f]))
            for f in self.draw.permutation([0.5, self.draw.uniform(0.01, 0.5)])
        )
        fields = self.scaled(self.spread() * 2**lift / 2, self.x.shape[-1])
        subtracts = self.draw.random() < 0.3
        self.x = self.graph.combine(
            ops.Add, self.x, other, subtracts=subtracts, lift=lift, alignments=alignments, **fields
        )

    def multiply(self):
        other = self.operand()
        fields = self.scaled(self.spread() * other.codes.count / 3, self.x.shape[-1])
        self.x = self.graph.combine(ops.Multiply, other, self.x, **fields)

    def prelu(self):
        slopes = self.draw.integers(-127, 128, self.draw.choice([1, self.x.shape[-1]]))
        fields = self.scaled(self.spread())
        below = self.scaling(self.spread() * 99, fields["coding"])
        self.x = self.graph.prelu(self.x, slopes, below=below, **fields)

    def clip(self):
        self.x = self.graph.add(ops.Clip, [self.x], **self.scaled(self.spread(), self.x.shape[-1]))

    def lookup(self):
        coding, bits = self.coding(), 4 * (self.x.codes.count > 256)
        table = self.draw.integers(coding.low, coding.high + 1, (self.x.codes.count >> bits) + 2)
        self.x = self.graph.add(ops.Lookup, [self.x], None, coding, table=table, step_bits=bits)

    def transpose(self):
        self.x = self.graph.transpose(self.x, self.draw.permutation(3).tolist())

    def slice(self):
        choices = np.s_[:, :, ::2, ::-1, -2:, :4]
        self.x = self.graph.slice(self.x, [choices[at] for at in self.draw.integers(6, size=3)])

    def take(self):
        self.x = self.graph.take(self.x, self.draw.integers(self.x.shape[-1], size=5))

    def pad(self):
        value = int(self.draw.integers(self.x.codes.low, self.x.codes.high))
        self.x = self.graph.pad(self.x, self.draw.choice([0, 0, 1, 4], (3, 2)).tolist(), value)

    def concatenate(self):
        mirrored = self.graph.slice(self.x, np.s_[::-1, :, :])
        self.x = self.graph.concatenate([self.x, mirrored], int(self.draw.integers(3)))

    def softmax(self):
        gap = 2 ** self.draw.uniform(-6, 0) * 256 / self.x.codes.count
        if self.x.codes.count > 256 or self.draw.random() < 0.3:
            coding, scaling = Coding(1.0, 0, 0, ops.SOFTMAX_ONE), Scaling(np.array([4096 * gap]))
            self.x = self.graph.add(ops.Softmax, [self.x], None, coding, scaling=scaling)
        else:
            powers = (np.exp(-gap * np.arange(256)) * (2**31 - 1)).astype(np.int64)
            coding = Coding(1.0, -128, -128, 127)
            self.x = self.graph.add(ops.TableSoftmax, [self.x], None, coding, exponentials=powers)
