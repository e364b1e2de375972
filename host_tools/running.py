"""Running a model of either form over many rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

import micronn
from firmware.lib.micronn_sense import Sensor
from host_tools.exporting import Model, integer_form

Progress = Callable[[float], object]  # is told the share of the work that is done

_BLOCK_VALUES = 1_000_000
_BLOCK_OF_ENGINE_ROWS = 500
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "leaky_relu": lambda z: np.where(z > 0, z, 0.01 * z),
    "linear": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": lambda z: np.exp(-np.logaddexp(0, -z)),
    "softmax": lambda z: z,  # as in the engine, a layer's values come before softmax
    "step": lambda z: (z > 0).astype(float),
    "tanh": np.tanh,
}


@dataclass(frozen=True)
class Results:
    outputs: np.ndarray  # [row, output], as `forward` gives them
    classes: np.ndarray  # a classifier's choices, as indices into its labels


def quietly(_share: float) -> None:
    """The progress callback that shows nothing."""


def run(model: Model, x: np.ndarray, progress: Progress = quietly) -> Results:
    """A float model runs in NumPy. An integer one runs in the engine, for the board's own bits."""
    if isinstance(model, micronn.Network):
        size, run_block = _BLOCK_VALUES // max(model.sizes), FloatPass(model).results
    else:
        size, run_block = _BLOCK_OF_ENGINE_ROWS, lambda x: _engine_results(model, x)
    blocks = []
    for start in range(0, len(x), size):
        blocks.append(run_block(x[start : start + size]))
        progress(min(1, (start + size) / len(x)))
    outputs = np.concatenate([block.outputs for block in blocks])
    return Results(outputs, np.concatenate([block.classes for block in blocks]))


class FloatPass:
    """The float form's forward pass, for a block of rows at once."""

    def __init__(self, net: micronn.Network) -> None:
        self.net = net
        self.layers = [(np.array(rows).T, np.array(biases)) for rows, biases in net.get_weights()]

    def layer_values(self, x: np.ndarray) -> list[np.ndarray]:
        values = [(x - self.net.input_offset) * self.net.input_scale]
        for (weights, biases), name in zip(self.layers, self.net.activations, strict=True):
            values.append(_ACTIVATIONS[name](values[-1] @ weights + biases))
        return values[1:]

    def results(self, x: np.ndarray) -> Results:
        last = self.layer_values(x)[-1]
        classes = _choose(last)
        if self.net.activations[-1] == "softmax":
            last = np.exp(last - last.max(axis=1, keepdims=True))
            last /= last.sum(axis=1, keepdims=True)
        return Results(last * self.net.output_scale + self.net.output_offset, classes)


def _choose(outputs: np.ndarray) -> np.ndarray:
    return (outputs[:, 0] > 0.5).astype(int) if outputs.shape[1] == 1 else outputs.argmax(axis=1)


def as_on_a_board(x: np.ndarray) -> Iterator[list[float]]:
    """The rows as lists. Whole numbers become integers, as they come from a board's sensors."""
    for start in range(0, len(x), _BLOCK_OF_ENGINE_ROWS):
        block = x[start : start + _BLOCK_OF_ENGINE_ROWS]
        is_whole = ((block % 1 == 0) & (abs(block) < 2**30)).all(axis=1)
        wholes = iter(block[is_whole].astype(int).tolist())
        for row, whole in zip(block.tolist(), is_whole.tolist(), strict=True):
            yield next(wholes) if whole else row


def anomaly_scores(model: Model, x: np.ndarray, progress: Progress = quietly) -> np.ndarray:
    """The scores that a board gives, so those of the integer form."""
    sensor, scores = Sensor(integer_form(model)), np.empty(len(x), int)
    for number, row in enumerate(as_on_a_board(x)):
        scores[number] = sensor.anomaly_score(row)
        if number % _BLOCK_OF_ENGINE_ROWS == 0:
            progress(number / len(x))
    return scores


def _engine_results(model: micronn.IntegerNetwork, x: np.ndarray) -> Results:
    rows = list(as_on_a_board(x))
    outputs = np.array([model.forward(row) for row in rows])
    classes = _choose(outputs)
    if model.labels:
        # Rounded outputs can tie where the engine's sums do not, so it settles the close ones.
        ranked = np.sort(outputs, axis=1)
        margins = abs(ranked[:, -1] - (ranked[:, -2] if outputs.shape[1] > 1 else 0.5))
        for row in np.flatnonzero(margins < 0.02):
            classes[row] = model.labels.index(model.predict(rows[row]))
    return Results(outputs, classes)
