"""Learns what is normal for a sensor, as a layer that measures the distance from it."""

import json
import math
from array import array

import micronn
from micronn_loader import add_on
from micronn_sense import COUNT, NoWindow, Sensor, stagger

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

REACH = 32  # an anomaly model saturates no nearer than this many standard deviations


def learn_normal(read: "Callable[[], Any]", window: "Any", answers: int) -> "Any":
    """What micronn_sense.learn_normal does."""
    if answers < 20:
        raise ValueError("learning normal needs 20 answers or more")
    _blank_layer(1)  # compiles the add-ons, before the samples break up the heap
    add_on("micronn_weights")
    source = window or NoWindow()
    samples = [array("f", list(x)) for x in _stream(source, read, answers)]
    if len(set(map(len, samples))) > 1:
        raise ValueError("the readings differ in length")
    model = _whitening_layer(samples, answers * min(source.hop / source.size, 1), window)
    recipe = json.loads(source.recipe())
    recipe.update(task="anomaly", modes=[[0] * len(model.inputs)])
    model.notes = json.dumps(recipe)
    sensor = Sensor(model)
    scores = list(map(sensor.anomaly_score, _stream(source, read, answers)))
    recipe["threshold"] = threshold_for(scores, len(model.inputs))
    model.notes = json.dumps(recipe)
    return model


def _stream(window: "Any", read: "Callable[[], Any]", answers: int) -> "Any":
    window.restart()
    for answer in range(answers):
        while not window.push(read()):
            pass
        for _ in range(stagger(answer, window.hop)):
            window.push(read())
        yield window.features()


def _blank_layer(units: int) -> "Any":
    return micronn.IntegerNetwork([units, units], None, output="linear")


def _whitening_layer(samples: "Any", independent: float, window: "Any") -> "Any":
    # A layer whose outputs have unit variance and no correlation. Standardises `samples` in place.
    count = len(samples[0])
    model, weights = _blank_layer(count), add_on("micronn_weights")
    origins, steps = [], []
    for i in range(count):
        column = [x[i] for x in samples]
        mean = sum(column) / len(column)
        if not math.isfinite(mean):
            raise ValueError("a reading holds NaN or infinity")
        variance = sum((value - mean) ** 2 for value in column) / len(column)
        spread = max(math.sqrt(variance), least_spread(mean, window))
        for x in samples:
            x[i] = (x[i] - mean) / spread
        origin, step = weights.set_scaling(model, model.input_layer, i, mean, REACH * spread)
        weights.set_scaling(model, model.target_layer, i, 0, 2 * REACH)
        origins.append((origin - mean) / spread)
        steps.append(step / spread)
    covariances = _covariances(samples, 1 + doubt(count, independent))
    for i, row in enumerate(whitening(covariances, "f")):
        gain = 2 ** model.points[i]
        scaled = [weight * step * gain for weight, step in zip(row, steps)] + [0] * (count - i - 1)
        weights.set_row(model, model.layers[0], i, scaled, _dot(row, origins) * gain, 1.01)
    return model


def _covariances(samples: "Any", variance: float) -> "Any":
    for i in range(len(samples[0])):
        yield [sum(x[i] * x[j] for x in samples) / len(samples) for j in range(i)] + [variance]


def whitening(covariances: "Any", code: str) -> "Any":
    """The rows of weights that give inputs a variance of 1 and no correlation."""
    # Both matrices are lower triangles, so row i has i + 1 numbers. `code` is the rows' precision,
    # for an array. This is Gram-Schmidt: each input, less what the earlier ones foretell of it.
    rows: Any = []
    for covariance in covariances:
        row = array(code, [0] * len(rows) + [1])
        for earlier in rows:
            share = _dot(earlier, covariance)
            for j, weight in enumerate(earlier):
                row[j] -= share * weight
        deviation = math.sqrt(_dot(row, covariance))
        rows.append(array(code, [weight / deviation for weight in row]))
    return rows


def _dot(left: "Any", right: "Any") -> float:
    return sum(a * b for a, b in zip(left, right))


def least_spread(mean: float, windowed: object) -> float:
    """What stands in for the standard deviation of an input that barely varied."""
    return COUNT if windowed else abs(mean) / 100000 or 0.001


def doubt(inputs: int, independent: float) -> float:
    """Added to each standardised variance, so that correlations count for less in few samples."""
    return min(max(inputs / independent / 3, 0.01), 0.5)


def threshold_for(scores: "list[int]", inputs: int) -> int:
    # Well above the usual scores, whatever the stray ones, and above what chance gives to so few
    # inputs; yet below what a single saturated input gives.
    usual = sorted(scores)[len(scores) * 3 // 4]
    return min(max(5 * usual // 2, 150 + 700 // inputs), 100 * REACH * REACH // inputs)
