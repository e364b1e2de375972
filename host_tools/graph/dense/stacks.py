"""A real graph as an engine network, where it is a plain stack of dense layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

import micronn
from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.passes.affines import affine_of
from host_tools.graph.tensors import Graph, Operation, Reals, Tensor
from micronn_ranges import set_ranges

Ranges: TypeAlias = Mapping[Tensor, tuple[float, float]]

MAX_WEIGHTS = 4_000_000
MAX_LAYERS = 32
_ENGINE_LEAK = 0.01
_BOUNDS = {"sigmoid": (0, 1), "tanh": (-1, 1)}


class _NoNetworkError(Exception):
    """The engine has no network that is the same function."""


def network_of(
    graph: Graph, labels: list[str | int] | None, ranges: Ranges
) -> micronn.Network | None:
    """The same function in every form, or None. `ranges` are those that a file records."""
    lookup = GraphBuilder.after(graph)
    try:
        stack, x = _Stack(graph.input.size), graph.input
        for operation in graph.operations:
            if isinstance(operation, ops.Constant):
                continue
            if x in ranges:
                stack.observe(*ranges[x])
            _append(stack, lookup, operation, x)
            x = operation.output
        if x in ranges:
            stack.observe(*ranges[x])
        return stack.network(labels)
    except _NoNetworkError:
        return None


def _append(stack: "_Stack", graph: GraphBuilder, operation: Operation, x: Tensor) -> None:
    affine = affine_of(graph, operation)
    if ((affine.x,) if affine else operation.inputs) != (x,):
        raise _NoNetworkError
    match operation:
        case _ if affine:
            gain, shift = affine.spread()
            stack.scale(gain.ravel(), shift.ravel(), isinstance(operation, ops.Add))
        case ops.Dense(weights=weights, biases=biases) if x.size == x.shape[-1]:
            stack.dense(weights, biases)
        case ops.Softmax() if 1 < x.size == x.shape[-1]:
            stack.activate("softmax")
        case ops.Curve(name="sigmoid" | "tanh" as name):
            stack.activate(name)
        case ops.Prelu(slopes=slopes):
            stack.leaky_relu(np.broadcast_to(slopes, x.shape).ravel())
        case ops.Reshape() | ops.Clip():
            pass
        case _:
            raise _NoNetworkError
    if isinstance(operation, ops.Limited) and operation.limits != NO_LIMITS:
        stack.clip(*operation.limits)


@dataclass
class _Layer:
    rows: Reals  # [unit, input]
    biases: Reals
    activation: str = "linear"
    bounds: Reals | None = None  # the units' lows and highs (before a softmax), where known


class _Stack:
    """A network under construction. Its values so far are `sum(units * gains) + shift`.

    The last layer has one run of units for each row of `gains`, and a value sums one of each run.
    Gains and shift wait there until the next step shows where they belong: in the input scaling,
    in a layer's weights, or in the output scaling.
    """

    def __init__(self, width: int) -> None:
        self.layers: list[_Layer] = []
        self._restart(width)
        self.input_offset, self.input_scale = self.shift, self.gains[0]
        self.input_bounds: Reals | None = None
        self.input_clamp: Reals | None = None  # which waits for the input scaling, in its units

    def _restart(self, width: int) -> None:
        if width > micronn.MAX_UNITS:
            raise _NoNetworkError
        self.width = width
        self.gains, self.shift = np.ones((1, width)), np.zeros(width)

    @property
    def activation(self) -> str | None:
        return self.layers[-1].activation if self.layers else None

    @property
    def is_scaled(self) -> bool:
        return bool(len(self.gains) > 1 or (self.gains != 1).any() or self.shift.any())

    def scale(self, gain: Reals, shift: Reals, is_addition: bool) -> None:
        """An addition straight after a layer's weights is its biases."""
        is_bias = is_addition and (gain == 1).all() and not self.is_scaled
        self.gains, self.shift = self.gains * gain, self.shift * gain + shift
        if is_bias and self.activation == "linear":
            self._open_layer()
        if self.input_clamp is not None:
            self.input_clamp = np.sort(np.where(gain, self.input_clamp * gain, 0) + shift, axis=0)

    def dense(self, rows: Reals, biases: Reals | float = 0.0) -> None:
        self._clamp_input()
        if not self.layers:
            self._move_scaling_to_input()
        self._check_room(rows.size * len(self.gains))
        biases, rows = rows @ self.shift + biases, np.hstack([rows * gain for gain in self.gains])
        self._restart(len(rows))
        self.layers.append(_Layer(rows, biases))

    def activate(self, name: str) -> None:
        layer = self._open_layer()
        layer.activation = name
        if name in _BOUNDS:
            layer.bounds = np.outer(_BOUNDS[name], np.ones(self.width))
        elif name != "softmax" and layer.bounds is not None:
            leak = _ENGINE_LEAK if name == "leaky_relu" else 0
            layer.bounds = np.maximum(layer.bounds, leak * layer.bounds)

    def leaky_relu(self, slopes: Reals) -> None:
        """A slope that the engine lacks is relu(x) - slope * relu(-x)."""
        if np.allclose(slopes, _ENGINE_LEAK, rtol=1e-6, atol=0):  # files hold single precision
            self.activate("leaky_relu")
        else:
            zeros = np.zeros(self.width)
            self._sum_of_relus([(1, zeros, zeros + 1), (-1, zeros, -slopes)])

    def clip(self, low: float, high: float) -> None:
        clamp = np.outer([low, high], np.ones(self.width))
        if self.layers:
            self._clamp(*clamp)
        else:
            self.input_clamp = _narrowed(clamp, self.input_clamp)

    def _clamp_input(self) -> None:
        if (clamp := self.input_clamp) is not None:
            self.input_clamp = None
            self._clamp(*clamp)

    def _clamp(self, lows: Reals, highs: Reals) -> None:
        """It is built outwards from 0, so that a limit that is never met costs no precision."""
        start = np.clip(0, lows, highs)
        terms = []
        for sign, ends in (1, highs), (-1, lows):
            is_open, is_limited = ends != start, np.isfinite(ends) & (ends != start)
            terms += [(sign, start, sign * is_open), (sign, ends, -sign * is_limited)]
        self._sum_of_relus(terms)
        self.shift = start

    def _sum_of_relus(self, terms: list[tuple[int, Reals, Reals]]) -> None:
        """Each term has a sign, bends and gains, and adds gain * relu(sign * (x - bend))."""
        terms = [term for term in terms if term[2].any()] or terms[:1]
        layer = self._open_layer()
        self._check_room(layer.rows.size * (len(terms) - 1))
        if self.width * len(terms) > micronn.MAX_UNITS:
            raise _NoNetworkError
        signs = np.hstack([sign * (gains != 0) for sign, _, gains in terms])
        bends = np.hstack([np.where(gains, bends, 0) for _, bends, gains in terms])
        layer.rows = np.tile(layer.rows, (len(terms), 1)) * signs[:, None]
        layer.biases = (np.tile(layer.biases, len(terms)) - bends) * signs
        if layer.bounds is not None:
            layer.bounds = np.sort((np.tile(layer.bounds, len(terms)) - bends) * signs, 0).clip(0)
        layer.activation = "relu"
        self.gains = np.array([gains for _, _, gains in terms], float)

    def observe(self, low: float, high: float) -> None:
        """Note the range that a quantised file records for the values so far."""
        if len(self.gains) > 1 or self.activation == "softmax" or not self.gains.all():
            return
        bounds = np.sort((np.array([[low], [high]]) - self.shift) / self.gains, axis=0)
        if self.layers:
            self.layers[-1].bounds = _narrowed(bounds, self.layers[-1].bounds)
        elif self.input_clamp is None:
            self.input_bounds = _narrowed(bounds, self.input_bounds)

    def network(self, labels: list[str | int] | None) -> micronn.Network:
        self._clamp_input()
        if labels and (self.is_scaled or self.activation not in ("softmax", "sigmoid")):
            raise _NoNetworkError
        # The integer form scales only the outputs of a linear layer, and none of them by 0.
        if not self.layers or len(self.gains) > 1 or not self.gains.all():
            self._open_layer()
        elif self.is_scaled and self.activation != "linear":
            gains, shift = self.gains, self.shift
            self._restart(self.width)
            self._open_layer()
            self.gains, self.shift = gains, shift
        *hidden, output = (layer.activation for layer in self.layers)
        if "softmax" in hidden or len(self.layers) > MAX_LAYERS:
            raise _NoNetworkError
        sizes = [len(self.input_scale), *(len(layer.rows) for layer in self.layers)]
        net = micronn.Network(sizes, hidden=hidden, output=output, labels=labels)
        net.set_weights([(layer.rows.tolist(), layer.biases.tolist()) for layer in self.layers])
        net.input_offset, net.input_scale = self.input_offset.tolist(), self.input_scale.tolist()
        net.output_offset, net.output_scale = self.shift.tolist(), self.gains[0].tolist()
        bounds = [self.input_bounds, *(layer.bounds for layer in self.layers)]
        ranges = [tuple(pair.tolist()) for pair in bounds if pair is not None]
        if len(ranges) == len(sizes):
            set_ranges(net, ranges)
        return net

    def _check_room(self, weights: int) -> None:
        if weights + sum(layer.rows.size for layer in self.layers) > MAX_WEIGHTS:
            raise _NoNetworkError

    def _move_scaling_to_input(self) -> None:
        # An offset cannot express the shift of an input whose gain is zero: the biases take that.
        gain = self.gains[0]
        offset = np.divide(-self.shift, gain, np.zeros(self.width), where=gain != 0)
        self.input_offset, self.input_scale = offset, gain
        self.gains, self.shift = np.ones((1, self.width)), np.where(gain, 0, self.shift)

    def _open_layer(self) -> _Layer:
        """A last layer that has no activation yet, and yields the values so far."""
        if self.activation != "linear":
            self._check_room(self.width**2)
            self.dense(np.eye(self.width))
        layer, gain = self.layers[-1], self.gains[0]
        layer.rows = layer.rows * gain[:, None]
        layer.biases = layer.biases * gain + self.shift
        if layer.bounds is not None:
            layer.bounds = np.sort(layer.bounds * gain + self.shift, axis=0)
        self._restart(self.width)
        return layer


def _narrowed(bounds: Reals, known: Reals | None) -> Reals:
    return bounds if known is None else np.clip(known, *bounds)
