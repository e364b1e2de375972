"""Runs a graph on many rows, a block at a time, so that memory does not grow with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.evaluator import apply
from host_tools.graph.tensors import Graph, Operation, Reals, Tensor

_BLOCK_VALUES = 200_000  # in the largest tensor, which should stay in the processor's cache


@dataclass(frozen=True)
class Limit:
    """Where a real tensor saturates, because its codes do. The arrays broadcast over it."""

    tensor: Tensor
    lows: Reals
    highs: Reals


def traced(
    graph: Graph, rows: np.ndarray, limits: Sequence[Limit] = ()
) -> Iterator[tuple[Tensor, np.ndarray]]:
    """For each block of rows, each tensor in turn with its values, as [row, ...]."""
    size = max(_BLOCK_VALUES // max(tensor.size for tensor in tensors_of(graph)), 1)
    limit_of = {limit.tensor: limit for limit in limits}
    last_reader = {x: operation for operation in graph.operations for x in operation.inputs}

    def held(tensor: Tensor, values: np.ndarray) -> np.ndarray:
        limit = limit_of.get(tensor)
        return values.clip(limit.lows, limit.highs) if limit else values

    for start in range(0, len(rows), size):
        block = np.asarray(rows[start : start + size], float).reshape(-1, *graph.input.shape)
        live = {graph.input: held(graph.input, block)}
        yield graph.input, live[graph.input]
        for operation in graph.operations:
            output = operation.output
            with np.errstate(all="ignore"):  # a real result may be infinite, as in its runtime
                values = held(output, apply(operation, *(live[x] for x in operation.inputs)))
            live = {x: kept for x, kept in live.items() if last_reader.get(x) is not operation}
            live[output] = np.broadcast_to(values, (len(block), *output.shape))
            yield output, live[output]


def values_of(
    tensors: Sequence[Tensor], graph: Graph, rows: np.ndarray, limits: Sequence[Limit] = ()
) -> list[np.ndarray]:
    """Each of these tensors, as [row, place]."""
    blocks: dict[Tensor, list[np.ndarray]] = {tensor: [] for tensor in tensors}
    for tensor, values in traced(graph, rows, limits):
        if tensor in blocks:
            blocks[tensor].append(values.reshape(len(values), -1))
    return [np.concatenate(blocks[tensor]) for tensor in tensors]


def tensors_of(graph: Graph) -> list[Tensor]:
    return [graph.input, *(operation.output for operation in graph.operations)]


def multiply_adds(operation: Operation) -> int:
    if isinstance(operation, ops.Weighted):
        return operation.output.size * operation.weights[0].size
    return 0
