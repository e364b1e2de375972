"""Checks that a graph agrees with itself, so that code compiled from it stays in its buffers."""

import math

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import MAX_AXES, MAX_OPERATIONS, MAX_TENSOR_VALUES
from host_tools.graph.evaluator import CURVES
from host_tools.graph.scaling import Scaling
from host_tools.graph.shapes import always_meets
from host_tools.graph.tensors import Graph, Operation, Tensor

MAX_GRAPH_VALUES = 100_000_000  # in all the tensors together
_MAX_WINDOW_VALUES = 200_000_000  # that one operation's windows hold
_WORD = 2**31


def check_graph(graph: Graph) -> None:
    """Raise ValueError, with the operation at fault, unless the graph is sound."""
    _need(0 < len(graph.operations) <= MAX_OPERATIONS, "it has no operations, or too many")
    _check_tensor(graph.input)
    known = {graph.input}
    for operation in graph.operations:
        try:
            _need(known.issuperset(operation.inputs), "it reads a tensor that is not there yet")
            _need(operation.output not in known, "it writes a tensor twice")
            _check_tensor(operation.output)
            _check_operation(operation)
        except ValueError as error:
            raise ValueError(f"operation {operation.output.name!r:.40}: {error}") from None
        known.add(operation.output)
    is_framed = graph.output is graph.operations[-1].output and not graph.choice
    _need(is_framed, "its last operation does not give its output")
    _need(not graph.input.coding and not graph.output.coding, "its input or output is not real")
    _need(graph.readers(graph.input), "its input is not used")
    _need(len({tensor.name for tensor in known}) == len(known), "two tensors have one name")
    total = sum(tensor.size for tensor in known)
    _need(total <= MAX_GRAPH_VALUES, f"it is over the limit of {MAX_GRAPH_VALUES:,} values")


