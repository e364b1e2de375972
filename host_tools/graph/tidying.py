"""Makes an imported integer graph cheaper, and fit for a board, without changing any code."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.lookups import merge_lookups
from host_tools.graph.scaling import Scaling
from host_tools.graph.tensors import Graph, Integers, Operation, Tensor
from host_tools.graph.weights import sum_range

_STEPS_BACK = 8
_STEP_BITS = 21  # 256 steps of so many bits stay within LARGEST_SUM


def tidy(graph: Graph) -> Graph:
    """Raise ValueError if a sum could pass LARGEST_SUM."""
    graph = merge_lookups(graph)
    builder = GraphBuilder(graph.input)
    new = {graph.input: graph.input}
    readers = Counter(x for operation in graph.operations for x in operation.inputs)
    for operation in graph.operations:
        inputs = [new[x] for x in operation.inputs]
        if operation.output.coding and isinstance(operation, ops.Weighted | ops.Mean):
            operation = _with_small_sums(operation)
        if isinstance(operation, ops.Convolution | ops.Depthwise):
            result = _absorb_padding(builder, operation, inputs[0])
        elif isinstance(operation, ops.Dense) and len(inputs[0].shape) == 1:
            result = _absorb_order(builder, operation, inputs[0])
        elif isinstance(operation, ops.Transpose):
            result = _without_round_trip(builder, builder.copy(operation, inputs))
        elif isinstance(operation, ops.Reshape):
            result = builder.reshape(inputs[0], operation.output.shape)
        elif isinstance(operation, ops.Slice) and readers[operation.inputs[0]] == 1:
            result = _absorb_crop(builder, operation, inputs[0])
        else:
            result = builder.copy(operation, inputs)
        new[operation.output] = result
    return builder.graph(new[graph.output])


def _earlier_orders(
    builder: GraphBuilder, x: Tensor
) -> Iterator[tuple[Tensor, Integers, list[ops.Lookup]]]:
    """Back over each transpose: its input, where x's numbers are in that, and the tables since."""
    places, tables = np.arange(x.size), list[ops.Lookup]()
    for _ in range(_STEPS_BACK):
        maker = builder.makers.get(x)
        if not isinstance(maker, ops.Lookup | ops.Reshape | ops.Transpose):
            return
        (x,) = maker.inputs
        if isinstance(maker, ops.Lookup):
            tables = [maker, *tables]
        if isinstance(maker, ops.Transpose):
            places = np.arange(x.size).reshape(x.shape).transpose(maker.order).ravel()[places]
            yield x, places, tables


def _looked_up(builder: GraphBuilder, x: Tensor, tables: list[ops.Lookup], like: Tensor) -> Tensor:
    for lookup in tables:
        x = builder.copy(replace(lookup, output=replace(lookup.output, shape=x.shape)), [x])
    return builder.reshape(x, like.shape)


def _without_round_trip(builder: GraphBuilder, x: Tensor) -> Tensor:
    """PyTorch's models go back to channels first between layers."""
    for source, places, tables in _earlier_orders(builder, x):
        if (np.diff(places) == 1).all():
            return _looked_up(builder, source, tables, x)
    return x


def _absorb_order(builder: GraphBuilder, layer: ops.Dense, x: Tensor) -> Tensor:
    """The weights change places, so that the numbers need not."""
    for source, places, tables in _earlier_orders(builder, x):
        weights = np.ascontiguousarray(layer.weights[:, places.argsort()])
        return builder.copy(layer, [_looked_up(builder, source, tables, x)], weights=weights)
    return builder.copy(layer, [x])


def _origin(builder: GraphBuilder, x: Tensor) -> tuple[Operation | None, int]:
    """What made an image or a sequence, and where the one has an axis of 1 that the other lacks."""
    maker = builder.makers.get(x)
    if not isinstance(maker, ops.Reshape):
        return maker, -1
    sequence, image = sorted((x.shape, maker.inputs[0].shape), key=len)
    for axis in 0, 1:
        if len(image) == 3 and image == (*sequence[:axis], 1, *sequence[axis:]):
            return builder.makers.get(maker.inputs[0]), axis
    return None, -1


