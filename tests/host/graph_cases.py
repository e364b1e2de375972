"""Real graphs with seeded weights, for the tests of the quantiser, the file and the commands."""

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.model import GraphModel
from host_tools.graph.quantising.integers import add_integer
from host_tools.graph.shapes import same_padding
from host_tools.graph.tensors import Tensor

RELU = 0, np.inf


class Net(GraphBuilder):
    """A builder that makes up the weights."""

    def __init__(self, *shape, seed=0):
        super().__init__(Tensor("x", shape))
        self.random = np.random.default_rng(seed)

    def weights(self, *shape):
        values = self.random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        return values.astype(np.float32).astype(float)

    def conv(self, x, units, size=(3, 3), depthwise=False, padded=True, times=1, **fields):
        window = ops.Window(size)
        place = same_padding(x.shape, window) if padded else (window,)
        weights = self.weights(units, *size, *x.shape[2 : 3 - depthwise]) * times
        return self.convolution(x, weights, self.random.normal(0, 0.1, units), *place, **fields)

    def full(self, x, units, **fields):
        flat = self.reshape(x, [x.size])
        weights, biases = self.weights(units, x.size), self.random.normal(0, 0.1, units)
        return self.dense(flat, weights, biases, **fields)

    def times(self, x, values):
        return self.combine(ops.Multiply, x, self.constant(values))

    def plus(self, x, values):
        return self.combine(ops.Add, x, self.constant(values))

    def model(self, output, labels=None):
        return GraphModel(self.graph(output), labels)


def integer_graph(graph, codings, steps=None):
    """A real graph on the codings of its tensors. A move or a pool without one keeps its input's.

    `steps` has, by a layer's output, what 1 is worth in its whole weights.
    """
    builder = GraphBuilder(graph.input)
    coded = {graph.input: builder.quantise(graph.input, codings[graph.input])}
    for operation in graph.operations:
        inputs, output = [coded[x] for x in operation.inputs], operation.output
        coding, step = codings.get(output) or inputs[0].codes, (steps or {}).get(output)
        coded[output] = add_integer(builder, operation, inputs, coding, 8, step)
    return builder.graph(builder.dequantise(coded[graph.output]))


def every_operation():
    """A classifier of [6, 6, 2]."""
    net = Net(6, 6, 2)
    x = net.conv(net.pad(net.input, [(1, 0), (0, 1), (0, 0)], 0), 4, limits=(0, 6))
    x = net.combine(ops.Add, x, net.curve(net.conv(x, 4, depthwise=True), "swish"), limits=RELU)
    x = net.combine(ops.Multiply, x, net.curve(net.mean(x, [0, 1]), "sigmoid"))
    window = ops.Window((2, 2), (2, 2))
    x = net.concatenate([net.pool(kind, x, window) for kind in (ops.MaxPool, ops.AveragePool)], -1)
    x = net.take(net.slice(net.transpose(x, [1, 0, 2]), np.s_[::-1, 1:, :]), [7, 0, 2, 5])
    x = net.clip(net.prelu(net.plus(x, [-1, -0.5, 0, -2]), [0.1, 0.2, -0.3, 1.5]), -1, 3)
    x = net.combine(ops.Add, net.constant(net.weights(3, 2, 4)), x, subtracts=True)
    return net.model(net.add(ops.Softmax, [net.full(x, 3)]), ["a", "b", 7])


def random_model(seed):
    """A regressor of a few random steps, and rows for it in random units."""
    random = np.random.default_rng(seed)
    shape = tuple(map(int, random.integers([1, 3, 1], [6, 8, 4])))
    net, rows = Net(*shape, seed=seed), random.normal(size=(120, *shape))
    x = net.input
    if random.random() < 0.5:
        spreads = 10 ** random.uniform(-3, 3, shape[-1])
        centres = spreads * random.uniform(-1000, 1000, shape[-1])
        x, rows = net.plus(net.times(x, 1 / spreads), -centres / spreads), rows * spreads + centres
    for _ in range(random.integers(1, 7)):
        x = _random_step(net, x)
    return net.model(net.full(x, 2) if random.random() < 0.7 else x), rows.reshape(120, -1)


def _random_step(net, x):
    random, channels = net.random, x.shape[-1]
    limits = [RELU, (0, 6), (-1, 1), (-np.inf, np.inf)][random.integers(4)]
    window, after = same_padding(x.shape, ops.Window((2, 2), (1, int(random.integers(1, 3)))))
    curve = str(random.choice(["elu", "gelu", "hard_swish", "sigmoid", "swish", "tanh"]))
    steps = [
        lambda: net.conv(x, int(random.integers(2, 6)), limits=limits),
        lambda: net.conv(x, 4, (1, 1), limits=limits),
        lambda: net.conv(x, 2 * channels, depthwise=True, limits=limits),
        lambda: net.pool(ops.MaxPool, x, window, after),
        lambda: net.pool(ops.AveragePool, x, window, after, limits=limits),
        lambda: net.pool(ops.AveragePool, x, ops.Window(x.shape[:2])),
        lambda: net.mean(x, [int(random.integers(3))]),
        lambda: net.combine(ops.Add, x, net.conv(x, channels), limits=limits),
        lambda: net.combine(ops.Multiply, x, net.curve(net.conv(x, channels, (1, 1)), "sigmoid")),
        lambda: net.concatenate([net.conv(x, 2, limits=limits), x], -1),
        lambda: net.pad(x, [(1, 0), (0, 2), (0, 1)], float(random.choice([0, 0.5]))),
        lambda: net.transpose(x, random.permutation(3)),
        lambda: net.slice(x, np.s_[::-1, ::2, :]),
        lambda: net.take(x, random.integers(channels, size=3)),
        lambda: net.times(x, random.choice([-2, -1, 0.5, 1.5], channels)),
        lambda: net.plus(x, random.normal(0, 0.5, x.shape[random.integers(3) :])),
        lambda: net.prelu(x, random.uniform(-0.3, 0.3, channels)),
        lambda: net.clip(net.conv(x, 3), *limits),
        lambda: net.curve(x, curve),
    ]
    return steps[random.integers(len(steps))]()
