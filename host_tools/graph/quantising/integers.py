"""Turns real operations into integer ones, on codings that have been chosen already."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.evaluator import CURVES, interpolated
from host_tools.graph.scaling import Scaling, rounded
from host_tools.graph.tensors import Coding, Integers, Operation, Reals, Tensor
from host_tools.graph.weights import by_unit, unit_sums, weighed, worst_sums

SOFTMAX_CODING = Coding(1 / ops.SOFTMAX_ONE, 0, 0, ops.SOFTMAX_ONE)

_MOST_LIFT = 20  # as in LiteRT
_SEGMENT_BITS = 6, 7, 8, 9, 10  # the lengths of table to try, for codes of more than a byte
_LOOKUP_ERROR = 1 / 4096  # of the span of a table's results
_FINE_SEGMENTS = 256
_NEAR_STEPS = 3  # of a table, on each side of 0, that a finer one may mend
_SLIGHT_MISS = 4  # codes
_SHARP = 16  # how many times more a table misses at a sharp bend than just beyond those steps
_LEAST_FACTOR = 2.0**-30
_BEND = 8  # beyond this, either way, the logarithm of a sigmoid is straight to 1 in 3,000


def add_integer(
    builder: GraphBuilder,
    operation: Operation,
    inputs: Sequence[Tensor],
    coding: Coding,
    weight_bits: int = 8,
    weight_scales: Reals | None = None,
    means: Reals | None = None,
) -> Tensor:
    """Append what a real operation does, from tensors of codes to a tensor with this coding.

    A Softmax has a coding of its own. With the `means` of a layer's input channels, its biases
    make up for the rounding of its weights.
    """
    kind, shape = type(operation), operation.output.shape
    if isinstance(operation, ops.Constant):
        return builder.constant(codes_of(operation.values, coding), coding)
    source = inputs[0].codes
    if isinstance(operation, ops.Curve):
        if operation.name == "log_sigmoid" and _dwarfs_a_bend(source):
            return _wide_log_sigmoid(builder, operation, inputs[0], coding)
        return _looked_up(builder, operation, inputs[0], coding)
    if isinstance(operation, ops.Softmax):
        scaling = _scaling(source.scale * 4096)
        return builder.add(kind, inputs, shape, SOFTMAX_CODING, scaling=scaling)
    if isinstance(operation, ops.Concatenate):
        return builder.concatenate([recoded(builder, x, coding) for x in inputs], operation.axis)

    if is_whole_mean(operation) and coding != source:  # a Mean rounds once, to its own coding
        mean = ops.Mean(operation.inputs, Tensor("", shape[-1:]), (0, 1), limits=operation.limits)
        return builder.reshape(add_integer(builder, mean, inputs, coding), shape)

    changes: dict[str, Any] = {}
    own = source if isinstance(operation, ops.Move | ops.MaxPool | ops.AveragePool) else coding
    if isinstance(operation, ops.Limited):
        changes["limits"] = _limits(operation.limits, own)
    if isinstance(operation, ops.Pad):
        changes["value"] = int(codes_of(operation.value, own))
    elif isinstance(operation, ops.Weighted):
        changes |= _weighted(operation, source, coding, weight_bits, weight_scales, means)
    elif isinstance(operation, ops.Scaled):
        changes |= _scaled(operation, inputs, coding, weight_bits)
    coded = replace(operation, output=replace(operation.output, coding=own))
    return recoded(builder, builder.copy(coded, inputs, **changes), coding)


def is_whole_mean(operation: Operation) -> TypeGuard[ops.AveragePool]:
    """Whether it is a pool with one window, over all of its input."""
    if not isinstance(operation, ops.AveragePool):
        return False
    rows, columns, _ = operation.inputs[0].shape
    whole = ops.Window((rows, columns), operation.window.strides)
    return operation.window == whole and operation.output.shape[:2] == (1, 1)


def keeps_coding(operation: Operation) -> bool:
    return isinstance(operation, ops.MaxPool | ops.AveragePool) and not is_whole_mean(operation)


def recoded(builder: GraphBuilder, x: Tensor, coding: Coding) -> Tensor:
    """The same real numbers, in that coding."""
    if x.coding == coding:
        return x
    return builder.add(ops.Clip, [x], coding=coding, scaling=_scaling(x.codes.scale / coding.scale))


def codes_of(values: Any, coding: Coding) -> Integers:
    codes = np.clip(np.divide(values, coding.scale), -(2**20), 2**20)
    return (rounded(codes) + coding.zero).clip(coding.low, coding.high).astype(np.int64)


def reach_of(coding: Coding) -> int:
    """The furthest that a code can be from the zero."""
    return max(coding.high - coding.zero, coding.zero - coding.low)


def _scaling(factors: Any) -> Scaling:
    return Scaling(np.atleast_1d(np.asarray(factors, float)))


def _limits(limits: tuple[float, float], coding: Coding) -> tuple[float, float]:
    """Only those that the coding does not see to."""
    low, high = codes_of(np.array(limits), coding).tolist()
    return low if low > coding.low else -math.inf, high if high < coding.high else math.inf


def _weighted(
    operation: ops.Weighted,
    source: Coding,
    coding: Coding,
    bits: int,
    steps: Reals | None,
    means: Reals | None,
) -> dict[str, Any]:
    """Each unit's weights are as fine as their bits and its largest sum allow."""
    real, biases = operation.weights, operation.biases / source.scale
    if steps is None:
        steps = abs(real).reshape(len(real), -1).max(axis=1) / (2 ** (bits - 1) - 1)
    steps = np.maximum(steps, worst_sums(real, biases, source) / ops.LARGEST_SUM)
    steps = np.maximum(steps, _LEAST_FACTOR * coding.scale / source.scale)
    while True:
        weights = _rounded_in_sum(real / by_unit(steps, real))
        whole_biases = biases / steps
        if means is not None:
            errors = real / by_unit(steps, real) - weights
            whole_biases += unit_sums(weighed(operation, errors, means / source.scale))
        excess = worst_sums(weights, rounded(whole_biases), source) / ops.LARGEST_SUM
        if not excess.max() > 1:
            break
        steps = np.where(excess > 1, steps * excess * 1.001, steps)  # rounding went upwards
    return {
        "weights": weights.astype(np.int64),
        "biases": rounded(whole_biases).astype(np.int64),
        "scaling": _scaling(steps * source.scale / coding.scale),
    }


