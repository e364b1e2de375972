"""Whatever is worked out from one byte alone becomes one table, however many steps it took."""

from dataclasses import dataclass, replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import apply
from host_tools.graph.tensors import Graph, Operation, Tensor


@dataclass(frozen=True)
class _Function:
    """A tensor's number for each code of `source`. A constant has no source, and one number."""

    source: Tensor | None
    results: np.ndarray


def merge_lookups(graph: Graph) -> Graph:
    """The codes stay as they were. Real steps between them are taken in single precision."""
    # The nearest codes come first: they have a zero and rise in order, as a pad or a maximum needs.
    return _merged(_merged(graph, joins_tables=False), joins_tables=True)


def _merged(graph: Graph, joins_tables: bool) -> Graph:
    builder = GraphBuilder(graph.input)
    new = {graph.input: graph.input}
    functions: dict[Tensor, _Function] = {}
    # A sum or a product sees only each code less its zero, so it can skip a change of zero.
    unshifted: dict[Tensor, Tensor] = {}
    for operation in graph.operations:
        output = operation.output
        function = _function_of(operation, functions)
        if function and function.source and output.coding:
            new[output] = _lookup(builder, new[function.source], output, function.results)
            centred = _identity(function.source).results - function.source.codes.zero
            keeps_scale = output.coding.scale == function.source.codes.scale
            if keeps_scale and np.array_equal(function.results - output.coding.zero, centred):
                unshifted[output] = builder.reshape(new[function.source], output.shape)
        else:
            shortcuts = unshifted if isinstance(operation, ops.Scaled) else {}
            inputs = [shortcuts.get(x, new[x]) for x in operation.inputs]
            new[output] = builder.copy(operation, inputs)
        if moved := _on_codes(operation, functions):
            (source,), results = moved.inputs, functions[operation.inputs[0]].results
            codes = builder.reshape(new[source], operation.inputs[0].shape)
            new[moved.output] = builder.copy(moved, [codes])
            function = _Function(moved.output, results)
        if function and (joins_tables or not (function.source and output.coding)):
            functions[output] = function
        elif output.coding and output.coding.count <= 256:
            functions[output] = _identity(output)
    return builder.graph(new[graph.output])


def _identity(x: Tensor) -> _Function:
    return _Function(x, np.arange(x.codes.low, x.codes.high + 1))


def _lookup(builder: GraphBuilder, source: Tensor, output: Tensor, table: np.ndarray) -> Tensor:
    if source.coding != output.coding or (table != _identity(source).results).any():
        source = builder.add(ops.Lookup, [source], coding=output.coding, table=table)
    return builder.reshape(source, output.shape)


def _function_of(operation: Operation, functions: dict[Tensor, _Function]) -> _Function | None:
    output = operation.output
    if isinstance(operation, ops.Constant):
        values = operation.values.ravel()
        return _Function(None, values[:1]) if (values == values[0]).all() else None
    if not _treats_all_alike(operation) or not all(x in functions for x in operation.inputs):
        return None
    sources = {functions[x].source for x in operation.inputs} - {None}
    source = sources.pop() if len(sources) == 1 else None
    if not source or source.size != output.size:
        return None
    on_one = replace(operation, output=replace(output, shape=(1,)))
    with np.errstate(all="ignore"):
        results = apply(on_one, *(functions[x].results[:, None] for x in operation.inputs)).ravel()
        if not output.coding:  # the root of a negative number, say, has to have some code
            results = np.nan_to_num(results.astype(np.float32)).astype(float)
    return _Function(source, results)


def _on_codes(operation: Operation, functions: dict[Tensor, _Function]) -> Operation | None:
    """A move or a maximum of real numbers, made on the codes that they were worked out from."""
    is_move = isinstance(operation, ops.Slice | ops.Take | ops.Transpose | ops.Pad | ops.MaxPool)
    function = functions.get(operation.inputs[0]) if is_move else None
    if operation.output.coding or not function or not function.source:
        return None
    coding = function.source.codes
    if isinstance(operation, ops.MaxPool):
        keeps_order = (np.diff(function.results) >= 0).all()
        if not keeps_order or np.isfinite(operation.limits).any():
            return None
    if isinstance(operation, ops.Pad):
        places = np.flatnonzero(function.results == operation.value)
        if not len(places):
            return None
        operation = replace(operation, value=int(places[0]) + coding.low)
    output = replace(operation.output, coding=coding)
    return replace(operation, inputs=(function.source,), output=output)


def _treats_all_alike(operation: Operation) -> bool:
    match operation:
        case ops.Quantise() | ops.Dequantise():
            return operation.scales.size == operation.zeros.size == 1
        case ops.Prelu(slopes=slopes, scaling=above, below=below):
            return slopes.size == 1 and all(s.factors.size == 1 for s in (above, below) if s)
        case ops.Add(scaling=scaling, alignments=alignments):
            return all(s.factors.size == 1 for s in (scaling, *alignments) if s)
        case ops.Clip(scaling=scaling) | ops.Multiply(scaling=scaling):
            return not scaling or scaling.factors.size == 1
    return isinstance(operation, ops.Curve | ops.Lookup | ops.Reshape)
