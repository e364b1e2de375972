"""Normalising by a variance, whose range is the square of what its codes can hold."""

import math
from typing import TypeGuard

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.tensors import Graph, Operation, Tensor

_DEPTH = 3  # of the sums that make up a variance
_LEAST_SIZE = 1e-3  # where the model adds nothing to a variance


def with_scaled_variances(graph: Graph) -> Graph | None:
    """The same function, with numbers brought near to 1 before they are squared for a variance.

    1 / sqrt(mean(x ** 2) + e) is g / sqrt(mean((g * x) ** 2) + e * g * g) for any positive g, so
    the rounding of g cancels. The tensors that remain are the graph's own. None if it has no such
    variance.
    """
    builder, has_changed = GraphBuilder(graph.input), False
    for operation in graph.operations:
        if result := _inverse_deviation(builder, operation):
            operation, has_changed = ops.Reshape((result,), operation.output), True
        builder.makers[operation.output] = operation
    return builder.graph(graph.output) if has_changed else None


def _inverse_deviation(builder: GraphBuilder, operation: Operation) -> Tensor | None:
    variance = _base(operation, -0.5)
    if root := _base(operation, -1):
        variance = _base(_maker(builder, root), 0.5)
    terms = _terms(builder, variance) if variance else []
    if not variance or any(term.output.size not in (1, variance.size) for term in terms):
        return None
    for mean in terms:
        if isinstance(mean, ops.Mean) and mean.output.size == variance.size:
            x = _base(_maker(builder, mean.inputs[0]), 2)
            if x and mean.limits == NO_LIMITS:
                return _scaled(builder, x, mean, variance)
    return None


def _scaled(builder: GraphBuilder, x: Tensor, mean: ops.Mean, variance: Tensor) -> Tensor:
    """`mean` is that of the squares of `x`."""
    x = builder.reshape(x, mean.inputs[0].shape)
    shape = [1 if axis in mean.axes else length for axis, length in enumerate(x.shape)]

    def mean_of(y: Tensor) -> Tensor:
        return builder.reshape(builder.mean(y, mean.axes), shape)

    def times(a: Tensor, b: Tensor) -> Tensor:
        return builder.combine(ops.Multiply, a, b)

    def scaled(y: Tensor, depth: int = _DEPTH) -> Tensor:
        maker = _maker(builder, y)
        if maker is mean:
            return mean_of(builder.curve(times(x, gain), "power", 2))
        if depth and _is_sum(maker):
            a, b = (scaled(term, depth - 1) for term in maker.inputs)
            return builder.combine(ops.Add, a, b, subtracts=maker.subtracts, limits=maker.limits)
        return times(times(gain, builder.reshape(y, shape if y.size > 1 else least.shape)), gain)

    constants = (term for term in _terms(builder, variance) if isinstance(term, ops.Constant))
    added = sum(abs(constant.values).max() for constant in constants)
    least = builder.constant(np.full([1] * len(shape), np.sqrt(added) or _LEAST_SIZE))
    size = mean_of(builder.prelu(x, -1))
    gain = builder.curve(builder.combine(ops.Add, size, least), "power", -1)
    return times(builder.curve(scaled(variance), "power", -0.5), gain)


def _base(operation: Operation | None, exponent: float) -> Tensor | None:
    """What it raises to this power, if that is what it does."""
    if isinstance(operation, ops.Curve) and operation.name == "power":
        return operation.inputs[0] if operation.parameter == exponent else None
    is_square = isinstance(operation, ops.Multiply) and operation.limits == NO_LIMITS
    if operation and is_square and exponent == 2 and len(set(operation.inputs)) == 1:
        return operation.inputs[0]
    return None


def _maker(builder: GraphBuilder, x: Tensor) -> Operation | None:
    maker = builder.makers.get(x)
    return _maker(builder, maker.inputs[0]) if isinstance(maker, ops.Reshape) else maker


def _is_sum(operation: Operation | None) -> TypeGuard[ops.Add]:
    """Whether it is one that scales as its terms do."""
    return isinstance(operation, ops.Add) and operation.limits in (NO_LIMITS, (0, math.inf))


def _terms(builder: GraphBuilder, x: Tensor, depth: int = _DEPTH) -> list[Operation]:
    maker = _maker(builder, x)
    if depth and _is_sum(maker):
        return [term for y in maker.inputs for term in _terms(builder, y, depth - 1)]
    return [maker or ops.Reshape((x,), x)]
