"""What more than one importer spells out in the operations of a graph."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.tensors import Tensor

_FAR = 256  # beyond this, taking a bound away and adding it again costs a float its precision


def axis_of(shape: Sequence[int], axis: int) -> int:
    """Counted from the start."""
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"shape {list(shape)} has no axis {axis}")
    return axis % len(shape)


def times(builder: GraphBuilder, x: Tensor, gain: ArrayLike) -> Tensor:
    return (
        x if np.array_equal(gain, 1) else builder.combine(ops.Multiply, x, builder.constant(gain))
    )


def taken(builder: GraphBuilder, x: Tensor, axis: int, places: ArrayLike) -> Tensor:
    """Along any axis."""
    order = [*range(len(x.shape))]
    order[axis], order[-1] = order[-1], order[axis]
    return builder.transpose(builder.take(builder.transpose(x, order), places), order)


def clamped(builder: GraphBuilder, a: Tensor, b: Tensor, is_maximum: bool) -> Tensor | None:
    """The higher or the lower of two tensors, if either is one constant throughout."""
    for x, other in (a, b), (b, a):
        maker = builder.makers.get(other)
        is_within = np.broadcast_shapes(x.shape, other.shape) == x.shape
        if isinstance(maker, ops.Constant) and is_within and np.unique(maker.values).size == 1:
            return _held(builder, x, maker.values.flat[0].item(), is_maximum)
    return None


def extreme(builder: GraphBuilder, a: Tensor, b: Tensor, is_maximum: bool) -> Tensor:
    """The higher of two real tensors, as b + relu(a - b), or the lower.

    A constant is best as b, which leaves a plain stack of steps, unless it is far out of reach.
    """
    if result := clamped(builder, a, b, is_maximum):
        return result
    if isinstance(builder.makers.get(a), ops.Constant):
        a, b = b, a
    bound = builder.makers.get(b)
    if isinstance(bound, ops.Constant) and (bound.values * (-1 if is_maximum else 1)).max() > _FAR:
        a, b = b, a
    excess = _held(builder, builder.combine(ops.Add, a, b, subtracts=True), 0, is_maximum)
    return builder.combine(ops.Add, excess, b)


def _held(builder: GraphBuilder, x: Tensor, bound: float, is_maximum: bool) -> Tensor:
    return builder.clip(x, *((bound, math.inf) if is_maximum else (-math.inf, bound)))
