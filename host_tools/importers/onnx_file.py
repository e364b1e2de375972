"""ONNX files, as PyTorch, Keras, MATLAB and skl2onnx write them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

import micronn
from host_tools.graph import operations as ops
from host_tools.graph.builder import MAX_OPERATIONS, GraphBuilder
from host_tools.graph.classifiers import can_tie, last_step, middle_of
from host_tools.graph.finishing import finish, finish_rounded
from host_tools.graph.model import GraphModel
from host_tools.graph.shapes import Batch, Shape
from host_tools.graph.tensors import Graph, Tensor
from host_tools.importers import onnx_graph
from host_tools.importers.onnx_nodes import TRANSLATIONS, classical, constants, moves
from host_tools.importers.onnx_nodes.step import Choice, Data, Step, Value
from host_tools.importers.refusals import VARYING_SIZE, check_weights, unsupported
from host_tools.importers.scores import to_log_odds

MAX_NODES = 5 * MAX_OPERATIONS
_DOMAINS = "", "ai.onnx", "ai.onnx.ml"
_RECURRENT = "GRU", "LSTM", "Loop", "RNN", "Scan"
_KNOWN = {*TRANSLATIONS, *constants.TRANSLATIONS, "If", onnx_graph.SHARES}


def read(
    path: Path, labels: Sequence[str | int] | None, dequantize: bool
) -> tuple[micronn.Network | GraphModel, Graph]:
    """The model, and the file's real graph as it was translated."""
    model = onnx_graph.load(path)
    onnx_graph.simplify_shares(model.graph)
    onnx_graph.drop_spare_nodes(model.graph)
    _check_operators(model.graph.node)
    reader = _Reader(model)
    reader.visit(model.graph)
    outputs = [reader.value(output.name) for output in model.graph.output]
    output, labels = _result(reader.builder, outputs, labels)
    graph = reader.builder.graph(output)
    if any(isinstance(operation, ops.Quantise) for operation in graph.operations):
        return finish_rounded(graph, labels, reader.columns, dequantize), graph
    return finish(graph, labels, columns=reader.columns), graph


def _name(node: NodeProto) -> str:
    is_fused = node.domain == "com.microsoft" and (
        "Linear" in node.op_type or node.op_type == "QGemm"
    )
    return node.op_type if is_fused or node.domain in _DOMAINS else f"{node.domain}.{node.op_type}"


def _check_operators(nodes: Sequence[NodeProto]) -> None:
    if len(nodes) > MAX_NODES:
        raise ValueError(f"the model is over the limit of {MAX_NODES:,} nodes")
    names = [*map(_name, nodes)]
    if recurrent := [name for name in names if name in _RECURRENT]:
        raise unsupported([f"{name}, which is recurrent" for name in recurrent], TRANSLATIONS)
    if unknown := [name for name in names if name not in _KNOWN]:
        raise unsupported(unknown, TRANSLATIONS)


class _Reader:
    def __init__(self, model: onnx.ModelProto) -> None:
        versions = (o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))
        self._opset = max(versions, default=onnx.defs.onnx_opset_version())
        self._values: dict[str, Value] = {}
        self._constant_values = self._weights = 0
        self.columns: list[str] = []
        self._start(model.graph)

    def _start(self, graph: onnx.GraphProto) -> None:
        needed = {name for node in graph.node for name in onnx_graph.read_by(node)}
        needed |= {value.name for value in graph.output}
        needed -= {tensor.name for tensor in graph.initializer}
        inputs = {v.name: v.type.tensor_type for v in graph.input if v.name in needed}
        shapes = {name: [n.dim_value for n in kind.shape.dim] for name, kind in inputs.items()}
        if len(inputs) > 1 and all(shape[1:] == [1] for shape in shapes.values()):
            self.columns = onnx_graph.column_order(graph, [*inputs])
        elif len(inputs) != 1:
            raise _not_one_input([*inputs])
        first, *others = shapes[next(iter(inputs))] or [1]
        if min(others, default=1) < 1:
            raise ValueError(VARYING_SIZE)
        shape: Shape = max(first, 1), *([len(self.columns)] if self.columns else others)
        self._batch = Batch.of_input(shape)
        self.builder = GraphBuilder(Tensor("input", self._batch.drop(shape)))
        for at, name in enumerate(self.columns or inputs):
            dtype = helper.tensor_dtype_to_np_dtype(inputs[name].elem_type)
            if dtype.hasobject:
                raise ValueError(f"its input {name!r} is text")
            x = Data(self.builder.input, shape, dtype.type if dtype.kind in "biu" else None)
            column = Step(self.builder, self._batch, self._opset, [x, np.array([at])], {"axis": 1})
            self._values[name] = moves.gather(column) if self.columns else x

    def value(self, name: str) -> Value:
        if name not in self._values:
            raise ValueError(f"it uses {name!r}, which is no operator's main result")
        return self._values[name]

    def visit(self, graph: onnx.GraphProto) -> None:
        if graph.sparse_initializer:
            raise ValueError("sparse weights are not supported")
        for tensor in graph.initializer:
            self._store(tensor.name, numpy_helper.to_array(tensor))
        for node in graph.node:
            try:
                for name, result in zip(node.output, self._results(node), strict=False):
                    self._store(name, result)
            except ValueError as error:
                raise ValueError(f"cannot import {node.op_type}: {error}") from error

    def _store(self, name: str, value: Value) -> None:
        self._values[name] = value
        self._constant_values += value.size if isinstance(value, np.ndarray) else 0
        if self._constant_values > (limit := constants.MAX_CONSTANT_VALUES):
            raise ValueError(f"the model's constants are over the limit of {limit:,} values")

    def _results(self, node: NodeProto) -> Sequence[Value]:
        operands = [self.value(name) if name else None for name in node.input]
        options = {option.name: helper.get_attribute_value(option) for option in node.attribute}
        step = Step(self.builder, self._batch, self._opset, operands, options, len(node.output))
        name, is_constant = node.op_type, all(isinstance(x, np.ndarray | None) for x in operands)
        if not is_constant:
            self._weights += sum(x.size for x in operands if isinstance(x, np.ndarray))
        check_weights(self._weights)
        if options.get("broadcast") and "axis" in options:
            step = moves.lined_up(step)
        if name == "If":  # PyTorch asks whether an axis can be squeezed
            branch = options["then_branch" if step.constant(0).item() else "else_branch"]
            _check_operators(branch.node)
            self.visit(branch)
            return [self.value(output.name) for output in branch.output]
        if is_constant and name in constants.TRANSLATIONS:
            return _each(constants.TRANSLATIONS[name](step))
        if name == onnx_graph.SHARES:
            return [classical.shares(step)]
        if name not in TRANSLATIONS:
            supported = ", ".join(sorted(TRANSLATIONS))
            raise ValueError(f"it works on constants only; supported: {supported}")
        return _each(TRANSLATIONS[name](step))


