"""Checks that an integer graph's sums stay within a board's small integers."""

import math
from typing import Any

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.quantising.integers import reach_of
from host_tools.graph.scaling import Scaling
from host_tools.graph.tensors import Graph, Operation
from host_tools.graph.weights import worst_sums


def check_for_a_board(graph: Graph) -> None:
    """Raise ValueError if a sound integer graph could need more than a board's small integers."""
    for operation in graph.operations:
        largest = _largest_value(operation)
        if largest > ops.LARGEST_SUM:
            raise ValueError(
                f"operation {operation.output.name!r:.40} could reach {largest:,.0f}, but a "
                f"board's sums end at {ops.LARGEST_SUM:,}: "
                "import it with --dequantize and --calibrate"
            )


def _largest_value(operation: Operation) -> float:
    """Before its scaling, or after, for the worst inputs."""
    match operation:
        case ops.TableSoftmax():
            return operation.output.shape[-1] * 2**19
        case ops.AveragePool(window=window):
            return math.prod(window.size) * 2 * operation.output.codes.count
        case ops.Quantise(scales=scales, zeros=zeros) if (np.frexp(scales)[0] != 0.5).any():
            return float(8 * np.abs(zeros).max())  # in the readings' own steps, shifted left
    if not isinstance(operation, ops.Scaled | ops.Softmax):
        return 0
    reaches = [reach_of(x.codes) for x in operation.inputs]
    worst: Any = math.prod(reaches)
    match operation:
        case ops.Weighted(weights=weights, biases=biases):
            worst = worst_sums(weights, biases, operation.inputs[0].codes)
        case ops.Mean():
            worst *= operation.inputs[0].size // operation.output.size
        case ops.Add(lift=lift, alignments=alignments):
            shares = [alignment.factors.max() for alignment in alignments] or [1, 1]
            worst = max(*reaches, np.dot(reaches, shares)) * 2**lift
        case ops.Prelu(slopes=slopes, below=below):
            return max(_scaled(worst, operation.scaling), _scaled(worst * abs(slopes).max(), below))
        case ops.Softmax():
            gap = _scaled(operation.inputs[0].codes.count - 1, operation.scaling)
            return max(gap, operation.output.shape[-1] * 2**15)
    return _scaled(worst, operation.scaling)


def _scaled(worst: Any, scaling: Scaling | None) -> float:
    return float(np.max(worst * np.maximum(scaling.factors if scaling else 1, 1)))
