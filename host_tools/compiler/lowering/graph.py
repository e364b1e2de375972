"""An integer graph, as steps that share an arena. Each step's constants can come from a file."""

import math
from dataclasses import dataclass, replace

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Buffer, Overlap, Step, Storage, constants
from host_tools.compiler.lowering import elementwise, layers, moves, softmax
from host_tools.compiler.lowering.rescaling import Ends
from host_tools.compiler.lowering.tables import stored_type
from host_tools.compiler.machine import MOST_PIXELS, Machine
from host_tools.compiler.patches import narrowest_type
from host_tools.graph import operations as ops
from host_tools.graph.operations import Window
from host_tools.graph.tensors import Graph, Operation, Tensor

_STEP_BYTES = 24_000  # of constants at most, so that a heap in pieces can hold a large layer
_TABLE_BYTES = 16  # for each unit
_UNITS_TOGETHER = 8
_FEW_TAPS = 12


@dataclass(frozen=True)
class Lowered:
    """`steps` take the stored codes of `first` to those of `last`."""

    first: Buffer
    steps: tuple[Step, ...]
    last: Buffer


def lower_graph(graph: Graph, machine: Machine) -> Lowered:
    quantise, *operations, dequantise = graph.operations
    lowering = _Lowering(machine)
    first = lowering.buffers[quantise.output] = _scratch(quantise.output)
    for operation in operations:
        lowering.add(operation)
    last = lowering.buffers[dequantise.inputs[0]]
    return Lowered(first, tuple(lowering.steps), last)


def _scratch(tensor: Tensor, spare: int = 0) -> Buffer:
    kind = stored_type(tensor.codes)
    return Buffer("codes", kind, tensor.size, Storage.SCRATCH, spare_bytes=spare * kind.size)


class _Lowering:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.steps: list[Step] = []
        self.buffers: dict[Tensor, Buffer] = {}

    def add(self, operation: Operation) -> None:
        output = operation.output
        sources = [self.buffers[tensor] for tensor in operation.inputs]
        title = f"{type(operation).__name__}: {' x '.join(map(str, output.shape))}"
        match operation:
            case ops.Constant(values=values):
                coding = output.codes
                self.buffers[output] = constants("codes", values - coding.low, stored_type(coding))
            case ops.Reshape():
                self.buffers[output] = sources[0]
            case ops.Weighted() | ops.MaxPool() | ops.AveragePool():
                self._sliding(title, operation, sources[0])
            case _:
                self._plain(title, operation, sources)

    def _plain(self, title: str, operation: Operation, sources: list[Buffer]) -> None:
        code, machine = Builder(), self.machine
        target = self.buffers[operation.output] = _scratch(operation.output)
        overlaps: list[Overlap] = []
        match operation:
            case ops.Move():
                moves.move(code, machine, operation, sources, target)
                overlaps = [Overlap(sources[0], target, None)] * isinstance(operation, ops.Pad)
            case ops.Lookup():
                elementwise.lookup(code, operation, sources[0], target)
                overlaps = [_in_step(sources[0], target)]
            case ops.Mean():
                elementwise.mean(code, machine, operation, sources[0], target)
            case ops.Scaled():
                elementwise.arithmetic(code, machine, operation, sources, target)
                overlaps = [_in_step(one, target) for one in sources if one.count == target.count]
            case ops.Softmax():
                softmax.softmax(code, machine, operation, sources[0], target)
            case ops.TableSoftmax():
                softmax.table_softmax(code, operation, sources[0], target)
            case _:
                raise ValueError(
                    f"{type(operation).__name__} cannot be compiled: quantize it first"
                )
        self.steps.append(Step(title, code.block, tuple(overlaps)))

    def _sliding(
        self, title: str, operation: ops.Weighted | ops.MaxPool | ops.AveragePool, source: Buffer
    ) -> None:
        (x,), output, code = operation.inputs, operation.output, Builder()
        window, had, shape = getattr(operation, "window", Window((1, 1))), x.shape, output.shape
        if isinstance(operation, ops.Dense):
            had, shape = ((1, math.prod(s[:-1]), s[-1]) for s in (had, shape))
        filler = Ends.of(x.codes).zero if isinstance(operation, ops.Weighted) else 0
        source, had = self._padded(source, had, window.padding(had, shape), filler)
        spare = min(MOST_PIXELS - 1, math.prod(shape[:2]) - 1) * shape[2]
        target = self.buffers[output] = _scratch(output, spare)
        sliding = layers.Sliding(window, source, had, target, shape)
        if not isinstance(operation, ops.Weighted):
            layers.pool(code, operation, sliding)
            self._add_sliding(title, code, sliding, 1, 0)
        elif _goes_by_channel(operation, had[2]):
            pixels = layers.depthwise(code, self.machine, operation, sliding)
            self._add_sliding(title, code, sliding, pixels, (pixels - 1) * sliding.row[1])
        else:
            parts = _parts(operation.weights)
            for units in parts:
                code = Builder()
                pixels, overrun = layers.convolution(code, self.machine, operation, sliding, units)
                self._add_sliding(title, code, sliding, pixels, overrun)
                if len(parts) > 1:  # each needs the whole source
                    self.steps[-1] = replace(self.steps[-1], overlaps=())

    def _add_sliding(
        self, title: str, code: Builder, sliding: layers.Sliding, pixels: int, overrun: int
    ) -> None:
        assert pixels <= MOST_PIXELS
        overlap = Overlap(sliding.source, sliding.target, sliding.lead(pixels))
        self.steps.append(Step(title, code.block, (overlap,), overrun * sliding.source.type.size))

    def _padded(
        self, source: Buffer, had: tuple[int, ...], padding: tuple[ops.Pair, ...], filler: int
    ) -> tuple[Buffer, tuple[int, ...]]:
        """A copy with borders spares every window a test. It is always in the arena."""
        shape = tuple(count + sum(ends) for count, ends in zip(had, padding, strict=True))
        if shape == had and source.storage == Storage.SCRATCH:
            return source, had
        code, target = Builder(), Buffer("padded", source.type, math.prod(shape), Storage.SCRATCH)
        before = [first for first, _ in padding]
        moves.pad(code, self.machine, source, had, target, shape, before, filler)
        self.steps.append(Step("Pad", code.block, (Overlap(source, target, None),)))
        return target, shape


def _goes_by_channel(operation: ops.Weighted, channels: int) -> bool:
    """Over one channel, a small window is not worth gathering, and a large one is."""
    if channels > 1:
        return isinstance(operation, ops.Depthwise)
    return operation.weights[0].size <= _FEW_TAPS


def _in_step(source: Buffer, target: Buffer) -> Overlap:
    """For a step that goes through both in order."""
    growth = target.count * target.type.size - source.count * source.type.size
    return Overlap(source, target, max(growth, 0))


def _parts(weights: np.ndarray) -> list[slice]:
    """Equal runs of units."""
    units = len(weights)
    fitting = _STEP_BYTES // (weights[0].size * narrowest_type(weights).size + _TABLE_BYTES)
    together = _UNITS_TOGETHER if fitting >= _UNITS_TOGETHER else 1
    count = -(-units // max(fitting - fitting % together, 1))
    size = -(-units // (count * together)) * together
    return [slice(first, min(first + size, units)) for first in range(0, units, size)]
