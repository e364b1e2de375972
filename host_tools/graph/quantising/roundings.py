"""Real graphs that round between their layers, with a Quantise and then a Dequantise."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import product
from typing import TypeAlias

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.dense.stacks import Ranges
from host_tools.graph.evaluator import CURVES, apply, taps_inside
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.passes.affines import Affine, affine_of
from host_tools.graph.passes.rewriter import Rewriter, rewritten
from host_tools.graph.quantising.grids import period
from host_tools.graph.quantising.integers import SOFTMAX_CODING, add_integer, reach_of, recoded
from host_tools.graph.scaling import Scaling
from host_tools.graph.tensors import Coding, Graph, Operation, Reals, Tensor
from host_tools.graph.tidying import tidy

_Wishes: TypeAlias = dict[Tensor, set[Coding | None]]  # None for a reader that does not round

_MOST_STEPS = 255  # from a byte's zero to its furthest code
_MOST_SCALES = 256  # for the input, where there is another way
_ALIKE = 1.5  # the span of all the planes, over that of the narrowest
_TYING_TAPS = 2, 4, 6  # with more, ties are rare and a table is long
_LEAST_SIDE = 8  # of an image
_SPLIT = 256  # the most fine codes to each of the input's own
_WIDE = 2**14  # codes each way, so that a product of two stays within LARGEST_SUM


def without_roundings(graph: Graph, saturates: bool) -> tuple[Graph, Ranges]:
    """With the range that each tensor was rounded within, and still `saturates` at, if asked."""
    builder, new, ranges = GraphBuilder(graph.input), {graph.input: graph.input}, {}
    for operation in graph.operations:
        inputs = [new[x] for x in operation.inputs]
        if isinstance(operation, ops.Quantise):
            low, high = operation.output.codes.span
            (x,) = inputs
            if saturates:
                x = builder.clip(x, low, high)
            elif low == 0 and _may_be_negative(builder, x):
                # A converter drops a ReLU or a ReLU6 where the range of the codes does the same.
                x = builder.clip(x, 0, 6 if math.isclose(high, 6, abs_tol=1e-4) else math.inf)
            new[operation.output], ranges[x] = x, (low, high)
        elif isinstance(operation, ops.Dequantise):
            new[operation.output] = inputs[0]
        else:
            new[operation.output] = builder.copy(operation, inputs)
    return builder.graph(new[graph.output]), ranges


def _may_be_negative(builder: GraphBuilder, x: Tensor) -> bool:
    """The input is taken to be within its range."""
    maker = builder.makers.get(x)
    while isinstance(maker, ops.Move) and len(maker.inputs) == 1:
        maker = builder.makers.get(maker.inputs[0])
    is_chance = isinstance(maker, ops.Softmax) or getattr(maker, "name", "") == "sigmoid"
    return maker is not None and not is_chance and getattr(maker, "limits", NO_LIMITS)[0] < 0


def _keeps_codes(operation: Operation) -> bool:
    """Whether each result is one of its inputs, or 0."""
    if isinstance(operation, ops.MaxPool | ops.Clip):
        return operation.limits in (NO_LIMITS, (0, math.inf))
    return isinstance(operation, ops.Move) and not getattr(operation, "value", 0)


def rounded_once(graph: Graph) -> Graph:
    """Files round again after each move, which changes nothing but hinders the passes."""
    return rewritten(graph, [_drop_repeat])


def _drop_repeat(new: Rewriter, operation: Operation) -> Tensor | None:
    if not isinstance(operation, ops.Dequantise):
        return None
    (codes,) = operation.inputs
    (x,) = new.makers[codes].inputs
    maker = new.makers.get(x)
    while maker and _keeps_codes(maker) and len(maker.inputs) == 1:
        maker = new.makers.get(maker.inputs[0])
    return (
        x if isinstance(maker, ops.Dequantise) and maker.inputs[0].coding == codes.coding else None
    )


def on_own_codes(graph: Graph) -> Graph | None:
    """The integer graph that rounds as this one does, or None if this does not round its input."""
    real, wishes = GraphBuilder.after(graph), _wanted_codings(graph)
    if not (start := _quantised_input(real, wishes)):
        return None
    builder, coded = start
    for operation in graph.operations:
        output = operation.output
        if output in coded or isinstance(operation, ops.Constant):
            continue
        inputs = [coded.get(x) or _coded_constant(builder, real, x) for x in operation.inputs]
        if isinstance(operation, ops.Quantise | ops.Dequantise):
            coded[output] = recoded(builder, inputs[0], output.coding or inputs[0].codes)
        else:
            coding = _only(wishes[output]) or _ample_coding(operation, inputs)
            coded[output] = _integer(builder, operation, inputs, coding)
    integer = builder.graph(builder.dequantise(coded[graph.output]))
    return tidy(replace(integer, operations=tuple(map(_rounding_once, integer.operations))))


def _rounding_once(operation: Operation) -> Operation:
    """As the file's runtime does, and with factors in single precision, like its own."""
    if not isinstance(operation, ops.Scaled) or not operation.scaling:
        return operation
    once = Scaling(operation.scaling.factors.astype(np.float32).astype(float), rounds_twice=False)
    return replace(operation, scaling=once) if operation.output.codes.count <= 256 else operation


