"""What each operation of an integer network means, in NumPy, for many rows at once."""

from typing import Any

import numpy as np

from host_tools.graph.dense import operations as ops
from host_tools.graph.tensors import Graph, Integers, Operation, Tensor
from micronn_kernels import decay
from micronn_precise import squash


def evaluate(graph: Graph, rows: np.ndarray) -> dict[Tensor, Integers]:
    """Every tensor of the graph, as [row, place], for finite readings as [row, input]."""
    values = {graph.input: rows}
    for operation in graph.operations:
        values[operation.output] = _apply(operation, *(values[x] for x in operation.inputs))
    return values


def _apply(operation: Operation, x: np.ndarray) -> Integers:
    high = 2**operation.output.bits - 1
    match operation:
        case ops.Scale(centres=centres, zooms=zooms):
            x = x.astype(float).clip(-1e30, 1e30)
            x = np.where(x % 1 > 0, x.astype(np.float32), x)  # as a board holds it
            return (np.floor(np.ldexp(x, zooms)) - centres).clip(-1 - high, high).astype(np.int64)
        case ops.Dense(weights=weights):
            # Doubles hold every sum exactly, and NumPy multiplies those much faster.
            return (x @ weights.T.astype(float)).astype(np.int64)
        case ops.PreciseDense(weights=weights, fine=fine, split=split, dropped=dropped):
            values, sums = (x >> split, x & 2**split - 1), []
            for unit, row in enumerate(weights):
                fine_row = None if fine is None else fine[unit]
                sums.append(precise_product(row, fine_row, *values, dropped).sum(axis=1))
            return np.column_stack(sums)
        case ops.PreciseRescale(biases=biases, activation=activation):
            x, (right, highs, left) = x + biases, operation.steps
            below = {"linear": x, "relu": 0, "leaky_relu": hundredth(x)}[activation]
            return (np.where(x < 0, below, x) >> right).clip(-1 - highs, highs) << left
        case ops.Rescale(biases=biases, shifts=shifts):
            return x + biases >> shifts
        case ops.Saturate(activation="leaky_relu"):
            leak = np.where(x > -99 * high, x * 41 + 2048 >> 12, -1 - high)
            return np.where(x < 0, leak, np.minimum(x, high))
        case ops.Saturate(activation=activation):
            return x.clip(0 if activation == "relu" else -1 - high, high)
        case ops.Squash(activation=activation, point=point):
            small = 0 if activation == "step" else _decay(abs(x))
            below = (small << 15) // (small + 16384)
            sigmoid = np.where(x > 0, 32768 - below, below)
            return (
                (2 * sigmoid - 32768 if activation == "tanh" else sigmoid) >> 14 - point
            ) + 1 >> 1
        case ops.PreciseSquash(activation=activation):
            return precise_curve(activation, x)
        case ops.Choose():
            return x.argmax(axis=1, keepdims=True) if x.shape[1] > 1 else (x > 0).astype(np.int64)
        case ops.Softmax():
            return softmax_in_4096ths(x.max(axis=1, keepdims=True) - x)
        case ops.Offset(offsets=offsets):
            return x + offsets
    raise NotImplementedError(operation)


def precise_product(weight: Any, fine: Any, value: Any, fine_value: Any, dropped: int) -> Any:
    """One term of a PreciseDense. The lowering traces this, and `hundredth`."""
    low = weight * fine_value + 8192
    if fine is not None:
        low = fine * value + low
    return weight * value + (low >> 14) + (1 << dropped >> 1) >> dropped


def precise_curve(activation: str, x: Any) -> Any:
    """The engine's own sigmoid or tanh. The lowering traces this."""
    values = [x]
    squash(values, 0, 1, activation == "tanh", 0)
    return values[0]


def hundredth(x: Any) -> Any:
    """A leaky ReLU's leak, in two parts that each stay within 31 bits."""
    return (x >> 14) * 10486 + ((x & 16383) * 10486 >> 14) >> 6


def softmax_in_4096ths(gaps: Integers) -> Integers:
    """Along the last axis, from each score's gap to the highest."""
    shares = _decay(gaps)
    total = shares.sum(axis=-1, keepdims=True)
    return ((shares << 12) + (total >> 1)) // total


def _decay(powers: Integers) -> Integers:
    return decay(1, 0, [np.minimum(powers, 65535)])
