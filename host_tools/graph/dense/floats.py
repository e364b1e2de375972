"""What a float network computes, in NumPy, for many rows at once."""

from collections.abc import Callable

import numpy as np

import micronn
from host_tools.graph.evaluator import sigmoid

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "leaky_relu": lambda z: np.where(z > 0, z, 0.01 * z),
    "linear": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "sigmoid": sigmoid,
    "softmax": lambda z: z,  # as in the engine, a layer's values come before softmax
    "step": lambda z: (z > 0).astype(float),
    "tanh": np.tanh,
}


class FloatPass:
    """The float form's forward pass, for a block of rows at once."""

    def __init__(self, net: micronn.Network) -> None:
        self.net = net
        self.layers = [(np.array(rows).T, np.array(biases)) for rows, biases in net.get_weights()]

    def layer_values(self, x: np.ndarray) -> list[np.ndarray]:
        values = [self._saturated((x - self.net.input_offset) * self.net.input_scale, 0)]
        for (weights, biases), name in zip(self.layers, self.net.activations, strict=True):
            outputs = _ACTIVATIONS[name](values[-1] @ weights + biases)
            values.append(self._saturated(outputs, len(values)))
        return values[1:]

    def _saturated(self, values: np.ndarray, stage: int) -> np.ndarray:
        return values.clip(*self.net.limits[stage]) if self.net.limits else values

    def outputs(self, last: np.ndarray) -> np.ndarray:
        """What `forward` gives, from the last layer's values."""
        if self.net.activations[-1] == "softmax":
            last = np.exp(last - last.max(axis=1, keepdims=True))
            last /= last.sum(axis=1, keepdims=True)
        return last * self.net.output_scale + self.net.output_offset