def _wanted_codings(graph: Graph) -> _Wishes:
    """The codings to which its readers round each tensor, perhaps after moving it."""
    wishes: _Wishes = defaultdict(set)
    for operation in reversed(graph.operations):
        later = wishes[operation.output] if _keeps_codes(operation) else set()
        for x in operation.inputs:
            wishes[x] |= later or {operation.output.coding}
    return wishes


def _only(codings: set[Coding | None]) -> Coding | None:
    return next(iter(codings)) if len(codings) == 1 else None


def _quantised_input(
    real: GraphBuilder, wishes: _Wishes
) -> tuple[GraphBuilder, dict[Tensor, Tensor]] | None:
    """A new graph that has the input's codes, after any scaling that comes first."""
    x, size = real.input, real.input.size
    places, gains, shifts = np.arange(size).reshape(x.shape), np.ones(size), np.zeros(size)
    moves: list[Operation] = []
    skipped: list[Tensor] = []
    while not (coding := _only(wishes[x] - {None})):
        readers = [operation for operation in real.makers.values() if x in operation.inputs]
        if len(readers) != 1:
            return None
        affine = affine_of(real, readers[0])
        if isinstance(readers[0], ops.Reshape | ops.Transpose):
            places = apply(readers[0], places[None])[0]
            moves.append(readers[0])
        elif affine and affine.is_unlimited and affine.gain.min() > 0:
            gains[places] *= affine.gain
            shifts[places] = shifts[places] * affine.gain + affine.shift
        else:
            return None
        skipped.append(x := readers[0].output)
    scaling = Affine(x, gains[places], shifts[places])
    shape = real.input.shape
    count = period(shape, gains.reshape(shape), shifts.reshape(shape))
    if count > _MOST_SCALES and (shared := _shared_coding(scaling, coding)):
        builder = GraphBuilder(real.input)
        codes = _moved(builder, builder.quantise(real.input, shared), moves)
        gain, shift = (part[0, 0] for part in scaling.spread())
        layer = ops.Depthwise((x,), x, gain[:, None, None], shift, ops.Window((1, 1)))
        codes = add_integer(builder, layer, [codes], coding)
    else:
        runs = shape if count in (1, shape[-1]) else (size // count, count)
        builder = GraphBuilder(Tensor(real.input.name, runs))
        is_image = len(shape) == 3 and sorted(shape)[1] >= _LEAST_SIDE
        scales, offsets = coding.scale / gains[:count], shifts[:count] / coding.scale
        codes = _shifted_codes(builder, coding, scales, offsets, may_widen=not is_image)
        codes = _moved(builder, builder.reshape(codes, shape), moves)
    return builder, dict.fromkeys([real.input, *skipped], codes)


def _shifted_codes(
    builder: GraphBuilder, coding: Coding, scales: Reals, offsets: Reals, may_widen: bool
) -> Tensor:
    """round(input / scales + offsets) + zero, though a Quantise adds only whole codes.

    A quiet channel may never leave a code or two, so the fraction matters, and finer codes come
    first to keep it. An image moves through all its codes, and has no room to spare for that.
    """
    x, whole = builder.input, np.rint(offsets).astype(np.int64)
    fits = coding.count <= 256 and abs(whole).max() * _SPLIT < ops.LARGEST_SUM // 2
    if not (may_widen and fits) or abs(offsets - whole).max() < 1 / _SPLIT:
        return builder.add(
            ops.Quantise, [x], None, coding, scales=scales, zeros=coding.zero + whole
        )
    ends = (_SPLIT * code for code in (coding.zero, coding.low, coding.high))
    fine, steps = Coding(coding.scale / _SPLIT, *ends), 2 ** np.ceil(np.log2(scales / _SPLIT))
    shifts = offsets * scales / steps
    zeros = fine.zero + np.rint(shifts).astype(np.int64)
    codes = builder.add(ops.Quantise, [x], None, fine, scales=steps, zeros=zeros)
    codes = builder.reshape(codes, (1, x.size // len(scales), len(scales)))
    weights = np.full((len(scales), 1, 1), _MOST_STEPS // 2)
    biases = np.rint(weights.ravel() * (shifts - np.rint(shifts))).astype(np.int64)
    scaling = Scaling(steps / scales / weights.ravel())
    window = ops.Window((1, 1))
    return builder.convolution(codes, weights, biases, window, coding=coding, scaling=scaling)


def _shared_coding(scaling: Affine, coding: Coding) -> Coding | None:
    """One for the planes of an image, if they are alike. That spares a scale for every pixel."""
    if len(scaling.x.shape) != 3 or not (parts := scaling.per_channel()):
        return None
    gain, shift = parts
    lows, highs = ((end - shift) / gain for end in coding.span)
    low, high = min(lows.min(), 0), max(highs.max(), 0)
    if high - low > _ALIKE * (highs - lows).min():
        return None
    scale = float(high - low) / (coding.count - 1)
    return Coding(scale, coding.low - round(low / scale), coding.low, coding.high)


def _moved(builder: GraphBuilder, codes: Tensor, moves: list[Operation]) -> Tensor:
    for move in moves:
        codes = add_integer(builder, move, [codes], codes.codes)
    return codes


def _integer(
    builder: GraphBuilder, operation: Operation, inputs: list[Tensor], coding: Coding
) -> Tensor:
    if isinstance(operation, ops.AveragePool) and _often_ties(operation, inputs[0].codes):
        return _pooled_to_even(builder, operation, inputs[0], coding)
    steps = None
    if isinstance(operation, ops.Weighted):
        steps = _steps(operation.weights.reshape(len(operation.weights), -1))
    blurs = isinstance(operation, ops.AveragePool) and coding.scale < inputs[0].codes.scale
    largest = math.prod(reach_of(x.codes) for x in inputs)
    if blurs or (isinstance(operation, ops.Multiply) and largest > ops.LARGEST_SUM):
        inputs = [recoded(builder, x, _wide_coding(*x.codes.span)) for x in inputs]
    return add_integer(builder, operation, inputs, coding, 16, steps)


def _often_ties(pool: ops.AveragePool, source: Coding) -> bool:
    taps = math.prod(pool.window.size)
    return taps in _TYING_TAPS and source.count <= 256 and bool((taps_inside(pool) == taps).all())


def _pooled_to_even(
    builder: GraphBuilder, pool: ops.AveragePool, x: Tensor, coding: Coding
) -> Tensor:
    """A table over the sums, as an integer pool would send all its ties one way."""
    source, taps, channels = x.codes, math.prod(pool.window.size), x.shape[-1]
    fine = Coding(source.scale / taps, taps * source.zero, taps * source.low, taps * source.high)
    sums = builder.add(
        ops.Depthwise,
        [x],
        pool.output.shape,
        fine,
        weights=np.ones((channels, *pool.window.size), np.int64),
        biases=np.zeros(channels, np.int64),
        window=pool.window,
        scaling=Scaling(np.ones(1)),
    )
    steps = (np.arange(fine.low, fine.high + 1) - fine.zero) * (fine.scale / coding.scale)
    codes = np.rint(steps.round(9).clip(*np.divide(pool.limits, coding.scale))) + coding.zero
    table = codes.clip(coding.low, coding.high).astype(np.int64)
    return builder.add(ops.Lookup, [sums], coding=coding, table=table)


def _steps(rows: Reals) -> Reals | None:
    """For each row, a step of which its numbers are the whole multiples that a file stored."""
    tops, counts = abs(rows).max(axis=1), np.zeros(len(rows))
    shares = rows / np.where(tops, tops, 1)[:, None]
    # The finest step that keeps to a signed byte is best, because the biases are rounded to it.
    for count in *range(_MOST_STEPS // 2, 0, -1), *range(_MOST_STEPS // 2 + 1, _MOST_STEPS + 1):
        left = np.flatnonzero(counts == 0)
        for part in slice(8), slice(None):  # a few numbers rule out most rows
            multiples = shares[left, part] * count
            left = left[(abs(multiples - np.rint(multiples)) < 1e-4).all(axis=1)]
        counts[left] = count
    return tops / counts if counts.all() else None


def _coded_constant(builder: GraphBuilder, real: GraphBuilder, x: Tensor) -> Tensor:
    constant = real.makers[x]
    assert isinstance(constant, ops.Constant)
    low, high = min(constant.values.min(), 0), max(constant.values.max(), 0)
    coding, steps = _wide_coding(low, high), _steps(constant.values.reshape(1, -1))
    if steps is not None and 0 < high - low < (_MOST_STEPS + 0.5) * steps[0]:
        coding = Coding(float(steps[0]), -128 - round(low / steps[0]), -128, 127)
    return add_integer(builder, constant, [], coding)


def _wide_coding(low: float, high: float) -> Coding:
    low, high = min(low, 0), max(high, 0)
    scale = float(high - low or 1) / (2 * _WIDE - 2)
    return Coding(scale, math.ceil(-low / scale) - _WIDE, -_WIDE, _WIDE - 1)


def _ample_coding(operation: Operation, inputs: list[Tensor]) -> Coding:
    """For a result that the file leaves real: wide codes over all that it can be."""
    if _keeps_codes(operation) and len({x.coding for x in inputs}) == 1:
        return inputs[0].codes
    ends = [np.array(x.codes.span) for x in inputs]
    match operation:
        case ops.Weighted(weights=weights, biases=biases):
            terms = np.multiply.outer(ends[0], weights.reshape(len(weights), -1))
            results = np.sort(terms, axis=0).sum(axis=2) + biases
        case ops.Curve(name=name, parameter=parameter):
            results = CURVES[name](
                np.linspace(ends[0][0], ends[0][1], inputs[0].codes.count), parameter
            )
        case ops.Softmax():
            return SOFTMAX_CODING
        case _:
            corners = np.array([*product(*ends)]).T
            operands = [
                np.multiply.outer(corner, np.ones(x.shape))
                for corner, x in zip(corners, operation.inputs, strict=True)
            ]
            results = apply(operation, *operands)
    results = results.clip(*getattr(operation, "limits", NO_LIMITS))
    results = results[np.isfinite(results)]
    return _wide_coding(results.min(initial=0), results.max(initial=0))
