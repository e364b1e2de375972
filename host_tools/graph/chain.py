"""Folds the steps of a foreign model, given in order, into the layers of an engine network."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import micronn
from host_tools.notes import Notes
from micronn import MAX_UNITS
from micronn_ranges import set_ranges

Array = NDArray[np.float64]

MAX_WEIGHTS = 4_000_000
ENGINE_LEAK = 0.01
LIMITS = {"sigmoid": (0, 1), "tanh": (-1, 1)}


@dataclass
class Layer:
    rows: Array  # rows[unit][input]
    biases: Array
    activation: str = "linear"
    bounds: Array | None = None  # the units' lows and highs (before a softmax), where known


class Chain:
    """A model under construction, whose values so far are `last layer * gain + shift`.

    Gain and shift wait there until the next step shows where they belong: in the input scaling,
    in a layer's weights, or in the output scaling.
    """

    def __init__(self, width: int) -> None:
        self.layers: list[Layer] = []
        self.labels: Sequence[Any] | None = None
        self.columns: list[str] = []
        self._restart(width)
        self._input_offset, self._input_scale = self._shift, self._gain
        self._input_bounds: Array | None = None

    def _restart(self, width: int) -> None:
        if not 1 <= width <= MAX_UNITS:
            raise ValueError(f"a layer has {width:,} values; the limit is 1 to {MAX_UNITS:,}")
        self.width = width
        self._gain, self._shift = np.ones(width), np.zeros(width)
        # When set, each value is `unit + mix * twin`, with the twins in the layer's second half.
        self._mix: Array | None = None

    @property
    def activation(self) -> str | None:
        """The activation of the last layer, if there is a layer."""
        return self.layers[-1].activation if self.layers else None

    def scale(self, gain: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> None:
        """Append `x * gain + shift`."""
        gain = self._per_value(gain)
        self._gain = self._gain * gain
        self._shift = self._shift * gain + self._per_value(shift)

    def add(self, shift: ArrayLike) -> None:
        """Append `x + shift`. Straight after a layer's weights, that is its biases."""
        is_bias = self.activation == "linear" and not self._is_scaled()
        self.scale(shift=shift)
        if is_bias:
            self._open_layer()

    def standardise(self, centre: ArrayLike, spread: ArrayLike) -> None:
        """Append `(x - centre) / spread`."""
        spread = self._per_value(spread)
        if not spread.all():
            raise ValueError("the model divides by zero")
        self.scale(shift=-self._per_value(centre))
        self.scale(gain=1 / spread)

    def dense(self, rows: ArrayLike, biases: ArrayLike = 0.0) -> None:
        """Append `rows @ x + biases`."""
        rows = np.asarray(rows, float)
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise ValueError(f"weights of shape {rows.shape} do not fit {self.width} values")
        if rows.size + sum(layer.rows.size for layer in self.layers) > MAX_WEIGHTS:
            raise ValueError(f"the model is over the limit of {MAX_WEIGHTS:,} weights")
        if not self.layers:
            self._move_scaling_to_input()
        carried, rows = rows @ self._shift, rows * self._gain
        if self._mix is not None:
            rows = np.hstack([rows, rows * self._mix])
        self._restart(len(rows))
        self.layers.append(Layer(rows, carried + self._per_value(biases)))

    def activate(self, name: str) -> None:
        """Append one of the engine's activations."""
        if name == "linear":
            return
        layer = self._open_layer()
        layer.activation = name
        if name in LIMITS:
            layer.bounds = np.outer(LIMITS[name], np.ones(self.width))
        elif name != "softmax" and layer.bounds is not None:
            leak = ENGINE_LEAK if name == "leaky_relu" else 0
            layer.bounds = np.maximum(layer.bounds, leak * layer.bounds)

    def leaky_relu(self, slope: ArrayLike) -> None:
        """Append a leaky ReLU. A slope that the engine lacks is `relu(x) - slope * relu(-x)`."""
        slope = self._per_value(slope)
        if np.allclose(slope, ENGINE_LEAK, rtol=1e-6, atol=0):  # files hold single precision
            self.activate("leaky_relu")
        elif slope.any():
            self._relu_with_twins(twin_gain=-1, twin_shift=0, mix=-slope)
        else:
            self.activate("relu")

    def clip(self, low: float, high: float) -> None:
        """Append a clamp, such as ReLU6: `low + relu(x - low) - relu(x - high)`."""
        if not -math.inf < low <= high:
            raise ValueError(f"clipping to {low:g}..{high:g} is not supported")
        self.scale(shift=-low)
        if high == math.inf:
            self.activate("relu")
        else:
            self._relu_with_twins(twin_gain=1, twin_shift=low - high, mix=-np.ones(self.width))
        self.scale(shift=low)

    def observe(self, low: float, high: float) -> None:
        """Note the range that a quantised model records for the values so far."""
        if self._mix is not None or self.activation == "softmax" or not self._gain.all():
            return
        bounds = np.sort((np.array([[low], [high]]) - self._shift) / self._gain, axis=0)
        if self.layers:
            self.layers[-1].bounds = _narrowed(bounds, self.layers[-1].bounds)
        else:
            self._input_bounds = _narrowed(bounds, self._input_bounds)

    def network(self) -> micronn.Network:
        """Finish the model. With labels, raw scores gain the softmax or sigmoid that they lack."""
        if self._mix is not None or not self.layers:
            self._open_layer()
        labels = self._final_labels()
        if labels and (self.activation not in ("softmax", "sigmoid") or self._is_scaled()):
            self.activate("softmax" if self.width > 1 else "sigmoid")
        *hidden, output = (layer.activation for layer in self.layers)
        if "softmax" in hidden:
            raise ValueError("softmax is supported only as the model's last step")
        numbers = [self._input_offset, self._input_scale, self._gain, self._shift]
        numbers += [part for layer in self.layers for part in (layer.rows, layer.biases)]
        if not all(np.isfinite(part).all() for part in numbers):
            raise ValueError("the model holds NaN or infinite weights")

        sizes = [len(self._input_scale), *(len(layer.rows) for layer in self.layers)]
        net = micronn.Network(sizes, hidden=hidden, output=output, labels=labels)
        net.set_weights([(layer.rows.tolist(), layer.biases.tolist()) for layer in self.layers])
        net.input_offset, net.input_scale = self._input_offset.tolist(), self._input_scale.tolist()
        net.output_offset, net.output_scale = self._shift.tolist(), self._gain.tolist()
        bounds = [self._input_bounds, *(layer.bounds for layer in self.layers)]
        ranges = [tuple(pair.tolist()) for pair in bounds if pair is not None]
        if len(ranges) == len(sizes):
            set_ranges(net, ranges)
        net.notes = Notes("classify" if net.labels else "regress", self.columns).to_json()
        return net

    def _per_value(self, numbers: ArrayLike) -> Array:
        flat = np.asarray(numbers, float).ravel()
        if flat.size not in (1, self.width):
            raise ValueError(f"a constant of {flat.size} numbers does not fit {self.width} values")
        return np.broadcast_to(flat, self.width)

    def _is_scaled(self) -> bool:
        return bool((self._gain != 1).any() or self._shift.any())

    def _move_scaling_to_input(self) -> None:
        # An offset cannot express the shift of an input whose gain is zero: the biases take that.
        live = self._gain != 0
        self._input_scale = self._gain
        self._input_offset = np.divide(-self._shift, self._gain, np.zeros(self.width), where=live)
        self._gain, self._shift = np.ones(self.width), np.where(live, 0, self._shift)

    def _open_layer(self) -> Layer:
        """Return a last layer that has no activation yet and yields the values so far."""
        if self.activation != "linear":
            self.dense(np.eye(self.width))
        layer = self.layers[-1]
        layer.rows = layer.rows * self._gain[:, None]
        layer.biases = layer.biases * self._gain + self._shift
        if layer.bounds is not None:
            layer.bounds = np.sort(layer.bounds * self._gain + self._shift, axis=0)
        self._restart(self.width)
        return layer

    def _relu_with_twins(self, twin_gain: float, twin_shift: float, mix: Array) -> None:
        layer = self._open_layer()
        layer.rows = np.vstack([layer.rows, layer.rows * twin_gain])
        layer.biases = np.hstack([layer.biases, layer.biases * twin_gain + twin_shift])
        if layer.bounds is not None:
            twins = np.sort(layer.bounds * twin_gain + twin_shift, axis=0)
            layer.bounds = np.maximum(np.hstack([layer.bounds, twins]), 0)
        layer.activation = "relu"
        self._mix = mix

    def _final_labels(self) -> list[str | int] | None:
        classes = max(self.width, 2)
        if self.labels is None:
            binary = self.activation == "sigmoid" and self.width == 1
            classifies = (binary or self.activation == "softmax") and not self._is_scaled()
            return list(range(classes)) if classifies else None
        if len(self.labels) != classes:
            raise ValueError(f"the model needs {classes} labels, but {len(self.labels)} were given")
        return [_plain_label(label) for label in self.labels]


def _narrowed(bounds: Array, known: Array | None) -> Array:
    return bounds if known is None else np.clip(bounds, known[0], known[1])


def _plain_label(label: Any) -> str | int:
    if isinstance(label, Real | np.bool_) and float(label).is_integer():
        return int(label)  # type: ignore[arg-type]
    return label.decode() if isinstance(label, bytes) else str(label)


def unsupported(what: Iterable[str], supported: Iterable[str]) -> ValueError:
    """The refusal that every importer gives for steps it does not know."""
    names = ", ".join(dict.fromkeys(what))
    return ValueError(f"cannot import {names}; supported: {', '.join(sorted(supported))}")
