"""The operators of skl2onnx, and the choice of a class."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.classifiers import middle_of
from host_tools.graph.passes.affines import affine_of
from host_tools.graph.passes.idioms import written_out_curve
from host_tools.importers.onnx_nodes import arithmetic, moves
from host_tools.importers.onnx_nodes.layers import dense
from host_tools.importers.onnx_nodes.step import Choice, Data, Step, Translation, Value
from host_tools.importers.scores import shares_of, with_ties_settled

_CERTAIN = 24 * math.log(2)  # the score from which a sigmoid is 1 in single precision


def _choose(step: Step, sign: int) -> Choice:
    x, axis = step.moved(), step.options.get("axis", 0)
    tensor, (at,) = step.along(x, [axis])
    if not 1 < tensor.shape[at] == tensor.size:
        raise ValueError(
            f"it acts along axis {axis} of shape {list(x.shape)}, not on a score for each class"
        )
    scores = x if sign > 0 else arithmetic.multiply(step, x, -1)
    return Choice(scores, last_wins=bool(step.options.get("select_last_index")))


def _concatenate(step: Step) -> Value:
    """skl2onnx gives two classes [-score, score] or [1 - p, p]. The engine has only the second."""
    joined = moves.concatenate(step)
    if not isinstance(joined, Data) or joined.tensor.size != 2:
        return joined
    first, second = (getattr(x, "tensor", None) for x in (step.operands[0], step.operands[-1]))
    mirror = first and affine_of(step.graph, step.graph.makers.get(first))
    if not mirror or mirror.x is not second or mirror.gain != -1:
        return joined
    is_mirrored = mirror.shift == 2 * (middle_of(step.graph, mirror.x) or 0)
    return replace(joined, second=second) if is_mirrored else joined


def _rows(step: Step, index: int = 0) -> Data:
    """These operators take whole numbers as they are."""
    x = moves.cast(step.on(step.moved(index), to=1))
    assert isinstance(x, Data)
    return x if len(x.shape) > 1 else step.result(x.tensor, (1, *x.shape))


def _scaler(step: Step) -> Data:
    centred = arithmetic.subtract(step, _rows(step), step.options.get("offset", 0.0))
    return arithmetic.multiply(step, centred, step.options.get("scale", 1.0))


def _imputer(step: Step) -> Data:
    """No model takes NaN, so there is never one to replace."""
    missing = step.options.get("replaced_value_float", step.options.get("replaced_value_int64", 0))
    if not math.isnan(missing):
        raise ValueError(f"it replaces readings of {missing:g}; export the model without it")
    return step.data()


def _linear(step: Step, units: slice = slice(None)) -> Data:
    x = _rows(step)
    weights = np.reshape(step.options["coefficients"], (-1, x.shape[-1]))
    biases = np.broadcast_to(step.options.get("intercepts", 0.0), len(weights))
    return arithmetic.add(step, dense(step, x, weights[units]), biases[units])


def _transformed(step: Step, scores: Data) -> Data:
    match name := step.options.get("post_transform", b"NONE").decode():
        case "NONE":
            return scores
        case "LOGISTIC":
            return arithmetic.curve(step.on(scores), "sigmoid")
        case "SOFTMAX" if scores.shape[-1] > 1:
            return arithmetic.softmax(step.on(scores, axis=-1))
    raise ValueError(f"post_transform {name} is not supported on shape {list(scores.shape)}")


def _linear_classifier(step: Step) -> tuple[Choice, Data]:
    transform = step.options.get("post_transform", b"NONE")
    scores = _transformed(step, _linear(step))
    parts = step.options["coefficients"], step.options.get("intercepts", [0, 0])
    is_binary = scores.shape[-1] == 2 and transform != b"SOFTMAX"
    if is_binary and not any(np.reshape(part, (2, -1)).sum(axis=0).any() for part in parts):
        scores = replace(scores, second=_transformed(step, _linear(step, slice(1, 2))).tensor)
    return Choice(scores, _class_labels(step), has_margins=transform == b"NONE"), scores


def _class_labels(step: Step) -> tuple[Any, ...]:
    lists = [value for name, value in step.options.items() if name.startswith("classlabels")]
    return tuple(label for labels in lists for label in labels)


def _normaliser(step: Step) -> Data:
    x = step.data()
    maker = step.graph.makers.get(x.tensor)
    is_sigmoid = isinstance(maker, ops.Curve) and maker.name == "sigmoid"
    if step.options.get("norm") != b"L1" or not (is_sigmoid or isinstance(maker, ops.Softmax)):
        raise ValueError("it is supported only on a classifier's probabilities")
    return x if x.second or not is_sigmoid else shares(step)


def shares(step: Step) -> Data:
    """What onnx_graph.py leaves of the way in which skl2onnx makes probabilities sum to 1."""
    x = step.data()
    if x.second:
        return x
    graph, maker = step.graph, step.graph.makers.get(x.tensor)
    chances = (maker and written_out_curve(graph, maker)) or x.tensor
    if not isinstance(maker := graph.makers.get(chances), ops.Curve) or maker.name != "sigmoid":
        return Data(shares_of(graph, chances), x.shape)
    scores = graph.clip(maker.inputs[0], -math.inf, _CERTAIN)
    result = with_ties_settled(graph, shares_of(graph, graph.curve(scores, "sigmoid")), scores)
    return Data(result, x.shape)


def _pick(step: Step) -> Value:
    x, places = step.operands
    if isinstance(places, Choice):
        return moves.gather(step)
    if isinstance(x, Data) and x.second and step.constant(1).ravel().tolist() == [1]:
        return step.result(x.second, (*x.shape[:-1], 1))
    return moves.gather(step.on(x, step.constant(1).ravel(), axis=-1))


def _join_features(step: Step) -> Value:
    parts = [_rows(step, at) for at in range(len(step.operands))]
    widths = [x.tensor.size for x in parts]
    if step.options.get("inputdimensions", widths) != widths:
        raise ValueError("it cuts or pads its inputs, which is not supported")
    return moves.concatenate(step.on(*parts, axis=1))


TRANSLATIONS: dict[str, Translation] = {
    "ArgMax": lambda step: _choose(step, 1),
    "ArgMin": lambda step: _choose(step, -1),
    "ArrayFeatureExtractor": _pick,
    "Concat": _concatenate,
    "FeatureVectorizer": _join_features,
    "Imputer": _imputer,
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": lambda step: _transformed(step, _linear(step)),
    "Normalizer": _normaliser,
    "Scaler": _scaler,
    "ZipMap": lambda step: replace(step.data(), labels=_class_labels(step)),
}