def _rounded_in_sum(weights: Reals) -> Reals:
    """Those nearest a tie go the other way, until each unit's errors cancel.

    What correlated inputs have in common then meets no error.
    """
    rows = weights.reshape(len(weights), -1)
    whole = rounded(rows)
    missing = rounded((rows - whole).sum(axis=1, keepdims=True))
    ranks = (np.sign(missing) * (whole - rows)).argsort(axis=1).argsort(axis=1)
    return (whole + np.sign(missing) * (ranks < abs(missing))).reshape(weights.shape)


def _scaled(
    operation: ops.Scaled, inputs: Sequence[Tensor], coding: Coding, bits: int
) -> dict[str, Any]:
    scales = [x.codes.scale for x in inputs]
    factor, reach = math.prod(scales) / coding.scale, max(reach_of(x.codes) for x in inputs)
    match operation:
        case ops.Mean():
            factor *= operation.output.size / inputs[0].size
        case ops.Add():
            lift, common = min(30 - reach.bit_length(), _MOST_LIFT), 2 * max(scales)
            alignments = tuple(_scaling(scale / common) for scale in scales)
            scaling = _scaling(common / 2**lift / coding.scale)
            return {"lift": lift, "alignments": alignments, "scaling": scaling}
        case ops.Prelu(slopes=slopes):
            most = min(2 ** (bits - 1) - 1, ops.LARGEST_SUM // reach)
            step = (abs(slopes).max() or 1) / most
            whole = rounded(slopes / step).astype(np.int64)
            return {"slopes": whole, "below": _scaling(factor * step), "scaling": _scaling(factor)}
    return {"scaling": _scaling(factor)}


def _dwarfs_a_bend(coding: Coding) -> bool:
    return coding.count > 256 and coding.scale < _BEND < coding.scale * coding.count / 4


def _wide_log_sigmoid(builder: GraphBuilder, curve: ops.Curve, x: Tensor, coding: Coding) -> Tensor:
    """A table for its bend, plus the straight part below that.

    One table over scores of hundreds would step over the bend, where the probabilities change.
    """
    reach = math.ceil(_BEND / x.codes.scale)
    near = recoded(builder, x, Coding(x.codes.scale, reach, 0, 2 * reach))
    fine = Coding(2 * _BEND / 2**14, 2**14, 0, 2**14)
    bend = builder.add(ops.Lookup, [near], coding=fine, **_lookup(curve, near.codes, fine))
    total = ops.Add((curve.output, curve.output), curve.output)
    excess = replace(total, subtracts=True, limits=(-math.inf, 0))
    below = add_integer(builder, excess, [x, near], x.codes)
    return add_integer(builder, total, [bend, below], coding)


def _looked_up(builder: GraphBuilder, curve: ops.Curve, x: Tensor, coding: Coding) -> Tensor:
    """A table, and where that steps over a bend at 0, a finer one of what it misses there.

    Rare large readings stretch the codes, until all the ordinary ones lie in such a bend.
    """
    source, fields = x.codes, _lookup(curve, x.codes, coding)
    coarse = builder.add(ops.Lookup, [x], coding=coding, **fields)
    if not (bits := fields.get("step_bits", 0)):
        return coarse
    misses = _results(curve, source, coding, source.count)
    misses -= _between(fields["table"], bits, source.count)
    zero = source.zero - source.low
    steps_away = abs(np.arange(source.count) - zero) >> bits
    is_near = steps_away < _NEAR_STEPS
    worst = int(abs(misses[is_near]).max())
    beyond = abs(misses[steps_away == _NEAR_STEPS]).max(initial=0) - 1  # a code is only rounding
    if not max(_SLIGHT_MISS, _SHARP * beyond) < worst < 2**15:
        return coarse
    missed = np.flatnonzero(is_near & (abs(misses) > 1))
    start = max(min(int(missed[0]), zero) - 1, 0)
    fine_bits = ((max(int(missed[-1]), zero) + 1 - start) // _FINE_SEGMENTS).bit_length()
    places = np.arange(start, max(missed[-1], zero) + 1, 2**fine_bits)
    table = np.append(misses[places], [0, 0])  # the codes that saturate at its end are left alone
    near = recoded(builder, x, Coding(source.scale, zero - start, 0, len(places) << fine_bits))
    fine = Coding(coding.scale, worst, 0, 2 * worst)
    mends = builder.add(ops.Lookup, [near], coding=fine, table=table + worst, step_bits=fine_bits)
    total = ops.Add((curve.output, curve.output), curve.output)
    return add_integer(builder, total, [coarse, mends], coding)


def _results(
    curve: ops.Curve, source: Coding, coding: Coding, count: int, step: int = 1
) -> Integers:
    x = (step * np.arange(count) + source.low - source.zero) * source.scale
    with np.errstate(all="ignore"):
        return codes_of(np.nan_to_num(CURVES[curve.name](x, curve.parameter)), coding)


def _between(table: Integers, bits: int, count: int) -> Integers:
    at, rest = divmod(np.arange(count), 2**bits)
    return interpolated(table[at], table[at + 1], rest, bits)


def _lookup(curve: ops.Curve, source: Coding, coding: Coding) -> dict[str, Any]:
    """For bytes, each result. Otherwise, the shortest table that follows the curve."""
    exact = _results(curve, source, coding, source.count)
    if source.count <= 256:
        return {"table": exact}
    for segment_bits in _SEGMENT_BITS:
        bits = max((source.count - 1).bit_length() - segment_bits, 0)
        table = _results(curve, source, coding, (source.count - 1 >> bits) + 2, 2**bits)
        errors = abs(_between(table, bits, source.count) - exact)
        if errors.max() <= max(_LOOKUP_ERROR * np.ptp(exact), 1):
            break
    return {"table": table, "step_bits": bits}
