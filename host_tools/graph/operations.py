"""The typed operations of a graph model. evaluator.py gives the meaning of each.

Channels are the last axis. Most operations serve both real numbers and codes: their tensors say
which. An integer graph starts with its only Quantise, and ends with its only Dequantise.
"""

import math
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from host_tools.graph.scaling import Scaling
from host_tools.graph.tensors import Integers, Operation, Reals

Pair: TypeAlias = tuple[int, int]  # for rows, then columns

NO_LIMITS = -math.inf, math.inf
SOFTMAX_ONE = 4096  # the code of a certainty, out of an integer Softmax
LARGEST_SUM = 2**30 - 1  # of products of codes and weights, so that a board needs no long integer


@dataclass(frozen=True)
class Window:
    """Slides over [row, column, channel]. Padding is `before` the first row and column, and as
    much after the last as the output's shape needs."""

    size: Pair
    strides: Pair = 1, 1
    dilations: Pair = 1, 1
    before: Pair = 0, 0

    @property
    def reach(self) -> tuple[int, ...]:
        """The rows and columns from its first tap to its last."""
        return tuple((n - 1) * gap + 1 for n, gap in zip(self.size, self.dilations, strict=True))

    def padding(self, source: tuple[int, ...], output: tuple[int, ...]) -> tuple[Pair, ...]:
        """(before, after) for each axis of the source."""
        sides = zip(source, output, self.strides, self.reach, self.before, strict=False)
        ends = ((b, max((n - 1) * step + reach - b - had, 0)) for had, n, step, reach, b in sides)
        return *ends, (0, 0)


# ---- Into codes and out of them


@dataclass(frozen=True, eq=False)
class Quantise(Operation):
    """round(x / scale) + zero, within the coding. There is one of each, or one for each channel."""

    scales: Reals
    zeros: Integers


@dataclass(frozen=True, eq=False)
class Dequantise(Operation):
    """(x - zero) * scale. There is one of each, or one for each channel."""

    scales: Reals
    zeros: Reals


@dataclass(frozen=True, eq=False)
class Constant(Operation):
    values: np.ndarray


# ---- Moving numbers, which keep their coding


@dataclass(frozen=True, eq=False)
class Move(Operation):
    pass


@dataclass(frozen=True, eq=False)
class Reshape(Move):
    pass


@dataclass(frozen=True, eq=False)
class Transpose(Move):
    order: tuple[int, ...]  # the input's axis for each of the output's


@dataclass(frozen=True, eq=False)
class Slice(Move):
    """Along each axis, as many as the output has. A step may be negative."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Take(Move):
    channels: Integers


@dataclass(frozen=True, eq=False)
class Pad(Move):
    """`value` is a code, or a real number. The output's shape says how much comes after."""

    before: tuple[int, ...]
    value: float


@dataclass(frozen=True, eq=False)
class Concatenate(Move):
    axis: int


# ---- Computing


@dataclass(frozen=True, eq=False)
class Limited(Operation):
    """The result is held within `limits`, which are in the output's own numbers, and its coding."""

    limits: tuple[float, float] = field(default=NO_LIMITS, kw_only=True)


@dataclass(frozen=True, eq=False)
class MaxPool(Limited):
    """Padding takes no part. Codes keep their coding."""

    window: Window


@dataclass(frozen=True, eq=False)
class AveragePool(Limited):
    """Padding takes no part. Codes keep their coding, and a tie goes away from code 0."""

    window: Window


@dataclass(frozen=True, eq=False)
class Scaled(Limited):
    """On codes, it works on each less its zero. Any `scaling` follows, then the output's zero."""

    scaling: Scaling | None = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False)
class Clip(Scaled):
    """x itself: a ReLU, a clamp, or a change of coding."""


@dataclass(frozen=True, eq=False)
class Weighted(Scaled):
    """Sums of products, plus a bias for each channel. Whole weights fit 16 bits with their sign."""

    weights: np.ndarray
    biases: np.ndarray


@dataclass(frozen=True, eq=False)
class Dense(Weighted):
    """Along the last axis. The weights are [unit, input]."""


@dataclass(frozen=True, eq=False)
class Convolution(Weighted):
    """The weights are [unit, row, column, channel]. Padding stands for 0."""

    window: Window


@dataclass(frozen=True, eq=False)
class Depthwise(Weighted):
    """The weights are [unit, row, column]. Each channel feeds an equal run of the units."""

    window: Window


@dataclass(frozen=True, eq=False)
class Mean(Scaled):
    """Over adjacent axes. On codes it is their sum, and the scaling divides."""

    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Add(Scaled):
    """Of two tensors with as many axes, broadcast. Codes are first shifted left by `lift`, and
    each input's scaled by its own of `alignments`."""

    subtracts: bool = False
    lift: int = 0
    alignments: tuple[Scaling, ...] = ()


@dataclass(frozen=True, eq=False)
class Multiply(Scaled):
    """Of two tensors with as many axes, broadcast."""


@dataclass(frozen=True, eq=False)
class Prelu(Scaled):
    """A negative x is multiplied by `slopes`, broadcast, and has the scaling `below` instead."""

    slopes: np.ndarray
    below: Scaling | None = None


@dataclass(frozen=True, eq=False)
class Curve(Operation):
    """On real numbers: the function of this name in evaluator.CURVES."""

    name: str
    parameter: float = 1.0


@dataclass(frozen=True, eq=False)
class Lookup(Operation):
    """On codes: `table` has the result for every 2 ** step_bits of them, from the lowest.

    Between those it is interpolated, for which the table has one entry more.
    """

    table: Integers
    step_bits: int = 0


@dataclass(frozen=True, eq=False)
class Softmax(Operation):
    """Along the last axis. On codes, `scaling` makes their differences 4096ths."""

    scaling: Scaling | None = None


@dataclass(frozen=True, eq=False)
class TableSoftmax(Operation):
    """LiteRT's, on bytes, in 256ths. `exponentials` has 31 bits for each gap to the highest."""

    exponentials: Integers
