"""Arithmetic on a layer's weights, whose first axis is for its units."""

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.tensors import Coding, Reals


def by_unit(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A number for each unit, shaped to broadcast over its weights."""
    return values.reshape(-1, *[1] * (weights.ndim - 1))


def unit_sums(weights: np.ndarray) -> np.ndarray:
    return weights.reshape(len(weights), -1).sum(axis=1)


def weighed(operation: ops.Weighted, weights: np.ndarray, channels: Reals) -> Reals:
    """Weights in the layout of this layer's, each times the number of the channel that it reads."""
    if isinstance(operation, ops.Depthwise):
        return weights * channels.repeat(len(weights) // len(channels))[:, None, None]
    return weights * channels


def is_padded(layer: ops.Weighted) -> bool:
    window = getattr(layer, "window", None)
    return bool(window and np.any(window.padding(layer.inputs[0].shape, layer.output.shape)))


def sum_range(weights: np.ndarray, source: Coding) -> np.ndarray:
    """The lowest and the highest sum of each unit, for any codes, before its bias."""
    ups, downs = unit_sums(weights.clip(0)), unit_sums(weights.clip(None, 0))
    low, high = source.low - source.zero, source.high - source.zero
    return np.array([ups * low + downs * high, ups * high + downs * low])


def worst_sums(weights: np.ndarray, biases: np.ndarray, source: Coding) -> np.ndarray:
    """The largest size of each unit's sum, with its bias or without."""
    lowest, highest = sum_range(weights, source)
    return np.maximum(highest + biases.clip(0), -lowest - biases.clip(None, 0))