def _each(results: Value | Sequence[Value]) -> Sequence[Value]:
    return results if isinstance(results, Sequence) else [results]


def _not_one_input(names: list[str]) -> ValueError:
    hint = ""
    if any("normalization" in name for name in names):
        hint = "; Keras left its Normalization layer's numbers out, so export to .tflite"
    listed = ", ".join(map(repr, names[:8]))
    return ValueError(
        f"the model must have one input, and keep no state, but has {len(names)}: {listed}{hint}"
    )


def _result(
    graph: GraphBuilder, outputs: list[Value], labels: Sequence[Any] | None
) -> tuple[Tensor, Sequence[Any] | None]:
    """The scores or values, and any labels. A file may give the chosen class as well."""
    choices = [output for output in outputs if isinstance(output, Choice)]
    values = [output for output in outputs if isinstance(output, Data)]
    choice = choices[0] if choices else None
    results = values or [choice.scores for choice in choices]
    sources = {_source(graph, x) for x in (*values, *(choice.scores for choice in choices))}
    if len(sources) != 1 or len({x.tensor for x in values}) > 1:
        raise ValueError("its outputs must be one tensor, and perhaps the class that it chooses")
    result = results[0]
    output = result.tensor
    if result.second and (choice or result.labels or _is_a_chance(graph, result.second, labels)):
        output = result.second
    if labels is None:
        own = (choice and choice.labels) or result.labels
        labels = own or (range(max(output.size, 2)) if choice else None)
    if choice and choice.has_margins:
        output = to_log_odds(graph, output)
    if choice and labels and choice.last_wins and output.size > 1 and can_tie(graph, output):
        output, labels = _reversed(graph, output), labels[::-1]  # here, the first wins a tie
    return output, labels


def _is_a_chance(graph: GraphBuilder, x: Tensor, labels: Sequence[Any] | None) -> bool:
    """Whether it makes a binary classifier alone. A regressor keeps every output."""
    is_sigmoid = getattr(last_step(graph, x), "name", "") == "sigmoid"
    return is_sigmoid or bool(labels and middle_of(graph, x))


def _source(graph: GraphBuilder, x: Data) -> Tensor:
    """The raw scores, of which these are the probabilities or the second column."""
    tensor = x.second or x.tensor
    while last := last_step(graph, tensor):
        rises = isinstance(last, ops.Curve) and last.name in ("log", "sigmoid")
        if not rises and not (
            isinstance(last, ops.Softmax) and last.output.shape[-1] == tensor.size
        ):
            return last.output
        tensor = last.inputs[0]
    return graph.input


def _reversed(graph: GraphBuilder, scores: Tensor) -> Tensor:
    last = last_step(graph, scores)
    if isinstance(last, ops.Softmax):
        return graph.add(ops.Softmax, [_reversed(graph, last.inputs[0])])
    return graph.slice(graph.reshape(scores, [scores.size]), [slice(None, None, -1)])
