"""A graph's last dense layer, and what it comes to with the steps that follow it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.evaluator import CURVES, apply, sigmoid
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Graph, Operation, Reals, Tensor
from micronn import MAX_UNITS

_RAMP = 1024  # codes at most, at which the later steps are tried
_CURVE_ERROR = 0.02  # of a table of bytes
_OUTPUT_ROOM = 3  # our quantiser gives outputs 16 bits, over this many times what it saw
_BENDS = ops.Lookup, ops.Softmax, ops.TableSoftmax, ops.Dequantise  # where straight scaling ends
_NEW_LABELS = "give it new labels, and it learns those from nothing"


@dataclass(frozen=True)
class RealLayer:
    """activation(weights @ codes + biases). `ends` has the lowest and highest of each sum, and
    `spread` is how far the sums ranged on the model's own data."""

    weights: Reals
    biases: Reals
    activation: str
    ends: Reals
    spread: float = 0


class _NoDenseEnding(ValueError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}: give it new labels, and a new layer learns from its outputs")


def last_dense(graph: Graph) -> ops.Weighted:
    """The layer that all the outputs come from. A convolution over its whole input counts."""
    kinds = ops.Dense | ops.Convolution
    layer = next((op for op in reversed(graph.operations) if isinstance(op, kinds)), None)
    if layer is None:
        raise _NoDenseEnding("the model has no dense layer")
    if layer.weights[0].size != layer.inputs[0].size or len(layer.weights) != layer.output.size:
        raise _NoDenseEnding(
            f"the model's last layer slides over {list(layer.inputs[0].shape)} values, "
            "but only a dense layer can learn"
        )
    known = {layer.output}
    for operation in _after(layer, graph):
        if not known.issuperset(operation.inputs):
            raise _NoDenseEnding("the model's outputs do not all come from its last dense layer")
        known.add(operation.output)
    return layer


def read_by_head(graph: Graph, is_for_new_labels: bool) -> Tensor:
    """The input of the last dense layer. A new head can do without one, and read the outputs."""
    try:
        x = last_dense(graph).inputs[0]
    except _NoDenseEnding:
        if not is_for_new_labels:
            raise
        x = _before_any_softmax(graph)
    if x.size > MAX_UNITS:
        raise ValueError(
            f"the layer that learns would have {x.size:,} inputs, but may have {MAX_UNITS:,}: "
            "pool before it"
        )
    return x


def _before_any_softmax(graph: Graph) -> Tensor:
    """The outputs. A softmax would lose all but the highest few."""
    makers, x = {operation.output: operation for operation in graph.operations}, graph.output
    while isinstance(makers[x], ops.Dequantise | ops.Reshape | ops.Softmax | ops.TableSoftmax):
        x = makers[x].inputs[0]
    return x


def _after(layer: Operation, graph: Graph) -> list[Operation]:
    """What the outputs need, if they are given the layer's output and its input."""
    needed, later = {graph.output}, []
    for operation in reversed(graph.operations):
        if operation.output in needed and operation.output not in (layer.output, *layer.inputs):
            needed.update(operation.inputs)
            later.append(operation)
    return later[::-1]


def as_real_layer(model: GraphModel) -> RealLayer:
    """The last dense layer and all after it, as one function of the codes that it reads.

    A classifier's raw scores become probabilities, which are what it learns by.
    """
    layer = last_dense(model.graph)
    later = _after(layer, model.graph)
    if len(layer.weights) > MAX_UNITS:
        raise ValueError(f"the model has over {MAX_UNITS:,} outputs, the most that can learn")
    ramp, values = _tried(layer, later)
    bend = next(op for op in later if isinstance(op, _BENDS))
    scores, outputs = _scores(bend, values[bend.inputs[0]]), values[model.graph.output]
    slopes, starts = _lines(ramp, scores)
    factors = slopes * np.ravel(layer.scaling.factors if layer.scaling else 1)
    rows = layer.weights.reshape(len(layer.weights), -1)
    biases = (layer.biases - rows.sum(axis=1) * layer.inputs[0].codes.zero) * factors
    biases += starts + slopes * layer.output.codes.zero
    ends = np.array([scores.min(axis=0), scores.max(axis=0)])
    spread = float(np.ptp(ends)) / (1 if layer.output.codes.count <= 256 else _OUTPUT_ROOM)
    real = RealLayer(rows * factors[:, None], biases, "linear", ends, spread)
    if isinstance(bend, ops.Softmax | ops.TableSoftmax):
        return replace(real, activation="softmax")
    if model.labels:
        return _classifying(real, scores, outputs, model.boundary)
    return replace(real, activation=_regressors_activation(bend, scores, outputs))