def _inserted(values: tuple[int, ...], axis: int, value: int) -> tuple[int, ...]:
    return values if len(values) == 3 else (*values[:axis], value, *values[axis:])


def _absorb_padding(
    builder: GraphBuilder, layer: ops.Convolution | ops.Depthwise, x: Tensor
) -> Tensor:
    pad, axis = _origin(builder, x)
    if not isinstance(pad, ops.Pad) or not x.coding or pad.value != x.coding.zero:
        return builder.copy(layer, [x])
    shape, (top, left, _) = _inserted(pad.inputs[0].shape, axis, 1), _inserted(pad.before, axis, 0)
    if shape[-1] != x.shape[-1]:
        return builder.copy(layer, [x])
    before = layer.window.before[0] + top, layer.window.before[1] + left
    layer = replace(layer, window=replace(layer.window, before=before))
    return _absorb_padding(builder, layer, builder.reshape(pad.inputs[0], shape))


def _absorb_crop(builder: GraphBuilder, crop: ops.Slice, x: Tensor) -> Tensor:
    """A dilated convolution is written with rows and columns to spare."""
    layer, axis = _origin(builder, x)
    is_corner = not any(crop.starts) and set(crop.steps) == {1}
    keeps_channels = crop.output.shape[-1] == x.shape[-1]
    if not (isinstance(layer, ops.Convolution | ops.Depthwise) and is_corner and keeps_channels):
        return builder.copy(crop, [x])
    smaller = replace(layer.output, shape=_inserted(crop.output.shape, axis, 1))
    result = builder.copy(replace(layer, output=smaller), layer.inputs)
    return builder.reshape(result, crop.output.shape)


def _with_small_sums(operation: ops.Weighted | ops.Mean) -> Operation:
    source = operation.inputs[0]
    if isinstance(operation, ops.Mean):
        ones = np.ones((1, source.size // operation.output.size), np.int64)
        if np.abs(sum_range(ones, source.codes)).max() > ops.LARGEST_SUM:
            raise _too_large(operation)
        return operation
    ends = sum_range(operation.weights, source.codes) + operation.biases
    units = np.flatnonzero(np.abs(ends).max(axis=0) > ops.LARGEST_SUM)
    if not len(units):
        return operation
    scaling = operation.scaling or Scaling(np.ones(1))
    biases, factors = operation.biases.copy(), scaling.factors + np.zeros(ends.shape[1])
    for unit in units:
        own = replace(scaling, factors=factors[unit])
        biases[unit] += _shift_of_sums(operation, own, *ends[:, unit].tolist())
        factors[unit] = 2.0**-_STEP_BITS
    return replace(operation, biases=biases, scaling=replace(scaling, factors=factors))


def _shift_of_sums(layer: ops.Weighted, scaling: Scaling, low: int, high: int) -> int:
    """What to add to a unit's sums, so that the factor 2 ** -_STEP_BITS gives the same codes.

    A converter gives a dead unit weights of almost nothing, and so a bias of 30 bits or more.
    Its code can then change once at most, and only the sum at which it does so matters.
    """
    coding = layer.output.codes

    def code(factor: Scaling, total: int) -> int:
        return int(factor(np.array(total)).clip(-coding.count, coding.count))

    first, last = code(scaling, low), code(scaling, high)
    if last - first > 1 or high - low >= 2**_STEP_BITS // 2 or coding.count > 256:
        raise _too_large(layer)
    if first == last:
        return (first << _STEP_BITS) - low
    coarse, sums = replace(scaling, factors=np.array(2.0**-_STEP_BITS)), range(-(2**32), 2**32)
    old, new = (bisect_right(sums, first, key=partial(code, s)) for s in (scaling, coarse))
    return new - old


def _too_large(operation: Operation) -> ValueError:
    return ValueError(
        f"the sums of {operation.output.name}, on shape {list(operation.inputs[0].shape)}, could "
        f"pass {ops.LARGEST_SUM:,}, which is the most that a board holds"
    )
