"""The frozen part of a graph, whose output codes are the features that a head learns from."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.inputs import input_ends
from host_tools.graph.model import GraphModel
from host_tools.graph.quantising.integers import add_integer, codes_of, is_whole_mean, recoded
from host_tools.graph.scaling import Scaling
from host_tools.graph.tensors import Coding, Graph, Reals, Tensor
from host_tools.graph.transfer.last_layer import read_by_head

# A standardised feature, in the units in which the engine learns.
STANDARD = Coding(1 / 512, 0, -2048, 2047)
STANDARD_SQUARE = 0.17  # the usual mean of its square
_DEVIATION = 1 / 3  # their mean distance from their mean
_DOUBLING = 0.15  # what all of them gain when that distance was twice as large to begin with

_FEW_FEATURES = 4  # cannot spare what standardising takes from them, and nor can raw readings

# As shares of the span of the layer's codes.
_LEAST_DEVIATION, _USUAL_DEVIATION = 1 / 256, 1 / 16
_FINE = 2**14  # codes to that span
_SEGMENTS = 256  # of a table, at most

_LOUDNESSES = np.repeat([1, 1 / 2, 1 / 4, 1 / 8], 4)  # of noise, as shares of the inputs' range


def frozen_graph(graph: Graph, is_for_new_labels: bool) -> Graph:
    """The graph that ends at the features. For new labels, they are made easier to learn from.

    Its fingerprint ties saved heads to it, so a change in its numbers leaves those without a graph.
    """
    builder, x = GraphBuilder.after(graph), read_by_head(graph, is_for_new_labels)
    count = x.size
    is_deep = any(isinstance(operation, ops.Weighted) for operation in builder.graph(x).operations)
    if is_for_new_labels and is_deep and count > _FEW_FEATURES:
        x = builder.reshape(_unrounded(builder, x), [count])
        x = _standardised(builder, _rooted(builder, x) if x.codes.zero == x.codes.low else x)
    return builder.graph(builder.dequantise(builder.reshape(x, [count])))


def _unrounded(builder: GraphBuilder, x: Tensor) -> Tensor:
    """A last mean, in finer codes. LiteRT keeps its input's, of which it uses the lowest few."""
    mean, coding = builder.makers[x], x.codes
    if isinstance(mean, ops.Reshape):
        return _unrounded(builder, mean.inputs[0])
    fineness = _FINE // coding.count
    if fineness < 2:
        return x
    if isinstance(mean, ops.Mean) and mean.scaling:
        axes, shape, factors = mean.axes, x.shape, mean.scaling.factors
    elif is_whole_mean(mean):
        axes, shape, factors = (0, 1), x.shape[-1:], np.array([x.size / mean.inputs[0].size])
    else:
        return x
    zero, high = ((code - coding.low) * fineness for code in (coding.zero, coding.high))
    limits = tuple((limit - coding.low) * fineness for limit in mean.limits)
    fine, scaling = Coding(coding.scale / fineness, zero, 0, high), Scaling(factors * fineness)
    return builder.add(
        ops.Mean, mean.inputs, shape, fine, axes=axes, scaling=scaling, limits=limits
    )


def _rooted(builder: GraphBuilder, x: Tensor) -> Tensor:
    """What a ReLU gives has a long tail, and its square root is easier to tell apart."""
    coding = Coding(1 / _FINE, 0, 0, _FINE)
    return _looked_up(builder, x, lambda reals: np.sqrt(reals / x.codes.span[1]), coding)


def _looked_up(
    builder: GraphBuilder, x: Tensor, curve: Callable[[Reals], Reals], coding: Coding
) -> Tensor:
    """Of codes that start at their zero."""
    last = x.codes.count - 1
    bits = (last // _SEGMENTS).bit_length()
    reals = (np.arange((last >> bits) + 1 + bool(bits)) << bits) * x.codes.scale
    table = codes_of(curve(reals), coding)
    return builder.add(ops.Lookup, [x], None, coding, table=table, step_bits=bits)


def _standardised(builder: GraphBuilder, x: Tensor) -> Tensor:
    """Each sample's features, less their mean and over their deviation, plus the log of that.

    They then have a known size, whatever the model and the data, so one rate suits them all. They
    also lose what every sample has in common, which would slow learning many times over. The
    logarithm keeps apart classes that differ only in strength.
    """

    def add(kind: Any, inputs: list[Tensor], size: int, coding: Coding, **fields: Any) -> Tensor:
        real = kind(tuple(inputs), Tensor("", (size,)), **fields)
        return add_integer(builder, real, inputs, coding)

    low, high = x.codes.span
    span, step = high - low, (high - low) / _FINE
    mean = add(ops.Mean, [x], 1, Coding(step, round(-low / step), 0, _FINE), axes=(0,))
    centred = add(ops.Add, [x, mean], x.size, Coding(step, 0, -_FINE, _FINE), subtracts=True)
    above = recoded(builder, centred, Coding(step, 0, 0, _FINE))
    # The mean of what is above the mean is half of the deviation.
    half = add(ops.Mean, [above], 1, Coding(step / 4, 0, 0, _FINE - 1), axes=(0,))

    def deviation(halves: Any) -> Any:
        return 2 * halves + _LEAST_DEVIATION * span

    def doublings(halves: Reals) -> Reals:
        return np.log2(deviation(halves) / (_USUAL_DEVIATION * span))

    gains = Coding(_DEVIATION / deviation(0) / 32767, 0, 0, 32767)
    gain = _looked_up(builder, half, lambda halves: _DEVIATION / deviation(halves), gains)
    level = _looked_up(builder, half, lambda halves: _DOUBLING * doublings(halves), STANDARD)
    scaled = add(ops.Multiply, [centred, gain], x.size, STANDARD)
    return add(ops.Add, [scaled, level], x.size, STANDARD)


def features_of_noise(frozen: GraphModel) -> Reals:
    """[row, feature]. With no data, these show how much of their codes the features use."""
    quantise = frozen.graph.operations[0]
    assert isinstance(quantise, ops.Quantise)
    lows, highs = input_ends(quantise)
    middles = np.where((lows < 0) & (highs > 0), 0, (lows + highs) / 2)
    reaches = np.minimum(highs - middles, middles - lows) * _LOUDNESSES[:, None]
    noise = np.random.RandomState(0).uniform(-1, 1, reaches.shape)  # alike in every NumPy
    return frozen.run(middles + reaches * noise, frozen.output_codes).astype(float)


def fingerprint(frozen: GraphModel) -> str:
    """Tells one frozen graph from another, by its numbers and not by its file's format."""
    digest = hashlib.sha256()
    for operation in frozen.graph.operations:
        names = "scales", "zeros", "values", "weights", "biases", "slopes", "table", "limits"
        factors = getattr(getattr(operation, "scaling", None), "factors", ())
        for numbers in operation.output.shape, factors, *(getattr(operation, n, ()) for n in names):
            digest.update(np.asarray(numbers, "<f8").tobytes())
    return digest.hexdigest()[:12]
