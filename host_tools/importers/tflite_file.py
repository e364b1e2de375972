"""TensorFlow Lite files: float, float16, hybrid and integer, per tensor or per channel."""

from collections.abc import Sequence
from pathlib import Path

import micronn
from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.classifiers import labelled, middle_of
from host_tools.graph.dense.stacks import Ranges
from host_tools.graph.finishing import finish
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Graph, Operation, Tensor
from host_tools.graph.tidying import tidy
from host_tools.importers.formats import tflite_content
from host_tools.importers.litert.schema import ModelFile
from host_tools.importers.litert.translation import translate
from host_tools.notes import Notes


def read(
    path: Path, labels: Sequence[str | int] | None, dequantize: bool
) -> tuple[micronn.Network | GraphModel, Graph]:
    """The model, and the file's real graph as it was translated."""
    content = tflite_content(path.read_bytes())
    if not content:
        raise ValueError("the file is damaged or is not a TFLite model")
    file = ModelFile(content)
    real = translate(file, keeps_codes=False)
    if labels is None and real.ends_in_a_choice:
        labels = range(real.graph.output.size)
    if not dequantize and file.computes_on_bytes():
        coded = tidy(translate(file, keeps_codes=True).graph)
        if GraphModel(coded).bits:  # or else it has layers of floats, which no board would run
            return _with_classes(coded, real.graph, labels), real.graph
    if real.ranges and not dequantize:
        return finish(_saturating(real.graph, real.ranges), labels), real.graph
    return finish(real.graph, labels, real.ranges), real.graph


def _with_classes(coded: Graph, real: Graph, labels: Sequence[str | int] | None) -> GraphModel:
    """Only its real twin shows whether the last table is a sigmoid, or gives raw scores."""
    labels, middle = labelled(real, labels).labels, middle_of(GraphBuilder.after(real), real.output)
    notes = Notes("classify" if labels else "regress").to_json()
    return GraphModel(coded, labels, middle or 0.0, notes)


def _saturating(graph: Graph, ranges: Ranges) -> Graph:
    """Holds each tensor within the range of the codes that it had, as LiteRT does."""
    builder = GraphBuilder(graph.input)

    def held(old: Tensor, new: Tensor) -> Tensor:
        return builder.clip(new, *ranges[old]) if old in ranges else new

    copies = {graph.input: held(graph.input, graph.input)}
    for operation in graph.operations:
        result = builder.copy(operation, [copies[x] for x in operation.inputs])
        copies[operation.output] = (
            result if _has_own_range(operation) else held(operation.output, result)
        )
    return builder.graph(copies[graph.output])


def _has_own_range(operation: Operation) -> bool:
    if isinstance(operation, ops.Curve):
        return operation.name in ("log", "sigmoid", "tanh")
    return isinstance(operation, ops.Move | ops.Softmax)
