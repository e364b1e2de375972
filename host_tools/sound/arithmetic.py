"""The front end's formulas. They take NumPy's arrays, or the compiler's expressions.

`keep` marks a result that is used twice, for which the compiler needs a variable.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

from host_tools.sound.design import TURN_BITS

Complex = tuple[Any, Any]
Keep = Callable[[Any], Any]

HALF = 1 << TURN_BITS
NORMAL_BITS = 30  # of a number that has been shifted up for its logarithm
SQUARED_BITS = 15  # of a sum of numbers whose squares are then added

# Within each range of slopes, a magnitude is a straight line in its longer and shorter sides.
SLOPE_BITS = 1, 2  # the ranges part at 1/2 and 1/4
_LINE_BITS = 10


def _line(steep: float, flat: float) -> tuple[int, int]:
    middle, half = (steep + flat) / 2, (steep - flat) / 2
    size = 2**_LINE_BITS / (math.sin(half) / half)  # so that it is right on average
    return round(size * math.cos(middle)), round(size * math.sin(middle))


LINES = [_line(*ends) for ends in pairwise(map(math.atan, [1, *(2**-n for n in SLOPE_BITS), 0]))]


def magnitude(longer: Any, shorter: Any, line: tuple[Any, Any]) -> Any:
    """Of half of a number."""
    return longer * line[0] + shorter * line[1] >> _LINE_BITS + 1


def butterfly(point: Callable[[int], Complex], keep: Keep) -> Iterator[tuple[int, Complex]]:
    """The transform of four points, in the order that needs the fewest registers."""
    even_sum, even_gap = sum_and_gap(point(0), point(2), keep)
    odd_sum, odd_gap = sum_and_gap(point(1), point(3), keep)
    yield 0, (even_sum[0] + odd_sum[0], even_sum[1] + odd_sum[1])
    yield 2, (even_sum[0] - odd_sum[0], even_sum[1] - odd_sum[1])
    yield 1, (even_gap[0] + odd_gap[1], even_gap[1] - odd_gap[0])
    yield 3, (even_gap[0] - odd_gap[1], even_gap[1] + odd_gap[0])


def sum_and_gap(a: Complex, b: Complex, keep: Keep) -> tuple[Complex, Complex]:
    real_sum, real_gap = keep(a[0] + b[0]), keep(a[0] - b[0])
    return (real_sum, keep(a[1] + b[1])), (real_gap, keep(a[1] - b[1]))


def halved(z: Complex) -> Complex:
    return z[0] >> 1, z[1] >> 1


def turned_and_halved(z: Complex, turn: Complex, half: Any) -> Complex:
    """`half` is HALF. Without rounding, the errors would add up in the lowest bins."""
    return _turned(z, turn, half, TURN_BITS + 1)


def _turned(z: Complex, turn: Complex, start: Any, bits: int) -> Complex:
    """Clockwise, by the angle of that cosine and sine."""
    (real, imaginary), (cosine, sine) = z, turn
    return (
        imaginary * sine + (real * cosine + start) >> bits,
        imaginary * cosine + start - real * sine >> bits,
    )


def bins(a: Complex, b: Complex, turn: Callable[[], Complex], keep: Keep) -> list[Complex]:
    """Twice a bin of the real transform, and twice its mirror's conjugate, from their points."""
    even = keep(a[0] + b[0]), keep(a[1] - b[1])
    odd = keep(a[1] + b[1] >> 1), keep(b[0] - a[0] >> 1)
    real, imaginary = map(keep, _turned(odd, turn(), 0, TURN_BITS - 1))
    return [(even[0] + real, even[1] + imaginary), (even[0] - real, even[1] - imaginary)]


def logarithm(exponent: Any, normal: Any, keep: Keep) -> Any:
    """To base 2, in 256ths, of a number from that power of two to below the next."""
    fraction = keep((normal >> NORMAL_BITS - 13) - 4096)
    bulge = (4096 - fraction) * fraction >> 12
    return (exponent << 8) + (bulge * 1420 + (fraction + 8 << 12) >> 16)
