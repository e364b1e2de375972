"""What makes an imported graph a classifier: its labels, and the last step that they imply."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.model import GraphModel
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.passes.affines import affine_of
from host_tools.graph.tensors import Graph, Operation, Tensor


def labelled(graph: Graph, labels: Sequence[Any] | None) -> GraphModel:
    """Probabilities make a classifier of a model, and labels make probabilities of raw scores.

    The codes of an integer graph are the file's own, so nothing is added to those.
    """
    if GraphModel(graph).bits:
        return _labelled_codes(graph, labels)
    new = GraphBuilder.after(graph)
    output, last = graph.output, last_step(new, graph.output)
    is_log = isinstance(last, ops.Curve) and last.name == "log"
    if last and is_log and isinstance(last_step(new, last.inputs[0]), ops.Softmax):
        output = last.inputs[0]
    if _gives_chances(last_step(new, output), output.size):
        return GraphModel(new.graph(output), _checked(labels, output.size))
    if labels is None:
        return GraphModel(graph)
    labels = _checked(labels, output.size)
    if (middle := middle_of(new, output)) is not None and (middle or output.size > 1):
        return GraphModel(graph, labels, middle if output.size == 1 else 0.5)
    output = new.reshape(output, [output.size])
    output = new.add(ops.Softmax, [output]) if output.size > 1 else new.curve(output, "sigmoid")
    return GraphModel(new.graph(output), labels)


def _labelled_codes(graph: Graph, labels: Sequence[Any] | None) -> GraphModel:
    model, size = GraphModel(graph), graph.output.size
    last = last_step(GraphBuilder.after(graph), model.output_codes)
    low, high = model.output_codes.codes.span
    is_share = size == 1 and low == 0 and high < 1.01
    is_sigmoid = is_share and isinstance(last, ops.Lookup)
    if labels is None and not is_sigmoid and not _gives_chances(last, size):
        return model
    return replace(model, labels=_checked(labels, size), boundary=0 if low < 0 else 0.5)


def last_step(graph: GraphBuilder, x: Tensor) -> Operation | None:
    """The last operation that does more than reshape, or change the coding."""
    maker = graph.makers.get(x)
    recodes = bool(x.coding) and isinstance(maker, ops.Clip)
    if maker and (recodes or isinstance(maker, ops.Reshape | ops.Quantise | ops.Dequantise)):
        return last_step(graph, maker.inputs[0])
    return maker


def _gives_chances(last: Operation | None, size: int) -> bool:
    if isinstance(last, ops.Softmax | ops.TableSoftmax):
        return 1 < size == last.output.shape[-1]
    return size == 1 and isinstance(last, ops.Curve) and last.name == "sigmoid"


def middle_of(graph: GraphBuilder, x: Tensor) -> float | None:
    """Of an output that has two ends, such as a percentage. A raw score has none."""
    match last := last_step(graph, x):
        case ops.Softmax() | ops.Curve(name="sigmoid"):
            return 0.5
        case ops.Curve(name="tanh") if x.size == 1:
            return 0
        case ops.Limited(limits=limits) if x.size == 1 and math.isfinite(sum(limits)):
            low, high = limits
            return (low + high) / 2 if low >= 0 else 0
        case ops.Add(inputs=(a, b), subtracts=False) if _is_blend(graph, a, b):
            return 0.5
    affine = affine_of(graph, last)
    if not affine or affine.limits != NO_LIMITS or (middle := middle_of(graph, affine.x)) is None:
        return None
    return float((middle * affine.gain + affine.shift).mean())


def _is_blend(graph: GraphBuilder, *parts: Tensor) -> bool:
    """Whether these are each a softmax times a share, and so add up to probabilities."""
    total = 0.0
    for part in parts:
        affine = affine_of(graph, last_step(graph, part))
        if (
            not affine
            or affine.shift.any()
            or not isinstance(last_step(graph, affine.x), ops.Softmax)
        ):
            return False
        total += affine.gain.mean()
    return math.isclose(total, 1, rel_tol=1e-6)


def can_tie(graph: GraphBuilder, scores: Tensor) -> bool:
    """Whether two classes can score the same more often than by chance."""
    last = last_step(graph, scores)
    if affine := affine_of(graph, last):
        return not (affine.gain.all() and affine.is_unlimited) or can_tie(graph, affine.x)
    if isinstance(last, ops.Softmax):
        return can_tie(graph, last.inputs[0])
    if not isinstance(last, ops.Dense) or last.limits != NO_LIMITS:
        return True
    return len(np.unique(last.weights, axis=0)) < len(last.weights)


def ties_at_a_clamp(graph: Graph) -> bool:
    """Whether the scores of a last softmax are held within limits other than a ReLU's."""
    steps = GraphBuilder.after(graph)
    softmax = last_step(steps, graph.output)
    last = last_step(steps, softmax.inputs[0]) if isinstance(softmax, ops.Softmax) else None
    while (affine := affine_of(steps, last)) and affine.is_unlimited:
        last = last_step(steps, affine.x)
    return isinstance(last, ops.Limited) and last.limits not in (NO_LIMITS, (0, math.inf))


def _checked(labels: Sequence[Any] | None, outputs: int) -> list[str | int]:
    classes = max(outputs, 2)
    plain = [_plain(label) for label in (range(classes) if labels is None else labels)]
    if len(plain) != classes:
        raise ValueError(f"the model needs {classes} labels, but {len(plain)} were given")
    if len(set(plain)) < classes:
        raise ValueError(f"in the labels {plain[:12]}, each class needs its own string or integer")
    return plain


def _plain(label: Any) -> str | int:
    if isinstance(label, Real | np.bool_) and float(label).is_integer():
        return int(label)  # type: ignore[arg-type]
    return label.decode() if isinstance(label, bytes) else str(label)
