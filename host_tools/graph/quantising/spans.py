"""The values that each tensor of a real graph can usefully hold, whatever the data."""

import math

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.evaluator import CURVES
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.tensors import Graph, Tensor

_FLAT_BEYOND = {"sigmoid": 17, "tanh": 9}  # either way, to single precision


def useful_spans(graph: Graph, kept_whole: set[Tensor]) -> dict[Tensor, tuple[float, float]]:
    """As the possible ones, but what only a sigmoid or a tanh reads ends where that is flat."""
    spans = _possible_spans(graph)
    for curve in graph.operations:
        if isinstance(curve, ops.Curve) and (reach := _FLAT_BEYOND.get(curve.name)):
            (x,) = curve.inputs
            if x not in kept_whole and graph.readers(x) == [curve]:
                low, high = np.clip(spans[x], -reach, reach)
                spans[x] = low, high
    return spans


def _possible_spans(graph: Graph) -> dict[Tensor, tuple[float, float]]:
    """Where each tensor's values must lie, whatever the input."""
    spans = {graph.input: NO_LIMITS}
    for operation in graph.operations:
        lows, highs = zip(*(spans[x] for x in operation.inputs), NO_LIMITS[::-1], strict=True)
        low, high = NO_LIMITS
        if isinstance(operation, ops.Move | ops.MaxPool | ops.AveragePool | ops.Mean | ops.Clip):
            added = [operation.value] if isinstance(operation, ops.Pad) else []
            low, high = min(*lows, *added), max(*highs, *added)
        elif isinstance(operation, ops.Add | ops.Multiply) and min(lows) >= 0:
            low = -math.inf if getattr(operation, "subtracts", False) else 0
        elif isinstance(operation, ops.Softmax):
            low, high = 0, 1
        elif isinstance(operation, ops.Curve):
            low, high = _span_of(operation)
        if isinstance(operation, ops.Limited):
            low, high = np.clip([low, high], *operation.limits)
        spans[operation.output] = low, high
    return spans


def _span_of(curve: ops.Curve) -> tuple[float, float]:
    if curve.name in ("log", "power"):
        return NO_LIMITS
    values = CURVES[curve.name](np.linspace(-40, 40, 8001), curve.parameter)
    low, high = values.min(), values.max()  # a curve that gets past 2 goes on for ever
    return low if low > -2 else -math.inf, high if high < 2 else math.inf
