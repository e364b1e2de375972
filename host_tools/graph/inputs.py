"""What a graph's first operations say of its input, and making it take bytes."""

from dataclasses import replace

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import apply
from host_tools.graph.passes.affines import Affine
from host_tools.graph.shapes import compact
from host_tools.graph.tensors import Coding, Graph, Reals, Tensor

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
