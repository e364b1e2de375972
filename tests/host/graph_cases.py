"""Real graphs with seeded weights, for the tests of the quantiser, the file and the commands."""

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.model import GraphModel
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
