# A float network's prediction as a ulab user would write it, for `micronn bench` to time.

import struct

from ulab import numpy as np

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ACTIVATIONS: "Any" = {
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, 0.01 * z),
    "linear": lambda z: z,
    "softmax": lambda z: z,  # the largest sum wins either way
    "step": lambda z: np.clip(np.ceil(z), 0, 1),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
}


class Model:
    # Reads, for each layer, its rows and then its biases, as single-precision floats. Like the
    # other peers, it is spared the scaling of inputs and the conversion of a list.

    def __init__(self, path: str, sizes: "list[int]", names: "list[str]", x: "list[int]") -> None:
        self.x, self.layers = np.array(x), []
        with open(path, "rb") as file:
            for k, name in enumerate(names):
                rows = np.array([_read(file, sizes[k]) for _ in range(sizes[k + 1])])
                self.layers.append((rows, _read(file, sizes[k + 1]), _ACTIVATIONS[name]))

    def predict(self, _: object) -> "Any":
        values = self.x
        for rows, biases, activate in self.layers:
            values = activate(np.dot(rows, values) + biases)
        return np.argmax(values)


def _read(file: "Any", count: int) -> "Any":
    return np.array(struct.unpack("<%df" % count, file.read(4 * count)))
