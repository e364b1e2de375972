"""How LiteRT's reference kernels turn scales into factors and tables.

Where a kernel works in single precision, so does this: the last bit can decide a code.
"""

import math
from typing import Any

import numpy as np

from host_tools.graph.evaluator import CURVES
from host_tools.graph.scaling import Scaling, high_product, rounded, rounded_shift
from host_tools.graph.tensors import Coding, Integers

single = np.float32
ADD_LIFT = 20
_LARGEST_FACTOR = 2**30
_GAP_BITS = 26  # after the point, in the gaps whose exponentials a softmax takes


def scaling(factors: Any, rounds_twice: bool = True) -> Scaling:
    factors = np.array(factors, float, ndmin=1)
    if not (factors < _LARGEST_FACTOR).all():
        raise ValueError("its output's scale is too fine for those of its inputs")
    return Scaling(factors, rounds_twice)


def mean_scaling(source: Coding, output: Coding, count: int) -> Scaling:
    """The kernel divides its multiplier by the count, which can leave it only 30 bits."""
    (multiplier,), (shift,) = scaling(source.scale / output.scale).fixed_point
    extra = max(min(count.bit_length() - 1, 31 - int(shift)), 0)
    divided = (int(multiplier) << extra) // count
    factor = math.ldexp(divided, -31 - int(shift) - extra)
    return Scaling(np.array([factor]), spare_bits=31 - divided.bit_length() if divided else 0)


def code_limits(limits: tuple[float, float], coding: Coding) -> tuple[float, float]:
    steps = (np.array(limits, single) / single(coding.scale)).clip(-coding.count, coding.count)
    low, high = (rounded(steps) + coding.zero).clip(coding.low, coding.high)
    return int(low), int(high)


def centred_codes(coding: Coding) -> Integers:
    return np.arange(coding.low, coding.high + 1) - coding.zero


def as_codes(centred: np.ndarray, coding: Coding) -> Integers:
    return (centred + coding.zero).clip(coding.low, coding.high).astype(np.int64)


def curve_table(name: str, source: Coding, output: Coding) -> Integers:
    if name == "hard_swish":
        return as_codes(_hard_swish(source, output), output)
    x = single(source.scale) * centred_codes(source).astype(single)
    y = _in_single(name, x) * (1 / single(output.scale))
    return as_codes(rounded(np.nan_to_num(y, nan=-np.inf).clip(-1e9, 1e9)), output)


def _in_single(name: str, x: np.ndarray) -> np.ndarray:
    """Rounded after the same steps as in the kernel, and in the C library that it calls."""
    if name == "sigmoid":
        return 1 / (1 + _in_single("exp", -x))
    if name == "tanh":
        is_small = abs(x) < 1
        rise = np.expm1(np.where(is_small, -2, 2) * abs(x).clip(0, 22)).astype(single)
        return np.sign(x) * np.where(is_small, -rise / (rise + 2), 1 - 2 / (rise + 2))
    return CURVES[name](x.astype(float), 1.0).astype(single)


def _hard_swish(source: Coding, output: Coding) -> Integers:
    """x times a gate from 0 to 1, both in 16 bits."""
    fine, fine_scale = centred_codes(source) << 7, source.scale / 128
    gain, shift = _short_fixed_point(scaling(single(fine_scale) / single(output.scale)))
    slope, slope_shift = _short_fixed_point(scaling(single(fine_scale) / single(3 / 32768)))
    if shift < 0:
        raise ValueError("its output's scale is too fine for that of its input")
    gate = _short_product(_short(fine << max(-slope_shift - 1, 0)), slope)
    gate = _short(2 * gate) if slope_shift < 0 else rounded_shift(gate, slope_shift)
    product: Integers = (gate + 2**15 >> 1) * _short_product(fine, gain)
    return rounded_shift(np.sign(product) * (abs(product) >> 15), shift)


def _short_fixed_point(factor: Scaling) -> tuple[int, int]:
    (multiplier,), (shift,) = factor.fixed_point
    return min(int(multiplier) + 2**15 >> 16, 2**15 - 1), int(shift)


def _short(x: Integers) -> Integers:
    return x.clip(-(2**15), 2**15 - 1)


def _short_product(x: Integers, multiplier: int) -> Integers:
    return x * multiplier + 2**14 >> 15


def joining_table(source: Coding, output: Coding) -> Integers:
    """How CONCATENATION brings one of its inputs to its output's scale."""
    gain = single(source.scale) * (1 / single(output.scale))
    codes = (centred_codes(source) + source.zero).astype(single)
    return as_codes(rounded((codes * gain - single(source.zero) * gain).clip(-1e9, 1e9)), output)


def exponentials(scale: float) -> Integers:
    """exp(-scale * gap) in 31 bits, for each gap between two bytes."""
    if not scale * 2**_GAP_BITS > 1:
        raise ValueError("its input's scale, times beta, is too small")
    factor = Scaling(np.array([min(scale * 2**_GAP_BITS, 2**31 - 1)]))
    gaps = np.arange(256)
    matters = gaps <= 31 << _GAP_BITS >> -factor.fixed_point[1]
    return _exp(factor(-gaps * matters)) * matters


def _exp(x: Integers) -> Integers:
    """Of x <= 0: a Taylor series within the last quarter, times a factor for each higher bit."""
    quarter = 2 ** (_GAP_BITS - 2)
    part = x % quarter - quarter
    step = (part << 31 - _GAP_BITS) + 2**28  # from -1/8, in 31 bits
    square = high_product(step, step)
    cubic = rounded_shift(high_product(square, square), 2) + high_product(square, step)
    series = step + rounded_shift(high_product(cubic, _in_31_bits(1 / 3)) + square, 1)
    centre = _in_31_bits(math.exp(-1 / 8))
    result = centre + high_product(series, centre)
    for power in range(-2, 5):
        has_bit = (part - x) >> _GAP_BITS + power & 1
        lowered = high_product(result, _in_31_bits(math.exp(-(2.0**power))))
        result = np.where(has_bit, lowered, result)
    return np.where(x == 0, 2**31 - 1, result)


def _in_31_bits(fraction: float) -> int:
    return round(fraction * 2**31)