def _need(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _check_tensor(tensor: Tensor) -> None:
    is_shaped = 1 <= len(tensor.shape) <= MAX_AXES and min(tensor.shape) > 0
    _need(is_shaped and tensor.size <= MAX_TENSOR_VALUES, "a tensor is empty or too large")
    _need(not tensor.bits, "a tensor belongs to a dense network")
    if coding := tensor.coding:
        _need(0 < coding.scale < math.inf, "a scale is not a positive number")
        _need(coding.low <= coding.zero <= coding.high, "a zero is not among the codes")
        fits = 1 < coding.count <= 2**16 and max(-coding.low, coding.high) < 2**16
        _need(fits, "its codes do not fit 16 bits")


def _check_operation(operation: Operation) -> None:
    inputs, output = operation.inputs, operation.output
    counts = {ops.Constant: 0, ops.Add: 2, ops.Multiply: 2, ops.Concatenate: len(inputs) or 1}
    _need(len(inputs) == counts.get(type(operation), 1), "it has the wrong number of inputs")
    takes_codes = bool(output.coding) != isinstance(operation, ops.Quantise | ops.Dequantise)
    _need(all(bool(x.coding) == takes_codes for x in inputs), "it mixes codes and real numbers")
    if isinstance(operation, ops.Move | ops.MaxPool | ops.AveragePool) and output.coding:
        codes = {(x.codes.zero, x.codes.low, x.codes.high) for x in (*inputs, output)}
        _need(len(codes) == 1, "it cannot change the coding")
    if isinstance(operation, ops.Limited):
        _check_limits(operation)
    if isinstance(operation, ops.Move):
        _need(_move_fits(operation), "its shapes do not fit")
    elif isinstance(operation, ops.Scaled):
        _need(_scaled_fits(operation), "its shapes do not fit")
        _check_scaling(operation.scaling, output)
    elif isinstance(operation, ops.MaxPool | ops.AveragePool):
        _check_pool(operation)
    elif isinstance(operation, ops.Constant):
        _need(operation.values.shape == output.shape, "its shapes do not fit")
        _check_values(operation.values, output)
    else:
        _need(inputs[0].shape == output.shape, "its shapes do not fit")
        _check_mapping(operation)


def _check_numbers(values: np.ndarray, whole: object, low: int = -_WORD, end: int = _WORD) -> None:
    _need(values.size and (values.dtype.kind == "i") == bool(whole), "an array has the wrong type")
    _need(np.isfinite(values).all(), "it holds NaN or infinity")
    _need(not whole or low <= values.min() <= values.max() < end, "a number is out of range")


def _check_values(values: np.ndarray, tensor: Tensor) -> None:
    """Numbers that the tensor itself may hold."""
    ends = (tensor.coding.low, tensor.coding.high + 1) if tensor.coding else ()
    _check_numbers(values, tensor.coding, *ends)


def _check_by_channel(values: np.ndarray, tensor: Tensor, whole: bool = False) -> None:
    _need(values.shape in ((), (1,), tensor.shape[-1:]), "its numbers do not fit its channels")
    _check_numbers(values, whole)


def _check_limits(operation: ops.Limited) -> None:
    low, high = operation.limits
    _need(low <= high and low < math.inf and high > -math.inf, "its limits are out of order")
    if coding := operation.output.coding:
        are_whole = all(math.isinf(limit) or limit == int(limit) for limit in (low, high))
        _need(are_whole and low <= coding.high and high >= coding.low, "its limits are not codes")


def _check_scaling(scaling: Scaling | None, output: Tensor) -> None:
    if scaling:
        _need(output.coding, "only codes are scaled")
        _need(0 <= scaling.spare_bits <= scaling.rounds_twice, "a factor has too few bits")
        _check_by_channel(scaling.factors, output)
        _need(0 <= scaling.factors.min() <= scaling.factors.max() < _WORD, "a factor is too large")


def _move_fits(move: ops.Move) -> bool:
    source, shape = move.inputs[0].shape, move.output.shape
    if isinstance(move, ops.Reshape):
        return math.prod(source) == math.prod(shape)
    if any(len(x.shape) != len(shape) for x in move.inputs):
        return False
    match move:
        case ops.Transpose(order=order):
            is_order = sorted(order) == list(range(len(shape)))
            return is_order and shape == tuple(source[axis] for axis in order)
        case ops.Slice(starts=starts, steps=steps) if len(starts) == len(steps) == len(shape):
            runs = zip(starts, steps, shape, source, strict=True)
            return all(
                step and 0 <= at < had and 0 <= at + step * (n - 1) < had
                for at, step, n, had in runs
            )
        case ops.Take(channels=channels):
            _check_numbers(channels, True, 0, source[-1])
            return channels.ndim == 1 and shape == (*source[:-1], len(channels))
        case ops.Pad(before=before, value=value) if len(before) == len(shape):
            is_code = move.output.coding and float(value).is_integer()
            _check_values(np.array(int(value) if is_code else float(value)), move.output)
            return all(0 <= b <= n - had for b, n, had in zip(before, shape, source, strict=True))
        case ops.Concatenate(axis=axis) if 0 <= axis < len(shape):
            others = {x.shape[:axis] + x.shape[axis + 1 :] for x in (*move.inputs, move.output)}
            return len(others) == 1 and sum(x.shape[axis] for x in move.inputs) == shape[axis]
    return False


def _scaled_fits(operation: ops.Scaled) -> bool:
    output, source = operation.output, operation.inputs[0].shape
    match operation:
        case ops.Weighted():
            return _weights_fit(operation)
        case ops.Mean(axes=axes):
            are_adjacent = bool(axes) and axes == tuple(range(len(source)))[axes[0] :][: len(axes)]
            rest = tuple(n for axis, n in enumerate(source) if axis not in axes)
            is_by_channel = operation.scaling and operation.scaling.factors.size > 1
            _need(
                not (is_by_channel and len(source) - 1 in axes), "it scales channels that it joins"
            )
            return are_adjacent and output.shape == (rest or (1,))
        case ops.Add(lift=lift, alignments=alignments):
            is_aligned = len(alignments) == 2 and 0 <= lift < 31
            _need(is_aligned or not (alignments or lift), "its inputs are not aligned")
            for alignment, x in zip(alignments, operation.inputs, strict=False):
                _check_scaling(alignment, x)
        case ops.Prelu(slopes=slopes, below=below):
            _check_numbers(slopes, output.coding, -(2**16), 2**16)
            _check_scaling(below, output)
            return source == output.shape == _broadcast(source, slopes.shape)
    return output.shape == _broadcast(*(x.shape for x in operation.inputs))


def _broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    if len(set(map(len, shapes))) > 1:
        return None
    sides = [set(lengths) - {1} or {1} for lengths in zip(*shapes, strict=True)]
    return tuple(map(max, sides)) if max(map(len, sides)) == 1 else None


def _weights_fit(operation: ops.Weighted) -> bool:
    *places, channels = operation.inputs[0].shape
    output, units = operation.output, operation.output.shape[-1]
    _check_numbers(operation.weights, output.coding, -(2**15), 2**15)
    _check_numbers(operation.biases, output.coding)
    if isinstance(operation, ops.Convolution):
        _check_window(operation, operation.window, channels)
        fits = operation.weights.shape == (units, *operation.window.size, channels)
    elif isinstance(operation, ops.Depthwise):
        _check_window(operation, operation.window, units)
        fits = operation.weights.shape == (units, *operation.window.size) and not units % channels
    else:
        fits = operation.weights.shape == (units, channels) and output.shape == (*places, units)
    return fits and operation.biases.shape == (units,)


def _check_window(operation: Operation, window: ops.Window, channels: int) -> None:
    source, shape = operation.inputs[0].shape, operation.output.shape
    _need(len(source) == len(shape) == 3, "a window needs rows, columns and channels")
    steps = *window.size, *window.strides, *window.dilations
    is_sound = 0 < min(steps) <= max(steps) <= MAX_TENSOR_VALUES and min(window.before) >= 0
    _need(is_sound, "its window has an impossible size, stride, dilation or padding")
    sides = zip(source[:2], window.padding(source, shape), strict=False)
    padded = channels * math.prod(n + sum(ends) for n, ends in sides)
    gathered = channels * math.prod((*shape[:2], *window.size))
    is_small = padded <= 4 * MAX_TENSOR_VALUES and gathered <= _MAX_WINDOW_VALUES
    _need(is_small, "its window or its padding is too large")


def _check_pool(pool: ops.MaxPool | ops.AveragePool) -> None:
    source, shape, window = pool.inputs[0].shape, pool.output.shape, pool.window
    _check_window(pool, window, source[-1])
    _need(source[-1] == shape[-1], "its shapes do not fit")
    _need(always_meets(window, source, shape), "one of its windows holds only padding")


def _check_mapping(operation: Operation) -> None:
    """An operation whose output has the shape of its input."""
    (source,), output = operation.inputs, operation.output
    match operation:
        case ops.Quantise(scales=scales, zeros=zeros):
            _need(output.coding, "it gives no codes")
            _check_by_channel(scales, output)
            _check_by_channel(zeros, output, whole=True)
            _need(1e-37 < scales.min() <= scales.max() < 1e37, "a scale does not fit a float")
        case ops.Dequantise(scales=scales, zeros=zeros):
            _need(source.coding, "it takes no codes")
            _check_by_channel(scales, output)
            _check_by_channel(zeros.astype(float), output)
        case ops.Curve(name=name, parameter=parameter):
            _need(not output.coding, "it needs real numbers")
            _need(name in CURVES and math.isfinite(parameter), "its function is unknown")
        case ops.Lookup(table=table, step_bits=bits):
            _need(output.coding and 0 <= bits <= 16, "it needs codes, and a step within them")
            _check_values(table, output)
            needed = (source.codes.count - 1 >> bits) + 1 + (bits > 0)
            _need(table.ndim == 1 and len(table) >= needed, "its table is too short")
        case ops.Softmax(scaling=scaling):
            _need(bool(scaling) == bool(output.coding), "it needs a scaling exactly on codes")
            _check_scaling(scaling, output)
            if scaling:
                ends = output.codes.low, output.codes.high, scaling.factors.size
                _need(ends == (0, ops.SOFTMAX_ONE, 1), "it has the wrong coding")
        case ops.TableSoftmax(exponentials=powers):
            _need(output.coding and output.codes.count == 256, "it gives bytes")
            _check_numbers(powers, True, 0)
            _need(powers.ndim == 1 and len(powers) >= source.codes.count, "its table is too short")
            _need(powers.max() == powers[0] >= 2**30, "its table does not start at 1")
        case _:
            raise ValueError("it is of an unknown kind")
