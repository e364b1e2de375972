"""A head: the one layer that learns, scaled and paced with no sample data."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Coding
from host_tools.graph.transfer.features import STANDARD, STANDARD_SQUARE, features_of_noise
from host_tools.graph.transfer.last_layer import RealLayer
from micronn_gain import Gains
from micronn_integer import IntegerNetwork
from micronn_weights import set_scaling

# What one step does to a usual sample's scores, for an error of 1.
_FRESH_STEP = 2.0
_CLASS_STEP, _SHORTEST_STEP, _LONGEST_STEP = 0.02, 0.04, 0.5  # the first is a share of their spread
_VALUE_STEP = 0.004  # a regressor's is that share of its error
_SPARE_DOUBLINGS = 1  # of `rate`, which the user can always have

# Weights have room to double, and to give a usual sample a score of this by themselves.
_FRESH_SCORE, _TRAINED_SCORE = 40, 10
_LARGEST_BIAS = 2**27
_LEAST_SPREAD = 1 / 32  # of their span, for features that noise hardly reaches


@dataclass(frozen=True)
class Features:
    """`square` is the usual mean of the square of a code's distance from the `centre`."""

    count: int
    coding: Coding
    centre: float
    square: float

    @classmethod
    def of(cls, frozen: GraphModel) -> "Features":
        coding = frozen.output_codes.codes
        if coding == STANDARD:
            return cls(frozen.sizes[1], coding, 0, STANDARD_SQUARE / coding.scale**2)
        codes = features_of_noise(frozen)
        square = max(codes.var(), (_LEAST_SPREAD * coding.count) ** 2)
        return cls(codes.shape[1], coding, round(codes.mean()), square)

    @property
    def length(self) -> float:
        """Of a usual sample, from the centre."""
        return math.sqrt(self.count * self.square)


def fresh_head(features: Features, labels: Sequence[str | int]) -> IntegerNetwork:
    """One that knows nothing. With no hidden layer, zeros are the best weights to start from."""
    count = len(labels)
    zeros = np.zeros((count, features.count))
    layer = RealLayer(zeros, np.zeros(count), "softmax", np.zeros((2, count)))
    return _paced(_head(features, layer, labels, _FRESH_SCORE), features, _FRESH_STEP)


def trained_head(
    features: Features, layer: RealLayer, labels: Sequence[str | int] | None
) -> IntegerNetwork:
    """One that starts as this layer."""
    if layer.activation not in ("softmax", "sigmoid"):
        return _paced(_head(features, layer, labels, 0), features, _VALUE_STEP)
    step = min(max(_CLASS_STEP * layer.spread, _SHORTEST_STEP), _LONGEST_STEP)
    # A step leaves most of many classes alone, if they have features enough to differ in.
    classes = len(layer.weights)
    crowd = max(min(classes / 3, features.count / classes / 2, 3), 1)
    return _paced(_head(features, layer, labels, _TRAINED_SCORE), features, step * crowd)


def _head(
    features: Features, layer: RealLayer, labels: Sequence[str | int] | None, score: float
) -> IntegerNetwork:
    sizes = features.count, len(layer.weights)
    head = IntegerNetwork(sizes, None, [], layer.activation, 0, labels)
    coding, inputs = features.coding, head.input_layer
    reach = max(coding.high - features.centre, features.centre - 1 - coding.low) / 1.5
    for place in range(inputs.size):  # no code saturates
        origin, codes_a_value = set_scaling(head, inputs, place, features.centre, reach)
    weights, biases = layer.weights * codes_a_value, layer.biases + layer.weights.sum(1) * origin
    if layer.activation == "softmax":  # what all the classes share would only waste bits
        weights, biases = weights - weights.mean(axis=0), biases - biases.mean()
    least_room = score * codes_a_value / features.length
    _store(head, replace(layer, weights=weights, biases=biases), least_room)
    return head


def _store(head: IntegerNetwork, real: RealLayer, least_room: float) -> None:
    """Scale the outputs, and round the weights, which may grow to at least `least_room`."""
    (layer,), zero = head.layers, 1 << head.layers[0].weight_bits
    largest = np.maximum(2 * abs(real.weights).max(axis=1), least_room)
    # No sum can be finer than this, in real numbers, and hold the weights and the bias.
    finest = np.maximum(largest / zero, abs(real.biases) / _LARGEST_BIAS)
    if head.labels:  # a class that is now weak may come to need as much as any
        finest = np.full(layer.size, finest.max())
    for unit, (low, high) in enumerate(real.ends.T):
        if layer.is_bounded:
            set_scaling(head, head.target_layer, unit, 0, 4)
            origin, step = 0.0, max(2.0**-layer.sum_point, finest[unit])  # which keeps the class
        else:
            centre = 0 if layer.activation == "relu" else (low + high) / 2
            reach = max(high - centre, finest[unit] * layer.high) or 1
            origin, step = set_scaling(head, head.target_layer, unit, centre, reach)
        bias = (real.biases[unit] - origin) / step
        shift = max(-math.frexp(max(finest[unit] / step, abs(bias) / _LARGEST_BIAS, 2**-19))[1], 0)
        row = np.rint(real.weights[unit] / step * 2**shift).astype(int) + zero
        start = layer.row_start(unit)
        head.weights[start : start + len(row)] = array("H", row)
        head.offsets[layer.first + unit] = round(bias * 2**shift) + (1 << shift >> 1)
        head.shifts[layer.first + unit] = shift


def _paced(head: IntegerNetwork, features: Features, step: float) -> IntegerNetwork:
    """Its default rate then takes steps of that length, or the longest that the engine allows."""
    length = math.ldexp(features.length, head.shifts[0] - head.input_layer.point)
    rate = step / (1 + length**2)
    head.paces = array("b", [round(math.log2(head.rate / rate)) - _SPARE_DOUBLINGS, 0, 0])
    gains = Gains(head)
    while gains.overshoots():
        head.paces[0] += 1
    head.paces[0] += _SPARE_DOUBLINGS
    head.settle()
    return head
