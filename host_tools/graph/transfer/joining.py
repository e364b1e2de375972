"""A head as the last operations of its frozen graph, for whatever needs no learning."""

import math

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.dense.integers import graph_of
from host_tools.graph.dense.operations import Dense, Rescale, Scale
from host_tools.graph.model import GraphModel
from host_tools.graph.quantising.integers import add_integer
from host_tools.graph.tensors import Coding, Graph, Reals, Tensor
from host_tools.graph.weights import worst_sums
from micronn_integer import IntegerNetwork

_HIGH = 32767
_REACHES = {"softmax": 512, "sigmoid": 16, "tanh": 8}  # at which scores saturate
_CURVE = Coding(2**-14, 0, -(2**14), 2**14)


def joined_graph(frozen: GraphModel, head: IntegerNetwork, units: int) -> Graph:
    """With only the first `units` outputs. It rounds otherwise than the head does."""
    builder, x = GraphBuilder.after(frozen.graph), frozen.output_codes
    (layer,), sums = head.layers, Tensor("", (units,))
    weights, biases = (part[:units] for part in _sums_of(head, x.codes))
    if layer.is_bounded:
        weights, biases = weights / 2**layer.sum_point, biases / 2**layer.sum_point
        reach = np.clip(worst_sums(weights, biases, x.codes).max(), 1, _REACHES[layer.activation])
        coding = Coding(float(reach) / _HIGH, 0, -_HIGH, _HIGH)
    else:
        coding = Coding(1.0, 0, 0 if layer.activation == "relu" else -1 - _HIGH, _HIGH)
    dense = ops.Dense((x,), sums, weights / x.codes.scale, biases)
    x = add_integer(builder, dense, [x], coding, weight_bits=16)

    if layer.is_bounded:
        is_softmax = layer.activation == "softmax"
        last = ops.Softmax((x,), sums) if is_softmax else ops.Curve((x,), sums, layer.activation)
        return builder.graph(builder.dequantise(add_integer(builder, last, [x], _CURVE)))
    centres = np.array(head.target_layer.slots_in(head.offsets), float)
    scales = np.array([math.ldexp(1, -point) for point in head.points])
    return builder.graph(builder.add(ops.Dequantise, [x], scales=scales, zeros=-centres))


def _sums_of(head: IntegerNetwork, coding: Coding) -> tuple[Reals, Reals]:
    """The weights and biases that give its shifted sums, from the features less their zero."""
    scale, dense, rescale = graph_of(head).operations[:3]
    assert isinstance(scale, Scale) and isinstance(dense, Dense) and isinstance(rescale, Rescale)
    gains, steps = 2.0**scale.zooms, 2.0**-rescale.shifts
    rounded_off = np.maximum(1 - gains, 0) / 2  # on average, since every shift rounds down
    at_zero = coding.zero * gains - scale.centres - rounded_off
    biases = (dense.weights @ at_zero + rescale.biases) * steps - (1 - steps) / 2
    return dense.weights * gains * steps[:, None], biases
