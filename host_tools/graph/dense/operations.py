"""The typed operations of an integer network. evaluator.py gives the meaning of each."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from host_tools.graph.tensors import Integers, Operation


@dataclass(frozen=True, eq=False)
class Scale(Operation):
    """Readings in the user's units: floor(x * 2 ** zoom) - centre, within the output's bits."""

    centres: Integers
    zooms: Integers


@dataclass(frozen=True, eq=False)
class Dense(Operation):
    """weights @ x, with each weight from -2 ** weight_bits to 2 ** weight_bits - 1."""

    weights: Integers
    weight_bits: int


@dataclass(frozen=True, eq=False)
class PreciseDense(Operation):
    """weights @ x, where that would be too large: each product first drops its last bits.

    x has `split` bits below its coarse 14, and a weight may have 14 `fine` ones below its own.
    """

    weights: Integers
    fine: Integers | None
    split: int
    dropped: int


@dataclass(frozen=True, eq=False)
class Choose(Operation):
    """The class: the place of the first of the highest of x, or for one number its sign."""


@dataclass(frozen=True, eq=False)
class Softmax(Operation):
    """Probabilities in 4096ths, from scores in 4096ths."""


@dataclass(frozen=True, eq=False)
class Elementwise(Operation):
    """Each number of the output depends only on the one at the same place in the input."""


@dataclass(frozen=True, eq=False)
class Rescale(Elementwise):
    """(x + bias) >> shift."""

    biases: Integers
    shifts: Integers


@dataclass(frozen=True, eq=False)
class Saturate(Elementwise):
    """x within the output's bits. A negative x is kept, dropped, or cut to about a hundredth."""

    activation: Literal["linear", "relu", "leaky_relu"]


@dataclass(frozen=True, eq=False)
class PreciseRescale(Elementwise):
    """Rescale and Saturate, for a shift of either sign. Each number leaves `spare` bits unused."""

    biases: Integers
    shifts: Integers
    spare: Integers
    activation: Literal["linear", "relu", "leaky_relu"]

    @property
    def steps(self) -> tuple[Integers, Integers, Integers]:
        """A shift to the right, the highest that a number may then be, and a shift to the left."""
        left = np.maximum(-self.shifts, 0)
        return self.shifts + left, 2**self.output.bits - 1 >> self.spare + left, left


@dataclass(frozen=True, eq=False)
class Squash(Elementwise):
    """A bounded activation, whose 1 is 2 ** point. x is in 4096ths, and for tanh is doubled."""

    activation: Literal["step", "sigmoid", "tanh"]
    point: int


@dataclass(frozen=True, eq=False)
class PreciseSquash(Elementwise):
    """A curve whose 1 is 2 ** 28. For x, 1 is 2 ** 23, and for tanh x is doubled."""

    activation: Literal["sigmoid", "tanh"]


@dataclass(frozen=True, eq=False)
class Offset(Elementwise):
    """x + offset."""

    offsets: Integers
