"""Multiplying whole numbers by a real factor, rounded as LiteRT's reference kernels do."""

from dataclasses import dataclass, replace

import numpy as np

from host_tools.graph.tensors import Integers, Reals


@dataclass(frozen=True, eq=False)
class Scaling:
    """Positive or zero `factors`: one, or one for each channel.

    Most kernels round twice: the product with the factor's 31 leading bits, and then the shift.
    Otherwise the product is taken in doubles. Either way, a last tie goes away from zero.
    """

    factors: Reals
    rounds_twice: bool = True
    spare_bits: int = 0  # how many fewer than 31 the first product takes

    def __call__(self, x: Integers) -> Integers:
        if not self.rounds_twice:
            return rounded(x * self.factors).astype(np.int64)
        multipliers, shifts = self.fixed_point
        raised = (x << np.maximum(-shifts, 0)).clip(1 - 2**31, 2**31 - 1)  # far beyond any code
        return rounded_shift(high_product(raised, multipliers), np.maximum(shifts, 0))

    def of_channels(self, channels: Integers | slice) -> "Scaling":
        """For some of the channels."""
        is_shared = np.size(self.factors) == 1
        return self if is_shared else replace(self, factors=np.ravel(self.factors)[channels])

    @property
    def fixed_point(self) -> tuple[Integers, Integers]:
        """Each factor as multiplier / 2 ** (31 + shift), with 31 bits in the multiplier, or 0."""
        fractions, exponents = np.frexp(self.factors)
        multipliers = rounded(np.ldexp(fractions, 31)).astype(np.int64)
        carries = multipliers >> 31
        shifts = -exponents - carries
        multipliers, shifts = multipliers >> carries + self.spare_bits, shifts - self.spare_bits
        return np.where(shifts > 31, 0, multipliers), np.where(shifts > 31, 0, shifts)


def rounded(x: np.ndarray) -> np.ndarray:
    """To the nearest whole number, with ties away from zero."""
    whole = np.trunc(x)
    return whole + np.trunc(2 * (x - whole))


def high_product(a: Integers, b: Integers | int) -> Integers:
    """a * b / 2 ** 31, with ties upwards."""
    return a * b + 2**30 >> 31


def rounded_shift(x: Integers, shift: Integers | int) -> Integers:
    """x / 2 ** shift, with ties away from zero."""
    return x + (1 << shift >> 1) - ((x < 0) & (shift > 0)) >> shift
