"""Exact savings on an integer graph: channels that nothing reads, and units that never vary."""

from collections import Counter
from dataclasses import replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.tensors import Graph, Integers, Operation, Tensor
from host_tools.graph.weights import by_unit, sum_range

_CHANNELWISE = ops.MaxPool, ops.AveragePool, ops.Lookup


def pruned(graph: Graph) -> Graph:
    """The same output codes, from less work."""
    operations = [_settled(op) if isinstance(op, ops.Weighted) else op for op in graph.operations]
    kept = _kept_channels(operations)
    tensors = {old: replace(old, shape=(*old.shape[:-1], len(kept[old]))) for old in kept}
    for at, operation in enumerate(operations):
        if isinstance(operation, ops.Weighted):
            operation = _narrowed(
                operation, kept.get(operation.inputs[0]), kept.get(operation.output)
            )
        inputs = tuple(tensors.get(tensor, tensor) for tensor in operation.inputs)
        output = tensors.get(operation.output, operation.output)
        operations[at] = replace(operation, inputs=inputs, output=output)
    return replace(graph, operations=tuple(operations))


def _settled(operation: ops.Weighted) -> ops.Weighted:
    """A unit that gives one code whatever its inputs loses its weights."""
    scaling, given, coding = operation.scaling, operation.inputs[0].codes, operation.output.codes
    if not scaling:
        return operation
    sums = sum_range(operation.weights, given)
    ends = (scaling(sums + operation.biases) + coding.zero).clip(*operation.limits)
    lowest, highest = ends.clip(coding.low, coding.high).astype(np.int64)
    is_fixed = lowest == highest
    if not is_fixed.any():
        return operation
    return replace(
        operation,
        weights=np.where(by_unit(is_fixed, operation.weights), 0, operation.weights),
        biases=np.where(is_fixed, 4 * (lowest - coding.zero), operation.biases),
        scaling=replace(scaling, factors=np.where(is_fixed, 0.25, np.ravel(scaling.factors))),
    )


def _kept_channels(operations: list[Operation]) -> dict[Tensor, Integers]:
    """For each tensor that can lose some. Those must start at a layer that can leave units out."""
    makers = {operation.output: operation for operation in operations}
    reads = Counter(tensor for operation in operations for tensor in operation.inputs)
    kept: dict[Tensor, Integers] = {}
    for operation in reversed(operations):
        if not isinstance(operation, ops.Dense | ops.Convolution):
            continue
        chain = [operation.inputs[0]]
        while _keeps_channels_apart(maker := makers[chain[-1]]):
            chain.append(maker.inputs[0])
        is_read_once = all(reads[tensor] == 1 for tensor in chain)
        if is_read_once and isinstance(maker, ops.Dense | ops.Convolution):
            weights = operation.weights[kept.get(operation.output, slice(None))]
            needed = np.flatnonzero(weights.reshape(-1, weights.shape[-1]).any(axis=0))
            kept |= dict.fromkeys(chain, _in_fours(needed, weights.shape[-1]))
    return kept


def _keeps_channels_apart(operation: Operation) -> bool:
    if isinstance(operation, ops.Depthwise | ops.Reshape):
        return operation.inputs[0].shape[-1:] == operation.output.shape[-1:]
    return isinstance(operation, _CHANNELWISE)


def _in_fours(needed: Integers, channels: int) -> Integers:
    """A few more, where that lets rows be copied by the word."""
    spare = np.setdiff1d(np.arange(channels), needed)
    return np.union1d(needed, spare[: -len(needed) % 4 if len(needed) else 4])


def _narrowed(
    operation: ops.Weighted, channels: Integers | None, units: Integers | None
) -> ops.Weighted:
    if channels is not None and not isinstance(operation, ops.Depthwise):
        operation = replace(operation, weights=operation.weights[..., channels])
    if units is None:
        return operation
    scaling = operation.scaling and operation.scaling.of_channels(units)
    weights, biases = operation.weights[units], operation.biases[units]
    return replace(operation, weights=weights, biases=biases, scaling=scaling)
