"""Both softmaxes of a graph. The engine's arithmetic serves a network's too."""

from dataclasses import dataclass

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Buffer,
    Expression,
    Load,
    Place,
    Type,
    Variable,
    constants,
    expression,
)
from host_tools.compiler.lowering.rescaling import Ends, rescaler
from host_tools.compiler.machine import Machine
from host_tools.graph import operations as ops
from host_tools.graph.evaluator import FIRST_ESTIMATE, FIRST_SLOPE
from micronn_kernels import decay

_LOWER_BITS, _LOWER = 11, 2**11 - 1
_NEWTON_STEPS = 3


def decayed(code: Builder, power: Expression) -> Variable:
    """The engine's own exponential, traced."""
    powers = [code.saturated("power", power, 16, False)]
    decay(1, 0, powers)
    return code.let("share", powers[0])


def in_4096ths(share: Expression, total: Variable) -> Expression:
    return ((share << 12) + (total >> 1)) // total


def softmax(
    code: Builder, machine: Machine, operation: ops.Softmax, source: Buffer, target: Buffer
) -> None:
    count, coding = operation.output.shape[-1], operation.inputs[0].codes
    with code.each(operation.output.size // count) as row:
        x, y = code.pointer(source.at(row, count)), code.pointer(target.at(row, count))
        (top, _), total = highest(code, x, count, 0), code.let("total", 0)
        with code.each(count) as i:
            gap = top - Load(x.moved(0, ((i, 1),)))
            rescale = rescaler(
                code, machine, (), operation.scaling, coding.count, Ends(0, 0, 65535)
            )
            share = decayed(code, rescale(gap))
            code.assign(total, total + share)
            code.store(y.moved(0, ((i, 1),)), share)
        with code.each(count) as i:
            place = y.moved(0, ((i, 1),))
            code.store(place, in_4096ths(Load(place), total))


def highest(code: Builder, x: Place, count: int, floor: int) -> tuple[Variable, Variable]:
    """The highest number above `floor`, and its first place. A single number's place is 1."""
    best, unit = code.let("best", 0), code.let("unit", int(count == 1))
    top = code.let("top", floor)
    with code.each(count) as i:
        value = code.let("value", Load(x.moved(0, ((i, 1),))))
        with code.when(value > top):
            code.assign(top, value)
            code.assign(best, unit)
        code.assign(unit, unit + 1)
    return top, best


@dataclass(frozen=True)
class _Long:
    """A number of 32 bits, as upper * 2 ** 11 + lower, so that no part is a long integer."""

    upper: Expression
    lower: Expression

    @classmethod
    def of(cls, number: int) -> "_Long":
        return cls(expression(number >> _LOWER_BITS), expression(number & _LOWER))


def _carried(code: Builder, upper: Expression, lower: Expression) -> _Long:
    lower = code.let("lower", lower)
    return _Long(
        code.let("upper", upper + (lower >> _LOWER_BITS)), code.let("lower", lower & _LOWER)
    )


def _high_product(code: Builder, a: _Long, b: _Long) -> _Long:
    """a * b / 2 ** 31, with ties upwards, by long multiplication in three digits."""
    (a0, a1, a2), (b0, b1, b2) = (
        (x.lower, code.let("digit", x.upper & _LOWER), code.let("digit", x.upper >> _LOWER_BITS))
        for x in (a, b)
    )
    column = code.let("column", (a0 * b0 >> _LOWER_BITS) + a0 * b1 + a1 * b0)
    code.assign(column, (column >> _LOWER_BITS) + a0 * b2 + a1 * b1 + a2 * b0 + 256)
    return _carried(code, a2 * b2 << 2, (column >> 9) + (a1 * b2 + a2 * b1 << 2))


def table_softmax(
    code: Builder, operation: ops.TableSoftmax, source: Buffer, target: Buffer
) -> None:
    count = operation.output.shape[-1]
    powers = np.append(np.trim_zeros(operation.exponentials, "b"), 0)
    uppers = constants("exponentials", powers >> _LOWER_BITS, Type.I32)
    lowers = constants("exponentials", powers & _LOWER, Type.U16)

    def gap_at(place: Place) -> Variable:
        gap = code.let("gap", top - Load(place))
        with code.when(gap > len(powers) - 1):
            code.assign(gap, len(powers) - 1)
        return gap

    with code.each(operation.output.size // count) as row:
        x, y = code.pointer(source.at(row, count)), code.pointer(target.at(row, count))
        (top, _), total = highest(code, x, count, 0), code.let("total", 0)
        with code.each(count) as i:
            code.assign(total, (Load(uppers.at(gap_at(x.moved(0, ((i, 1),))))) + 1 >> 1) + total)
        inverse, excess = _inverse(code, total)
        with code.each(count) as i:
            gap = gap_at(x.moved(0, ((i, 1),)))
            power = _Long(*(code.let("power", Load(part.at(gap))) for part in (uppers, lowers)))
            share = (_high_product(code, inverse, power).upper >> excess + 11) + 1 >> 1
            code.store(y.moved(0, ((i, 1),)), code.saturated("share", share, 8, signed=False))


def _inverse(code: Builder, total: Variable) -> tuple[_Long, Variable]:
    """The reciprocal of the total's leading bits, and how many it has beyond 20."""
    excess = code.let("excess", 0)
    with code.each(11), code.when(total >> excess + 20 > 0):
        code.assign(excess, excess + 1)
    half = _Long(
        code.let("upper", total >> excess),
        code.let("lower", (total & _LOWER) << _LOWER_BITS - excess & _LOWER),
    )
    slope, first = _high_product(code, half, _Long.of(FIRST_SLOPE)), _Long.of(FIRST_ESTIMATE)
    upper = code.let("upper", slope.upper + first.upper)
    lower = code.let("lower", slope.lower + first.lower)
    with code.each(_NEWTON_STEPS):
        estimate = _carried(code, upper, lower)
        near_one = _high_product(code, half, estimate)
        error = _carried(code, (2**29 >> _LOWER_BITS) - near_one.upper, 0 - near_one.lower)
        step = _high_product(code, estimate, error)
        code.assign(upper, estimate.upper + (step.upper << 2))
        code.assign(lower, estimate.lower + (step.lower << 2))
    inverse = _carried(code, upper << 1, lower << 1)
    assert isinstance(inverse.upper, Variable) and isinstance(inverse.lower, Variable)
    with code.when(inverse.upper > 2**20 - 1):
        code.assign(inverse.upper, 2**20 - 1)
        code.assign(inverse.lower, _LOWER)
    return inverse, excess
