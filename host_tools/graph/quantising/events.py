"""Rare large events in the calibration data, and the other ways in which they might have gone.

A few events show little of the next, which will differ in sign, channel, time and size.
"""

import math

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.inputs import sample_shape
from host_tools.graph.tensors import Graph, Reals, Tensor

_FEW = 20  # more events than this show their own variety
_LEAST_EVENT = 3  # times the peak of the ordinary rows
_GROWTH = 1.5  # which the usual room makes twice or more
_ALIKE = 3  # channels whose spreads are within this factor are taken to have one unit
_VARIANTS = 200
_USUAL_VALUES = 4_000_000


def watched_tensor(graph: Graph) -> Tensor:
    """Where events are looked for: the first layer has weighed the inputs, whatever their units."""
    layers = (op.output for op in graph.operations if isinstance(op, ops.Weighted))
    return next(layers, graph.input)


def event_rows(peaks: Reals) -> np.ndarray:
    """Which rows reach far beyond all but a few."""
    ordinary = np.sort(peaks)[-1 - min(_FEW, len(peaks) // 6)]
    return np.flatnonzero(peaks > _LEAST_EVENT * ordinary)


def variants_of(events: np.ndarray, rows: np.ndarray, graph: Graph) -> Reals:
    """[row, place]: larger, moved in time, and with their channels exchanged and turned over."""
    places, rng = _places(graph), np.random.default_rng(0)
    usual = rows[:: 1 + rows.size // _USUAL_VALUES].astype(float)
    lows, centres, highs = np.quantile(usual, [0.1, 0.5, 0.9], axis=0)
    spreads = (highs - lows)[places].mean(axis=0)
    order = spreads.argsort()
    first = spreads[order].searchsorted(spreads / _ALIKE)
    last = spreads[order].searchsorted(spreads * _ALIKE, "right")
    variants = np.empty((_VARIANTS, rows.shape[1]))
    for at, variant in enumerate(variants):
        swings = (events[at % len(events)] - centres)[places]
        if rng.random() < 0.75:
            swings = swings[:, order[rng.integers(first, last)]]
        gains = _GROWTH * rng.choice([-1, 1], len(spreads))
        variant[places] = centres[places] + gains * np.roll(swings, rng.integers(len(places)), 0)
    is_magnitude = 0 <= rows.min() <= spreads.max() / 10  # such as a spectrum, which stops at 0
    return variants.clip(0 if is_magnitude else -math.inf)


def _places(graph: Graph) -> np.ndarray:
    """[time, channel]: indices into a sample. Its channels are along its shortest axis."""
    places = np.arange(graph.input.size).reshape(sample_shape(graph)).squeeze()
    if places.ndim > 1:
        return np.moveaxis(places, np.argmin(places.shape), -1).reshape(-1, min(places.shape))
    is_signal = any(hasattr(operation, "window") for operation in graph.operations)
    return places.reshape((-1, 1) if is_signal else (1, -1))