def _tried(layer: ops.Weighted, later: list[Operation]) -> tuple[Reals, dict[Tensor, Reals]]:
    """A ramp of the layer's codes, and each later tensor as [code, unit] when all give that one."""
    coding, units = layer.output.codes, layer.output.size
    low, high = np.clip([coding.low, coding.high], *layer.limits)
    ramp = np.unique(np.linspace(low, high, _RAMP).round())
    codes = ramp.astype(np.int64).repeat(units).reshape(-1, *layer.output.shape)
    values: dict[Tensor, np.ndarray] = {layer.output: codes}
    for operation in later:
        if not _keeps_units(operation, units):
            raise ValueError(
                f"the model's last dense layer is followed by {type(operation).__name__}, "
                f"which a layer that learns cannot take in: {_NEW_LABELS}"
            )
        values[operation.output] = apply(operation, *(values[x] for x in operation.inputs))
    return ramp, {x: value.reshape(len(value), -1) for x, value in values.items()}


def _keeps_units(operation: Operation, units: int) -> bool:
    """Whether each unit's result stays in its place, and only a softmax mixes them."""
    match operation:
        case ops.Constant():
            return True
        case ops.Softmax() | ops.TableSoftmax():
            return operation.output.shape[-1] == units
        case (
            ops.Depthwise(window=window)
            | ops.AveragePool(window=window)
            | ops.MaxPool(window=window)
        ):
            is_apart = window.size == (1, 1)
        case _:
            is_apart = isinstance(operation, ops.Reshape) or not isinstance(operation, ops.Move)
    return is_apart and operation.output.size == units


def _scores(bend: Operation, codes: Reals) -> Reals:
    """The real numbers that go into a curve, or that the model gives."""
    coding = bend.inputs[0].codes
    match bend:
        case ops.Dequantise():
            return apply(bend, codes.reshape(-1, *bend.output.shape)).reshape(codes.shape)
        case ops.Softmax(scaling=scaling) if scaling:
            scale = float(np.ravel(scaling.factors)[0]) / ops.SOFTMAX_ONE
        case ops.TableSoftmax(exponentials=exponentials):  # which have LiteRT's beta in them
            scale = math.log(exponentials[0] / max(exponentials[1], 1))
        case _:
            scale = coding.scale
    return (codes - coding.zero) * scale


def _lines(ramp: Reals, scores: Reals) -> Reals:
    """[slopes, starts] of each unit's scores against the ramp, where they do not saturate."""
    lines = []
    for own in scores.T:
        inside = (own.min() < own) & (own < own.max())
        places = inside if inside.sum() > 1 else slice(None)
        slope, start = np.polyfit(ramp[places], own[places], 1) if np.ptp(own) else (0, own[0])
        if abs(slope * ramp + start - own)[places].max() > _CURVE_ERROR * np.ptp(own):
            raise _strange_curve()
        lines.append((slope, start))
    return np.transpose(lines)


def _classifying(real: RealLayer, scores: Reals, outputs: Reals, boundary: float) -> RealLayer:
    """Any curve will do that keeps the order of the scores."""
    rising = outputs[scores[:, 0].argsort(kind="stable")]
    sign = 1 if rising[-1, 0] >= rising[0, 0] else -1
    if (sign * np.diff(rising, axis=0) < -_CURVE_ERROR * np.ptp(outputs)).any():
        raise _strange_curve()
    if _follows(outputs, sigmoid(scores)) and (scores.shape[1] > 1 or boundary == 0.5):
        return replace(real, activation="sigmoid")
    weights, biases = sign * real.weights, sign * real.biases
    if scores.shape[1] > 1:
        return replace(real, weights=weights, biases=biases, activation="softmax")
    turn = np.interp(boundary, rising[::sign, 0], np.sort(scores[:, 0])[::sign])
    return replace(real, weights=weights, biases=biases - sign * turn, activation="sigmoid")


def _regressors_activation(bend: Operation, scores: Reals, outputs: Reals) -> str:
    if isinstance(bend, ops.Dequantise):
        stops_at_zero = abs(scores.min(axis=0)) <= 1e-6 * np.ptp(scores, axis=0)
        return "relu" if stops_at_zero.all() else "linear"
    for name in "sigmoid", "tanh":
        if _follows(outputs, CURVES[name](scores, 1)):
            return name
    raise _strange_curve()


def _follows(outputs: Reals, curve: Reals) -> bool:
    return bool(abs(outputs - curve).max() <= _CURVE_ERROR)


def _strange_curve() -> ValueError:
    return ValueError(
        "the model's last dense layer is followed by a curve that cannot learn, which is any but "
        f"a last softmax, sigmoid, tanh or ReLU: {_NEW_LABELS}"
    )
