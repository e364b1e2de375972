"""What each operation of a graph model means, in NumPy, for many rows at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from host_tools.graph import operations as ops
from host_tools.graph.dense.evaluator import softmax_in_4096ths
from host_tools.graph.scaling import Scaling, high_product, rounded, rounded_shift
from host_tools.graph.tensors import Graph, Integers, Operation, Tensor

EXACT_IN_SINGLE = 2**24  # a larger reading keeps all its bits
FIRST_ESTIMATE, FIRST_SLOPE = round(48 / 17 * 2**29), round(-32 / 17 * 2**29)  # of a reciprocal


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf

    return erf(x)


CURVES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "erf": lambda x, _: _erf(x),
    "exp": lambda x, _: np.exp(x),
    "gelu": lambda x, _: x * (1 + _erf(x / np.sqrt(2))) / 2,
    "gelu_tanh": lambda x, _: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
    "hard_swish": lambda x, _: x * np.clip(x + 3, 0, 6) / 6,
    "log": lambda x, _: np.log(x),
    "log_sigmoid": lambda x, _: -np.logaddexp(0, -x),
    "mish": lambda x, _: x * np.tanh(np.logaddexp(0, x)),
    "power": lambda x, exponent: x**exponent,
    "sigmoid": lambda x, _: sigmoid(x),
    "softplus": lambda x, _: np.logaddexp(0, x),
    "step": np.heaviside,
    "swish": lambda x, _: x * sigmoid(x),
    "tanh": lambda x, _: np.tanh(x),
}


def evaluate(graph: Graph, rows: np.ndarray) -> dict[Tensor, np.ndarray]:
    """Every tensor of the graph, as [row, ...], for finite readings as [row, input]."""
    values = {graph.input: np.asarray(rows, float).reshape(-1, *graph.input.shape)}
    for operation in graph.operations:
        result = apply(operation, *(values[x] for x in operation.inputs))
        values[operation.output] = np.broadcast_to(result, (len(rows), *result.shape[1:]))
    return values


def apply(operation: Operation, *inputs: np.ndarray) -> np.ndarray:
    """One operation, on [row, ...]. Codes are int64, and real numbers are doubles."""
    output = operation.output
    if isinstance(operation, ops.Move):
        result = _moved(operation, *inputs)
    elif isinstance(operation, ops.Scaled):
        centred = (x - _zero(tensor) for x, tensor in zip(inputs, operation.inputs, strict=True))
        result = _scaled(operation, *centred) + _zero(output)
    else:
        result = _other(operation, *inputs)
    if isinstance(operation, ops.Limited):
        result = result.clip(*operation.limits)
    if output.coding:
        result = result.clip(output.coding.low, output.coding.high).astype(np.int64)
    return result.reshape(-1, *output.shape)


def _zero(tensor: Tensor) -> int:
    return tensor.coding.zero if tensor.coding else 0


def _moved(operation: ops.Move, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
    shape = operation.output.shape
    match operation:
        case ops.Reshape():
            return x
        case ops.Transpose(order=order):
            return x.transpose(0, *(axis + 1 for axis in order))
        case ops.Slice(starts=starts, steps=steps):
            runs = zip(starts, steps, shape, strict=True)
            return x[np.ix_(np.arange(len(x)), *(at + step * np.arange(n) for at, step, n in runs))]
        case ops.Take(channels=channels):
            return x[..., channels]
        case ops.Pad(before=before, value=value):
            ends = [(b, n - b - had) for b, n, had in zip(before, shape, x.shape[1:], strict=True)]
            return np.pad(x, [(0, 0), *ends], constant_values=value)
        case ops.Concatenate(axis=axis):
            return np.concatenate([x, *others], axis + 1)
    raise NotImplementedError(operation)


def _scaled(operation: ops.Scaled, x: np.ndarray, y: Any = None) -> np.ndarray:
    match operation:
        case ops.Clip():
            result = x
        case ops.Weighted(biases=biases):
            result = _products(operation, x).astype(x.dtype) + biases
        case ops.Mean(axes=axes):
            reduce = np.sum if operation.output.coding else np.mean
            result = reduce(x, tuple(axis + 1 for axis in axes))
        case ops.Add(lift=lift, alignments=alignments):
            if alignments:
                x, y = alignments[0](x << lift), alignments[1](y << lift)
            result = x - y if operation.subtracts else x + y
        case ops.Multiply():
            result = x * y
        case ops.Prelu(slopes=slopes, below=below):
            return np.where(x < 0, _times(below, x * slopes), _times(operation.scaling, x))
        case _:
            raise NotImplementedError(operation)
    return _times(operation.scaling, result)


def _times(scaling: Scaling | None, x: np.ndarray) -> np.ndarray:
    return scaling(x) if scaling else x


def _products(operation: ops.Weighted, x: np.ndarray) -> np.ndarray:
    # Doubles hold every whole sum exactly, and NumPy multiplies those much faster.
    x, weights = x.astype(float), operation.weights.astype(float)
    if isinstance(operation, ops.Convolution):
        return np.tensordot(_windows(operation, x, 0), weights, ((4, 5, 3), (1, 2, 3)))
    if isinstance(operation, ops.Depthwise):
        if len(weights) > x.shape[-1]:
            x = x.repeat(len(weights) // x.shape[-1], axis=-1)
        units_last = np.ascontiguousarray(weights.transpose(1, 2, 0))  # as in x, which is faster
        return np.einsum("nyxuij,iju->nyxu", _windows(operation, x, 0), units_last)
    return x @ weights.T


def _windows(operation: Any, x: np.ndarray, filler: float) -> np.ndarray:
    """[sample, row, column, channel, the window's row, its column]."""
    window, (rows, columns, _) = operation.window, operation.output.shape
    padding = window.padding(x.shape[1:], operation.output.shape)
    padded = np.pad(x, [(0, 0), *padding], constant_values=filler)
    (down, across), (gap_down, gap_across) = window.strides, window.dilations
    every = sliding_window_view(padded, window.reach, axis=(1, 2))
    return every[:, ::down, ::across, :, ::gap_down, ::gap_across][:, :rows, :columns]


def taps_inside(operation: ops.AveragePool) -> Integers:
    """[row, column, 1]: how many of each window's taps are not padding."""
    ones = np.ones((1, *operation.inputs[0].shape[:2], 1), np.int64)
    return _windows(operation, ones, 0).sum(axis=(4, 5))[0]


def _other(operation: Operation, x: Any = None) -> np.ndarray:
    match operation:
        case ops.Constant(values=values):
            return values
        case ops.Quantise(scales=scales, zeros=zeros):
            return rounded(quotient(x, scales)) + zeros
        case ops.Dequantise(scales=scales, zeros=zeros):
            return (x - zeros) * scales
        case ops.MaxPool():
            return _windows(operation, x.astype(float), -np.inf).max(axis=(4, 5))
        case ops.AveragePool():
            means = _windows(operation, x, 0).sum(axis=(4, 5)) / taps_inside(operation)
            return rounded(means) if operation.output.coding else means
        case ops.Curve(name=name, parameter=parameter):
            return CURVES[name](x, parameter)
        case ops.Lookup(table=table, step_bits=bits):
            at, rest = divmod(x - operation.inputs[0].codes.low, 2**bits)
            return interpolated(table[at], table[at + 1], rest, bits) if bits else table[at]
        case ops.Softmax(scaling=None):
            powers = np.exp(x - x.max(axis=-1, keepdims=True))
            return powers / powers.sum(axis=-1, keepdims=True)
        case ops.Softmax(scaling=Scaling() as scaling):
            return softmax_in_4096ths(scaling(x.max(axis=-1, keepdims=True) - x))
        case ops.TableSoftmax(exponentials=exponentials):
            shares = _in_256ths(exponentials[x.max(axis=-1, keepdims=True) - x])
            return shares + operation.output.codes.low
    raise NotImplementedError(operation)


def quotient(x: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """x / scale as a board works it out: in single precision, wherever that holds a whole x."""
    x = np.clip(x, -1e18, 1e18)
    with np.errstate(over="ignore"):
        single = x.astype(np.float32) / scales.astype(np.float32)
    return np.where(abs(x) <= EXACT_IN_SINGLE, single, x / scales).clip(-1e18, 1e18)


def interpolated(first: Any, second: Any, rest: Any, bits: int) -> Any:
    """The lowering traces this."""
    return ((second - first) * rest + (1 << bits >> 1) >> bits) + first


def _in_256ths(powers: Integers) -> Integers:
    total = rounded_shift(powers, 12).sum(axis=-1, keepdims=True)  # in which 1 is 2 ** 19
    length = np.frexp(total)[1].astype(np.int64)
    inverse = np.minimum(2 * _reciprocal(total << 31 - length), 2**31 - 1)
    return rounded_shift(high_product(inverse, powers), length + 3)


def _reciprocal(half: Integers) -> Integers:
    """Newton's third estimate of 1 / half, in which 1 is 2 ** 29. In `half`, 1 is 2 ** 31."""
    estimate = high_product(half, FIRST_SLOPE) + FIRST_ESTIMATE
    for _ in range(3):
        error = 2**29 - high_product(half, estimate)
        estimate = estimate + (high_product(estimate, error) << 2)
    return estimate
