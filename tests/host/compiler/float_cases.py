"""Models whose outputs show exactly how x was read, and floats that are hard to read."""

from dataclasses import dataclass
from functools import cache

import numpy as np

import micronn
from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Coding, Tensor

COUNT = 6
BYTES, WIDE = Coding(1.0, 0, -128, 127), Coding(1.0, 0, -2048, 2047)
TINY = 0.0, -0.0, 1e-45, -1e-45, 1.1754942e-38, -1.17549435e-38
HUGE = 3.4028235e38, -3.4028235e38, 2.0**24, -(2.0**24) - 2, 2.0**31, -1e18


@dataclass(frozen=True)
class Case:
    """Rows of singles. Reading an `ordinary` one must not allocate."""

    model: object
    ordinary: list
    extreme: list

    def answer(self, x):
        return list(self.model.forward_fixed(x))


def _network(bits, ranges, draw):
    """Each output is one scaled input."""
    model = micronn.IntegerNetwork(
        [COUNT, COUNT], ranges, output="linear", output_ranges=[(0, 1)] * COUNT, bits=bits
    )
    (layer,) = model.layers
    for unit in range(COUNT):
        model.offsets[layer.first + unit] = model.shifts[layer.first + unit] = 0
        for source in range(COUNT):
            model.weights[layer.row_start(unit) + source] = 2**layer.weight_bits + (source == unit)
    steps = 2.0 ** -np.array(model.shifts[:COUNT])
    high = model.input_layer.high
    edges = draw.integers(-high - 9, high + 9, (2, COUNT)) + np.array(model.offsets[:COUNT])
    return _case(model, edges * steps, steps, draw)


def codes_graph(count, scales, zeros, coding=BYTES):
    """Its outputs are its input's codes."""
    scales, zeros = np.float32(scales).astype(float), np.array(zeros)
    graph = GraphBuilder(Tensor("x", (count // len(scales), len(scales))))
    codes = graph.add(ops.Quantise, [graph.input], None, coding, scales=scales, zeros=zeros)
    last = graph.add(ops.Dequantise, [codes], scales=np.ones(1), zeros=np.zeros(1))
    return GraphModel(graph.graph(last))


def _graph(coding, scales, zeros, draw):
    model = codes_graph(COUNT, scales, zeros, coding)
    steps, zeros = np.resize(np.float32(scales), COUNT), np.resize(zeros, COUNT)
    ties = draw.integers(coding.low - 2, coding.high + 2, (2, COUNT)) - zeros + 0.5
    return _case(model, ties * steps, steps, draw)


def _case(model, edges, steps, draw):
    """At `edges` a code changes, and it does again every step."""
    edges, far = edges.astype(np.float32), np.float32(np.inf)
    between = edges[0] + steps * draw.uniform(-3, 3, COUNT)
    near = [*edges, *np.nextafter(edges, far), *np.nextafter(edges, -far), between, TINY]
    anything = draw.integers(0x7F800000, size=COUNT).astype(np.int32).view(np.float32)
    rows = np.float32([*near, HUGE, HUGE[::-1], anything * draw.choice([-1, 1], COUNT)])
    is_ordinary = (abs(rows) < 2**23).all(axis=1)
    return Case(model, rows[is_ordinary].tolist(), rows[~is_ordinary].tolist())


_EVERYDAY = [(0, 100), (-2, 2), (950, 1050), (-1e-3, 4e-3), (-40000, 0), (0.5, 0.6)]
_ODD_UNITS = [
    (1e-9, 2e-9),
    (-3e8, 9e8),
    (1e6, 1e6 + 9),
    (0, 1e11),
    (-1e-7, 0),
    (-(2**25), -(2**24)),
]
_MAKERS = {
    "network of 16 bits": (_network, 16, _EVERYDAY),
    "network of 8 bits": (_network, 8, _EVERYDAY),
    "network in odd units": (_network, 16, _ODD_UNITS),
    "bytes from pixels": (_graph, BYTES, [1 / 255], [-128]),
    "bytes by channel": (_graph, BYTES, [0.7312, 20.4, 3e-6], [3, -700, 90]),
    "wide, by powers of two": (_graph, WIDE, [2.0**-14, 1, 256], [0, -2500, 77]),
    "wide, by other scales": (_graph, WIDE, [0.0123, 977.1], [-5, 1000]),
}
NAMES = list(_MAKERS)


@cache
def case(name, seed=0):
    make, *arguments = _MAKERS[name]
    return make(*arguments, np.random.default_rng([NAMES.index(name), seed]))
