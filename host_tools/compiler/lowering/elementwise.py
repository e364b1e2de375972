"""Operations that work on one number at a time, and the mean."""

import math

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Buffer, Expression, Load, Strides, Type, Variable, constants
from host_tools.compiler.lowering.rescaling import Ends, rescaler
from host_tools.compiler.lowering.tables import broadcast, columns, row_major, stored_type
from host_tools.compiler.machine import Machine
from host_tools.graph import operations as ops
from host_tools.graph.evaluator import interpolated
from host_tools.graph.quantising.integers import reach_of
from host_tools.graph.scaling import Scaling
from host_tools.graph.tensors import Coding


def lookup(code: Builder, operation: ops.Lookup, source: Buffer, target: Buffer) -> None:
    coding, bits = operation.output.codes, operation.step_bits
    entries = operation.table.clip(coding.low, coding.high) - coding.low
    table = code.pointer(constants("table", entries, stored_type(coding)).at())
    with code.each(operation.output.size) as i:
        x = code.let("value", Load(source.at(i)))
        entry = code.pointer(table.moved(0, ((code.let("at", x >> bits), 1),)))
        result: Expression = code.let("first", Load(entry))
        if bits:
            result = interpolated(result, Load(entry.moved(1)), x & 2**bits - 1, bits)
        code.store(target.at(i), result)


def mean(
    code: Builder, machine: Machine, operation: ops.Mean, source: Buffer, target: Buffer
) -> None:
    (x,), first, last = operation.inputs, min(operation.axes), max(operation.axes)
    count, inner = math.prod(x.shape[first : last + 1]), math.prod(x.shape[last + 1 :])
    channels = _channels(operation.scaling)
    shape = math.prod(x.shape[:first]), inner // channels, channels
    layouts = (count * inner, channels, 1), (inner, channels, 1), (0, 0, channels > 1)
    with code.over(shape, *layouts) as (reading, writing, channel):
        total = code.let("total", -count * Ends.of(x.codes).zero)
        with code.each(count) as i:
            code.assign(total, Load(source.along((*reading, (i, inner)))) + total)
        ends = Ends.of(operation.output.codes, operation.limits)
        rescale = rescaler(code, machine, channel, operation.scaling, count * x.codes.count, ends)
        code.store(target.along(writing), rescale(total))


def arithmetic(
    code: Builder, machine: Machine, operation: ops.Scaled, sources: list[Buffer], target: Buffer
) -> None:
    """Clip, Add, Multiply or Prelu."""
    shape = operation.output.shape
    scalings = [operation.scaling, *getattr(operation, "alignments", ())]
    varying = [(_channels(*scalings, getattr(operation, "below", None)),)]
    varying.append(np.shape(getattr(operation, "slopes", 0)))
    shapes = [*(x.shape for x in operation.inputs), *varying]
    layouts = (broadcast(one, len(shape)) for one in shapes)
    with code.over(shape, row_major(shape), *layouts) as (writing, *readings, channel, slope):
        xs = [
            code.let("value", Load(source.along(reading)) - Ends.of(x.codes).zero)
            for x, source, reading in zip(operation.inputs, sources, readings, strict=True)
        ]
        result = _result(code, machine, operation, list(xs), channel, slope)
        code.store(target.along(writing), result)


def _result(
    code: Builder,
    machine: Machine,
    operation: ops.Scaled,
    xs: list[Expression],
    channel: Strides,
    slope: Strides,
) -> Expression:
    ends = Ends.of(operation.output.codes, operation.limits)
    reaches = [reach_of(x.codes) for x in operation.inputs]

    def finished(x: Expression, scaling: Scaling | None, largest: int) -> Expression:
        return rescaler(code, machine, channel, scaling, largest, ends)(x)

    match operation:
        case ops.Clip():
            return finished(xs[0], operation.scaling, reaches[0])
        case ops.Multiply():
            return finished(xs[0] * xs[1], operation.scaling, math.prod(reaches))
        case ops.Add(lift=lift, alignments=alignments):
            for at, alignment in enumerate(alignments):
                coding = operation.inputs[at].codes
                xs[at] = _aligned(code, machine, channel, alignment, coding, xs[at], lift)
                reaches[at] = int(alignment(np.array([reaches[at] << lift])).max())
            total = xs[0] - xs[1] if operation.subtracts else xs[0] + xs[1]
            return finished(total, operation.scaling, sum(reaches))
        case ops.Prelu(slopes=slopes, below=below):
            (x,), (factor,), result = xs, columns(code, slope, slopes), code.let("code", 0)
            with code.when(x < 0):
                largest = reaches[0] * int(np.abs(slopes).max())
                code.assign(result, finished(x * factor, below, largest))
            with code.otherwise():
                code.assign(result, finished(x, operation.scaling, reaches[0]))
            return result
    raise NotImplementedError(operation)


def _aligned(
    code: Builder,
    machine: Machine,
    channel: Strides,
    alignment: Scaling,
    coding: Coding,
    x: Expression,
    lift: int,
) -> Variable:
    """Without a long multiply, a byte's result is much sooner looked up."""
    if machine.multiplies_long or coding.count > 256 or _channels(alignment) > 1:
        align = rescaler(code, machine, channel, alignment, reach_of(coding) << lift)
        return code.let("aligned", align(x << lift))
    results = alignment(np.arange(coding.low, coding.high + 1) - coding.zero << lift)
    table, zero = constants("aligned", results, Type.I32), Ends.of(coding).zero
    return code.let("aligned", Load(table.at(code.let("value", x), offset=zero)))


def _channels(*scalings: Scaling | None) -> int:
    return max((np.size(scaling.factors) for scaling in scalings if scaling), default=1)
