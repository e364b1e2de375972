"""From the graph that an importer translated to the model that the user gets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import micronn
from host_tools.graph import passes
from host_tools.graph.checks import check_graph
from host_tools.graph.classifiers import labelled, ties_at_a_clamp
from host_tools.graph.dense.stacks import Ranges, network_of
from host_tools.graph.inputs import rescales_bytes, sample_shape
from host_tools.graph.model import GraphModel
from host_tools.graph.quantising import roundings
from host_tools.graph.tensors import Graph
from host_tools.notes import Notes

_LARGEST = float(np.finfo(np.float32).max)


def finish(
    graph: Graph,
    labels: Sequence[Any] | None = None,
    ranges: Ranges | None = None,
    columns: Sequence[str] = (),
) -> micronn.Network | GraphModel:
    """A real graph is simplified, and becomes a network if it can. An integer one stays as it is.

    `ranges` are those that a quantised file records, with which a network needs no calibration.
    `columns` names the inputs.
    """
    model: micronn.Network | GraphModel
    if GraphModel(graph).bits:
        model = labelled(graph, labels)
    else:
        _check_finite(graph)
        check_graph(graph)
        with np.errstate(all="ignore"):  # what overflows is refused
            model = _finish_real(graph, labels, ranges or {})
    return _with_notes(model, graph, columns)


def finish_rounded(
    graph: Graph, labels: Sequence[Any] | None, columns: Sequence[str], dequantize: bool
) -> micronn.Network | GraphModel:
    """A real graph that rounds to a file's codes becomes an integer one, unless dequantised."""
    _check_finite(graph)
    check_graph(graph)
    if not dequantize:
        model = labelled(passes.tidied(roundings.rounded_once(graph)), labels)
        if integer := roundings.on_own_codes(passes.folded(model.graph)):
            return _with_notes(replace(model, graph=integer), graph, columns)
    graph, ranges = roundings.without_roundings(graph, saturates=not dequantize)
    return finish(graph, labels, ranges if dequantize else None, columns)


def _with_notes(
    model: micronn.Network | GraphModel, graph: Graph, columns: Sequence[str]
) -> micronn.Network | GraphModel:
    """They keep what the passes would lose of the graph as it was translated."""
    notes = Notes("classify" if model.labels else "regress", list(columns))
    shape = list(sample_shape(graph))
    notes.shape = shape if max(shape) < graph.input.size else []
    notes.pixels = rescales_bytes(graph)
    model.notes = notes.to_json()
    return model


def _finish_real(
    graph: Graph, labels: Sequence[Any] | None, ranges: Ranges
) -> micronn.Network | GraphModel:
    if ranges:  # which are of the tensors before any pass
        model = labelled(graph, labels)
        if net := network_of(model.graph, model.labels, ranges):
            return net
    model = labelled(passes.tidied(graph), labels)
    stack, model.graph = model.graph, passes.folded(model.graph)
    _check_finite(model.graph)
    if labels is not None and ties_at_a_clamp(stack):  # which a network has only roughly
        return model
    return network_of(stack, model.labels, {}) or network_of(model.graph, model.labels, {}) or model


def _check_finite(graph: Graph) -> None:
    for operation in graph.operations:
        arrays = (field for field in vars(operation).values() if isinstance(field, np.ndarray))
        is_finite = all((abs(array) <= _LARGEST).all() for array in arrays)
        if not is_finite or np.isnan(getattr(operation, "limits", 0)).any():
            raise ValueError("the model holds NaN or infinite weights")
