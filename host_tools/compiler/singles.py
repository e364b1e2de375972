"""Arithmetic on the bits of a single-precision float, which needs no FPU and allocates nothing."""

from typing import TypeVar

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Expression, Integers, Refuse, Variable

FRACTION_BITS = 23
EXACT_EXPONENT = 150  # at which the mantissa counts ones. Higher floats skip some whole numbers.
SHIFTED_BITS = 29

_Bits = TypeVar("_Bits", Expression, Integers)


def exponent_of(bits: _Bits) -> _Bits:
    return bits >> FRACTION_BITS & 255


def parted(code: Builder, bits: Variable) -> tuple[Variable, Variable]:
    """The mantissa, with no sign, and the exponent. It refuses NaN and infinity."""
    exponent = code.let("exponent", exponent_of(bits))
    with code.when(exponent.equals(255)):
        code.add(Refuse())
    mantissa = code.let("mantissa", bits & 2**FRACTION_BITS - 1)
    with code.when(exponent.differs_from(0)):
        code.assign(mantissa, mantissa + 2**FRACTION_BITS)
    return mantissa, exponent


def parts_of(numbers: np.ndarray) -> tuple[Integers, Integers]:
    """The same, for constants that are neither tiny nor negative."""
    bits = numbers.astype(np.float32).view(np.int32).astype(np.int64)
    return bits % 2**FRACTION_BITS + 2**FRACTION_BITS, exponent_of(bits)


def shift(code: Builder, value: Variable, power: Variable) -> None:
    """value = floor(value * 2 ** power), for any power, up to 2 ** SHIFTED_BITS either way."""
    with code.when(power < 0):
        code.assign(power, 0 - power)
        with code.when(power > 31):
            code.assign(power, 31)
        code.assign(value, value >> power)
    with code.otherwise():
        with code.when(power > SHIFTED_BITS):
            code.assign(power, SHIFTED_BITS)
        limit = code.let("limit", 2**SHIFTED_BITS >> power)
        with code.when(value > limit):
            code.assign(value, limit)
        code.assign(limit, 0 - limit)
        with code.when(value < limit):
            code.assign(value, limit)
        code.assign(value, value << power)
