"""Bringing an imported regressor's values to a size near 1, without changing what it computes.

A step of the float form goes mostly to the weights of the largest values. Where those are raw
readings, the biases cannot move, and a lesson at a small reading swings the outputs at large ones.
"""

import numpy as np

import micronn
from host_tools.data.splits import some_rows
from host_tools.graph.dense.floats import FloatPass
from host_tools.notes import Notes
from micronn_ranges import UNBOUNDED, kept_span, scales_outputs

_FEWEST_ROWS = 10
_MOST_VALUES = 2_000_000  # which limits the rows that are looked at
_LARGEST, _SMALLEST = 2, 1 / 32  # the root mean square of an input that is well scaled


def standardise(net: micronn.Network, x: np.ndarray) -> None:
    """Rescale a regressor that is fresh from an importer, going by its inputs `x`.

    Any other network stays as it is.
    """
    notes = Notes.of(net)
    if notes.task != "regress" or notes.measured or net.steps or len(x) < _FEWEST_ROWS:
        return
    x = x[some_rows(len(x), max(_MOST_VALUES // sum(net.sizes), 200))].astype(float)
    x = x.clip(*np.array([kept_span(np.sort(column).tolist()) for column in x.T]).T)
    net.limits = None
    forward = FloatPass(net)
    layers, (*hidden, outputs) = forward.layers, forward.layer_values(x)
    units = list(map(_unit_of, hidden, net.activations))
    if not notes.pixels:  # which share a scale, and whose zeros are quick to skip
        layers[0] = _standardise_inputs(net, x, *layers[0])
    units.append(_power_of_two(outputs.std(axis=0)) if scales_outputs(net) else np.ones(1))
    net.output_scale = np.multiply(net.output_scale, units[-1]).tolist()
    net.set_weights(
        [
            ((weights * before / unit).T.tolist(), (biases / unit).tolist())
            for (weights, biases), before, unit in zip(layers, [1, *units], units, strict=False)
        ]
    )


def is_unscaled(net: micronn.Network, x: np.ndarray) -> bool:
    """Whether the first layer sees any input at a size far above 1."""
    return bool((_sizes(net, x) > _LARGEST).any())


def _sizes(net: micronn.Network, x: np.ndarray) -> np.ndarray:
    return np.sqrt((((x - net.input_offset) * net.input_scale) ** 2).mean(axis=0))


def _standardise_inputs(
    net: micronn.Network, x: np.ndarray, weights: np.ndarray, biases: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Scale the inputs that need it, and return a first layer that makes up for that."""
    offsets, scales, sizes = np.array(net.input_offset), np.array(net.input_scale), _sizes(net, x)
    is_odd = (sizes > _LARGEST) | (sizes < _SMALLEST) & (scales == 1)
    centres = np.where(is_odd, x.mean(axis=0), offsets)
    spreads = np.where(is_odd & (np.ptp(x, axis=0) > 0), x.std(axis=0) * scales, 1)
    net.input_offset, net.input_scale = centres.tolist(), (scales / spreads).tolist()
    return weights * spreads[:, None], biases + (centres - offsets) * scales @ weights


def _unit_of(values: np.ndarray, activation: str) -> np.ndarray:
    """What a hidden layer's values are divided by. A curve has a scale of its own."""
    return _power_of_two(np.sqrt((values**2).mean())) if activation in UNBOUNDED else np.ones(())


def _power_of_two(sizes: np.ndarray) -> np.ndarray:
    """The nearest, or 1 for a size of 0. Scaling by one leaves the integer form as it was."""
    return 2 ** np.log2(np.where(sizes > 0, sizes, 1)).round()
