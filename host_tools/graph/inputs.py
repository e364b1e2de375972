"""What a graph's first operations say of its input, and making it take bytes or another order."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph import passes
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import apply
from host_tools.graph.passes.affines import Affine
from host_tools.graph.quantising.grids import period
from host_tools.graph.shapes import compact
from host_tools.graph.tensors import Coding, Graph, Integers, Reals, Tensor

_BYTES = Coding(1.0, 0, 0, 255)
_LEAST_PIXELS = 64
_DIVISORS_OF_BYTES = 255, 256, 127.5, 128


def sample_shape(graph: Graph) -> tuple[int, ...]:
    """The input's, or that which a flat input is given at once."""
    x, (reader, *_) = graph.input, graph.readers(graph.input)
    if isinstance(reader, ops.Quantise) and graph.readers(reader.output):
        reader = graph.readers(reader.output)[0]
    is_flat = max(x.shape) == x.size
    return reader.output.shape if is_flat and isinstance(reader, ops.Reshape) else x.shape


def rescales_bytes(graph: Graph) -> bool:
    """Whether it starts with a layer such as Keras's Rescaling(1 / 255)."""
    if graph.input.size < _LEAST_PIXELS:
        return False
    x, makers = graph.input, {operation.output: operation for operation in graph.operations}
    while len(readers := graph.readers(x)) == 1:
        (reader,), x = readers, readers[0].output
        sources = (makers.get(tensor) for tensor in reader.inputs)
        constant = next((maker for maker in sources if isinstance(maker, ops.Constant)), None)
        if isinstance(reader, ops.Multiply) and constant:
            return any(np.allclose(constant.values * n, 1, 1e-3) for n in _DIVISORS_OF_BYTES)
        if not isinstance(reader, ops.Move) and not (isinstance(reader, ops.Add) and constant):
            break
    return False


def input_ends(quantise: ops.Quantise) -> Reals:
    """[lows, highs] of the readings that have codes of their own, for each place."""
    coding, shape = quantise.output.codes, quantise.output.shape
    ends = [(code - quantise.zeros) * quantise.scales for code in (coding.low, coding.high)]
    return np.array([np.broadcast_to(end, shape).ravel() for end in ends])


def taking_bytes(graph: Graph, gains: Reals, offsets: Reals) -> Graph:
    """A graph of bytes, from one that takes `byte * gains + offsets`, for each place."""
    gains, offsets = (compact(part.reshape(graph.input.shape)) for part in (gains, offsets))
    first = graph.operations[0]
    if isinstance(first, ops.Quantise) and graph.readers(graph.input) == [first]:
        return _coded_from_bytes(graph, first, gains, offsets)
    builder = GraphBuilder(graph.input)
    scaled = Affine(graph.input, gains, offsets).build(builder)
    return graph if scaled is graph.input else _continued(builder, graph, graph.input, scaled)


def in_units_of(graph: Graph, unit: float) -> Graph:
    """A graph of `x / unit`, from one that takes x."""
    first, builder = graph.operations[0], GraphBuilder(graph.input)
    if isinstance(first, ops.Quantise) and graph.readers(graph.input) == [first]:
        x = builder.copy(replace(first, scales=first.scales / unit), [graph.input])
        return _continued(builder, graph, first.output, x)
    return taking_bytes(graph, np.full(graph.input.size, unit), np.zeros(graph.input.size))


def taking_order(
    graph: Graph, places: Integers, move: Callable[[GraphBuilder, Tensor], Tensor]
) -> Graph:
    """A graph of samples like `places`, which has the place that each value had in the input.

    `move` brings such a sample into the order that `graph` takes.
    """
    old, first, shape = graph.input, graph.operations[0], places.shape
    if not isinstance(first, ops.Quantise) or graph.readers(old) != [first]:
        builder = GraphBuilder(Tensor(old.name, shape))
        x = builder.input
    else:
        parts = first.scales, first.zeros
        scales, zeros = (np.broadcast_to(part, old.shape).ravel()[places] for part in parts)
        count = period(shape, scales, zeros)
        runs = shape if count in (1, shape[-1]) else (old.size // count, count)
        builder, old = GraphBuilder(Tensor(old.name, runs)), first.output
        scales, zeros = scales.ravel()[:count], zeros.ravel()[:count]
        x = builder.add(ops.Quantise, [builder.input], None, old.coding, scales=scales, zeros=zeros)
    x = builder.reshape(move(builder, builder.reshape(x, shape)), old.shape)
    moved = _continued(builder, graph, old, x)
    has_codes = any(operation.output.coding for operation in moved.operations)
    return moved if has_codes else passes.folded(passes.tidied(moved))


def _coded_from_bytes(graph: Graph, first: ops.Quantise, gains: Reals, offsets: Reals) -> Graph:
    """Each byte keeps the code that its scaled value had."""
    builder, coding, shape = GraphBuilder(graph.input), first.output.codes, graph.input.shape
    reals = np.arange(256).reshape(-1, *[1] * len(shape)) * gains + offsets
    reals = np.broadcast_arrays(reals, first.scales, first.zeros)[0]  # either may be by channel
    exact = (reals / first.scales + first.zeros).reshape(256, -1)
    if coding.count == 256 and (abs(exact - coding.low - np.arange(256)[:, None]) < 0.501).all():
        scales, zeros = np.ones(1), np.array([coding.low])
        x = builder.add(ops.Quantise, [graph.input], coding=coding, scales=scales, zeros=zeros)
        return _continued(builder, graph, first.output, x)
    tables = apply(replace(first, output=Tensor("", reals.shape[1:], coding=coding)), reals)
    axis, x, planes = int(np.argmax(tables.shape[1:])), builder.quantise(graph.input, _BYTES), []
    for channel, table in enumerate(tables.reshape(256, -1).T):
        own = slice(channel, channel + 1) if tables[0].size > 1 else slice(None)
        plane = builder.slice(x, [own if at == axis else slice(None) for at in range(len(shape))])
        planes.append(builder.add(ops.Lookup, [plane], coding=coding, table=table))
    return _continued(builder, graph, first.output, builder.concatenate(planes, axis))


def _continued(builder: GraphBuilder, graph: Graph, old: Tensor, new: Tensor) -> Graph:
    """The rest of `graph`, reading `new` in place of `old`."""
    copies = {old: new}
    for operation in graph.operations:
        if operation.output is not old:
            copies[operation.output] = builder.copy(
                operation, [copies[x] for x in operation.inputs]
            )
    return builder.graph(copies[graph.output])
