"""Calibrating a float network on all of its data, and measuring what each integer form loses."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import micronn
from host_tools.data.splits import some_rows
from host_tools.graph.floats import FloatPass
from host_tools.models import digest_of
from host_tools.notes import add_to_notes
from host_tools.train.pace import noise_of, pace_classifier, pace_regressor
from host_tools.train.results import Results, run
from micronn_integer import IntegerNetwork
from micronn_quantize import ALLOWED_LOSS, NEGLIGIBLE_LOSS, PRECISIONS, form
from micronn_ranges import kept_span, set_ranges

_BLOCK_VALUES = 2_000_000
_MEASURED_PRODUCTS = 100_000_000  # these limit the rows on which the forms are compared
_MEASURED_ROWS = 20_000
_ROWS_OF_A_RARE_CLASS = 50
_NEGLIGIBLE_BLUR, _ALLOWED_BLUR = 0.005, 0.1


@dataclass(frozen=True)
class _Measure:
    loss: float  # of accuracy, or the worst error as a share of a regressor's range
    blur: float = 0  # a regressor's usual error, as a share of the spread of its ordinary outputs


def calibrate(
    net: micronn.Network, x: np.ndarray, widen: bool = False, y: np.ndarray | None = None
) -> None:
    """Give the network ranges that cover `x`, and note what 8 and 16 bits lose on it.

    With `widen`, the ranges also cover what they did before. A regressor's targets, as
    `y[row, output]`, let it learn at a pace that suits their noise.
    """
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
    narrow = comparison.of(form(net, 8, 1)[0])
    # Rare large outputs stretch the range, and must not excuse the loss of the ordinary ones.
    is_blurred = narrow.blur > _ALLOWED_BLUR > 10 * wide.blur
    losses = [max(narrow.loss, narrow.blur * is_blurred), wide.loss]
    losses = [float(f"{loss:.3g}") for loss in losses]
    add_to_notes(net, precision=precision, losses=losses, measured=digest_of(net))
    _set_pace(net, comparison, y)


def _set_pace(net: micronn.Network, comparison: "_Comparison", y: np.ndarray | None) -> None:
    x, outputs = comparison.x[: comparison.sampled], comparison.wanted.outputs[: comparison.sampled]
    if net.labels:
        pace_classifier(net, x, outputs)
        return
    noise = None if y is None else noise_of(net, outputs, y[comparison.sample])
    pace_regressor(net, x, float((comparison.ordinary / comparison.spread).min()), noise)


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


def _least_precision(net: micronn.Network, comparison: "_Comparison") -> tuple[int, _Measure]:
    """The quickest 16-bit form that loses next to nothing, or that more bits would not help."""
    tried = []
    for precision in PRECISIONS[16]:
        model, estimate = form(net, 16, precision)
        measure = comparison.of(model)
        # Rows that were learnt have wider margins than new ones will, so the estimate counts too.
        excess = max(
            measure.loss / comparison.negligible,
            measure.blur / _NEGLIGIBLE_BLUR,
            estimate / ALLOWED_LOSS,
        )
        if excess < 1:
            return precision, measure
        tried.append((measure.loss > ALLOWED_LOSS, excess * 2**precision, precision, measure))
    return min(tried)[2:]


class _Comparison:
    """The float form's results on a sample of the rows, to which the rare ones are added."""

    def __init__(self, net: micronn.Network, x: np.ndarray, extreme_rows: np.ndarray) -> None:
        products = int(np.dot(net.sizes[:-1], net.sizes[1:]))
        sample = some_rows(len(x), min(max(_MEASURED_PRODUCTS // products, 200), _MEASURED_ROWS))
        rare = [extreme_rows]
        if net.labels and len(sample) < len(x):
            classes = run(net, x).classes
            rare += [np.flatnonzero(classes == c)[:_ROWS_OF_A_RARE_CLASS] for c in set(classes)]
        self.sample, self.sampled = sample, len(sample)
        self.x = x[np.concatenate([sample, np.setdiff1d(np.concatenate(rare), sample)])]
        self.wanted, self.classifies = run(net, self.x), bool(net.labels)
        outputs = self.wanted.outputs
        # An output that never varies is measured against its size, or that of the others.
        spread = np.ptp(outputs, axis=0)
        self.spread = np.where(spread > 0, spread, abs(outputs).max() or 1)
        ordinary = np.ptp(np.quantile(outputs[: self.sampled], [0.1, 0.9], axis=0), axis=0)
        self.ordinary = np.where(ordinary > 0, ordinary, self.spread)
        # One row may always be a near tie, which more precision would not settle for new data.
        tie = min(1.5 / self.sampled, ALLOWED_LOSS) if net.labels else 0
        self.negligible = max(NEGLIGIBLE_LOSS, tie)

    def of(self, model: IntegerNetwork) -> _Measure:
        got = run(model, self.x)
        return self._of_classes(got) if self.classifies else self._of_values(got)

    def _of_classes(self, got: Results) -> _Measure:
        """Every changed answer counts as lost, and so does a rare class that is much changed."""
        classes, changed = self.wanted.classes, got.classes != self.wanted.classes
        lost, rows = np.bincount(classes, changed), np.bincount(classes)
        is_lost = (lost > 1) & (lost > rows / 5)
        of_rare = (lost[is_lost] / rows[is_lost]).sum() / np.count_nonzero(rows)
        return _Measure(max(float(changed[: self.sampled].mean()), float(of_rare)))

    def _of_values(self, got: Results) -> _Measure:
        errors = abs(got.outputs - self.wanted.outputs)
        blur = np.median(errors[: self.sampled], axis=0) / self.ordinary
        return _Measure(float((errors.max(axis=0) / self.spread).max()), float(blur.max()))
