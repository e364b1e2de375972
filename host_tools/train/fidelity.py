"""Calibrating a float network on all of its data, and measuring what each integer form loses."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import micronn
from host_tools.data.splits import some_rows
from host_tools.graph.dense.floats import FloatPass
from host_tools.graph.quantising.losses import Comparison, Measure, losses_of, with_rare_rows
from host_tools.models import digest_of
from host_tools.notes import Notes, add_to_notes
from host_tools.train.pace import noise_of, pace_classifier, pace_regressor
from host_tools.train.results import run
from host_tools.train.standardising import standardise
from micronn_integer import IntegerNetwork
from micronn_quantize import ALLOWED_LOSS, PRECISIONS, form
from micronn_ranges import kept_span, set_ranges

_BLOCK_VALUES = 2_000_000
_MEASURED_PRODUCTS = 100_000_000  # these limit the rows on which the forms are compared
_MEASURED_ROWS = 20_000


def calibrate(
    net: micronn.Network, x: np.ndarray, widen: bool = False, y: np.ndarray | None = None
) -> None:
    """Give the network ranges that cover `x`, and note what 8 and 16 bits lose on it.

    With `widen`, the ranges also cover what they did before. The right answers, which are a
    classifier's classes or a regressor's `y[row, output]`, let it learn at a pace that suits them.
    """
    notes = Notes.of(net)
    kept_pace = notes.pace if notes.measured and notes.measured == digest_of(net) else 0
    spans = np.array([kept_span(np.sort(column).tolist()) for column in x.T]).T
    net.limits = None
    ranges, extreme_rows = _ranges(net, x, spans)
    if widen and net.ranges:
        ranges = list(map(_union, ranges, net.ranges))
    ranges[0] = _as_wide_as_their_kind(net, ranges[0])
    set_ranges(net, [pair.tolist() for pair in ranges])
    if net.activations[-1] != "linear" and (any(net.output_offset) or set(net.output_scale) != {1}):
        return  # quantize will say that it has no integer form

    comparison = _Comparison(net, x, extreme_rows)
    precision, wide = _least_precision(net, comparison)
    losses = losses_of(comparison.of(form(net, 8, 1)[0]), wide)
    add_to_notes(net, precision=precision, losses=losses, measured=digest_of(net))
    _set_pace(net, comparison, y, len(x), kept_pace)


def calibrate_imported(
    net: micronn.Network, x: np.ndarray, widen: bool = False, y: Any = None
) -> None:
    """As `calibrate`, for a network that may come from an importer, and answers of any kind."""
    if y is not None:
        y = np.asarray(y, None if net.labels else float)
        if y.shape[:1] != (len(x),):
            raise ValueError(f"there must be an answer for each of the {len(x)} calibration rows")
        y = y.reshape(len(x), -1)
    standardise(net, x)
    calibrate(net, x, widen, y)


def _set_pace(
    net: micronn.Network, comparison: "_Comparison", y: np.ndarray | None, rows: int, kept: float
) -> None:
    """`kept` is the pace that an earlier calibration gave these same weights, or else 0."""
    sample = slice(comparison.sampled)
    x, outputs = comparison.x[sample], comparison.wanted.outputs[sample]
    y = None if y is None else y[comparison.sample]
    if net.labels:
        pace_classifier(net, x, outputs, y, kept)
    else:
        ordinary = float((comparison.ordinary / comparison.spread).min())
        noise = None if y is None else noise_of(net, outputs, y)
        pace_regressor(net, x, ordinary, noise, rows, kept)


def _ranges(
    net: micronn.Network, x: np.ndarray, spans: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """[lows, highs] of the inputs and of each layer, and the rows that take an output furthest."""
    forward, ranges, furthest = FloatPass(net), [spans], []
    for start, block in _blocks(net, x):
        values = forward.layer_values(block.clip(*spans))
        if net.activations[-1] == "softmax":  # as in micronn_ranges
            values[-1] -= values[-1].mean(axis=1, keepdims=True)
        ends = [np.array([layer.min(axis=0), layer.max(axis=0)]) for layer in values]
        ranges[1:] = map(_union, ends, ranges[1:] or ends)
        furthest += [start + values[-1].argmin(axis=0), start + values[-1].argmax(axis=0)]
    return ranges, np.unique(furthest)


def _union(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.array([np.minimum(one[0], other[0]), np.maximum(one[1], other[1])])


def _blocks(net: micronn.Network, x: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    size = max(_BLOCK_VALUES // sum(net.sizes), 1)
    return ((start, x[start : start + size]) for start in range(0, len(x), size))


def _as_wide_as_their_kind(net: micronn.Network, spans: np.ndarray) -> np.ndarray:
    """Inputs that the network scales alike, such as pixels, may each reach what the others do."""
    spans, scales = spans.copy(), np.array(net.input_scale)
    for scale in np.unique(scales[scales != 1]):
        kind = scales == scale
        if kind.sum() >= 8:
            spans[:, kind] = [[spans[0, kind].min()], [spans[1, kind].max()]]
    return spans


def _least_precision(net: micronn.Network, comparison: "_Comparison") -> tuple[int, Measure]:
    """The quickest 16-bit form that loses next to nothing, or that more bits would not help."""
    tried = []
    for precision in PRECISIONS[16]:
        model, estimate = form(net, 16, precision)
        measure = comparison.of(model)
        # Rows that were learnt have wider margins than new ones will, so the estimate counts too.
        excess = max(comparison.excess(measure), estimate / ALLOWED_LOSS)
        if excess < 1:
            return precision, measure
        tried.append((measure.loss > ALLOWED_LOSS, excess * 2**precision, precision, measure))
    return min(tried)[2:]


class _Comparison(Comparison):
    """The float form's results on a sample of the rows, to which the rare ones are added."""

    def __init__(self, net: micronn.Network, x: np.ndarray, extreme_rows: np.ndarray) -> None:
        products = int(np.dot(net.sizes[:-1], net.sizes[1:]))
        sample = some_rows(len(x), min(max(_MEASURED_PRODUCTS // products, 200), _MEASURED_ROWS))
        classes = run(net, x).classes if net.labels and len(sample) < len(x) else None
        self.sample, self.x = sample, x[with_rare_rows(sample, extreme_rows, classes)]
        drift_of = np.max if len(net.sizes) == 2 else None  # one layer is cheap at any precision
        super().__init__(run(net, self.x), len(sample), bool(net.labels), drift_of)

    def of(self, model: IntegerNetwork) -> Measure:
        return self.measure(run(model, self.x))
