"""A graph's float readings: evaluator.quotient, rounded, in integers and to the bit."""

import numpy as np

from host_tools.compiler import singles
from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Expression, Integers, Refuse, Strides, Variable
from host_tools.compiler.lowering.tables import columns
from host_tools.compiler.singles import EXACT_EXPONENT, FRACTION_BITS
from host_tools.graph.evaluator import EXACT_IN_SINGLE

_DIGIT_BITS = 12  # for which an estimate of a digit is at most one too low
_DROPPED_BITS, _INVERSE_BITS = 9, 38  # so that the estimate's product is under 2 ** 29
_MOST_STEPS = 2 ** (singles.SHIFTED_BITS - 2)
_SCALES = 2.0**-100, 2.0**100


def can_count(scales: np.ndarray, reach: Integers) -> bool:
    return bool(
        reach.max() < _MOST_STEPS and _SCALES[0] < scales.min() <= scales.max() < _SCALES[1]
    )


def steps_in(
    code: Builder, channel: Strides, bits: Variable, scales: np.ndarray, reach: Integers
) -> Variable:
    """round(x / scale) for the single with these bits. Beyond `reach`, it is only far enough."""
    halves, exponent = singles.parted(code, bits)
    divisors, exponents = singles.parts_of(scales / 2)
    places = FRACTION_BITS
    if (np.frexp(scales)[0] != 0.5).any():
        if (reach * scales).max() >= EXACT_IN_SINGLE:  # from where the division is in doubles
            with code.when(exponent > EXACT_EXPONENT):
                code.add(Refuse())
        places = min(int(2 * reach.max()).bit_length(), FRACTION_BITS)
        _divide(code, channel, halves, exponent, divisors, places)
    (lowered,) = columns(code, channel, exponents + places)
    code.assign(exponent, exponent - lowered)
    singles.shift(code, halves, exponent)
    steps = code.let("steps", halves + 1 >> 1)
    with code.when(bits < 0):
        code.assign(steps, 0 - steps)
    return steps


def _divide(
    code: Builder,
    channel: Strides,
    mantissa: Variable,
    exponent: Variable,
    divisors: Integers,
    places: int,
) -> None:
    """The mantissa becomes a quotient from 1 to 2, with this many binary places.

    A float's division rounds to 23 places, so half of the last of those is added first.
    """
    divisor, inverse = columns(code, channel, divisors, 2**_INVERSE_BITS // divisors)
    rest = code.let("rest", mantissa - divisor)
    with code.when(rest < 0):
        code.assign(rest, rest + mantissa)
        code.assign(exponent, exponent - 1)
    quotient: Expression | int = 1
    half = divisors >> FRACTION_BITS + 1 - places
    while places:
        width = min(places, _DIGIT_BITS)
        places, mask = places - width, 2**width - 1
        upper, lower, added = columns(
            code, channel, divisors >> width, divisors & mask, half >> places & mask
        )
        surplus = _INVERSE_BITS - _DROPPED_BITS - width
        digit = code.let("digit", (rest >> _DROPPED_BITS) * inverse >> surplus)
        code.assign(rest, (rest - digit * upper << width) - digit * lower + added)
        with code.when(divisor <= rest):
            code.assign(digit, digit + 1)
            if places:
                code.assign(rest, rest - divisor)
        quotient = digit + (quotient << width)
    code.assign(mantissa, quotient)
