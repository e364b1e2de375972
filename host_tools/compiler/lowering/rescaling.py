"""A Scaling as code: from a sum to a stored code, to the bit, with or without a long multiply."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    LONG_FLOOR,
    LONG_NEAREST,
    Binary,
    Expression,
    Integers,
    Strides,
    Variable,
    scaled,
)
from host_tools.compiler.lowering.tables import columns
from host_tools.compiler.machine import Machine
from host_tools.graph.scaling import Scaling
from host_tools.graph.tensors import Coding

SATURATING = 2.0**18  # a larger factor takes any number but 0 beyond every coding
SMALL = 2**30 - 1
_MOST_MISSES = 256
_RAISED_BITS = 29  # of a number that has been shifted left

Rescale = Callable[[Expression], Expression]


@dataclass(frozen=True)
class Ends:
    """The stored codes for zero and at the limits."""

    zero: Any  # one, or one for each channel
    low: int
    high: int

    @classmethod
    def of(cls, coding: Coding, limits: tuple[float, float] = (-np.inf, np.inf)) -> "Ends":
        low, high = np.clip(limits, coding.low, coding.high) - coding.low
        return cls(coding.zero - coding.low, int(low), int(high))

    def clamped(self, code: Builder, value: Expression) -> Variable:
        if self.low == 0 and self.high and not self.high & self.high + 1:
            return code.saturated("code", value, self.high.bit_length(), signed=False)
        code.clamp(variable := code.let("code", value), self.low, self.high)
        return variable


@dataclass(frozen=True)
class _FixedPoint:
    """((x << left) * multiplier >> 31) >> right, with the last shift rounded."""

    multipliers: Integers
    left: Integers
    right: Integers

    @classmethod
    def of(cls, scaling: Scaling) -> "_FixedPoint":
        multipliers, shifts = scaling.fixed_point
        shifts = np.where(multipliers, shifts, 31)  # which gives 0 with any multiplier
        multipliers = np.where(multipliers, multipliers, 2**30)
        if scaling.rounds_twice:
            return cls(multipliers, np.maximum(-shifts, 0), np.maximum(shifts, 0))
        # The first product is rounded down, so its ties must lie on the far side of a half.
        is_short = np.ldexp(multipliers, -31 - shifts) <= scaling.factors
        multipliers = np.minimum(multipliers + is_short, 2**31 - 1)
        return cls(multipliers, np.maximum(1 - shifts, 0), np.maximum(shifts, 1))

    def rounded_once(self, x: Integers) -> Integers:
        """For x as [..., channel]."""
        limit = 2**_RAISED_BITS >> self.left
        raised = np.where(self.left, x.clip(-limit, limit), x) << self.left
        return (raised * self.multipliers >> 30 + self.right) + 1 >> 1


def rescaler(
    code: Builder,
    machine: Machine,
    channel: Strides,
    scaling: Scaling | None,
    largest: int,
    ends: Ends | None = None,
    meaning: Callable[[Integers], Integers] | None = None,
) -> Rescale:
    """Loads a channel's constants, and returns what scales its numbers, which are up to `largest`.

    With `ends` the result is a stored code. Where the scaling rounds once, the result is that of
    `meaning`, which may differ from it at a tie.
    """
    if scaling is None:
        return lambda x: ends.clamped(code, x + ends.zero) if ends else x
    scaling = replace(scaling, factors=np.minimum(np.ravel(scaling.factors), SATURATING))
    fixed, twice = _FixedPoint.of(scaling), scaling.rounds_twice
    rounds = np.minimum(fixed.right, 1)
    left, sooner, last, *pieces = columns(
        code, channel, fixed.left, fixed.right - rounds, rounds, *_pieces(machine, fixed)
    )
    limits: list[Expression] = []
    if fixed.left.any() and largest << int(fixed.left.max()) > 2**_RAISED_BITS:
        limit = np.where(fixed.left, 2**_RAISED_BITS >> fixed.left, SMALL)
        limits = columns(code, channel, -limit, limit)
    misses = None if twice or not ends else _misses(fixed, meaning or scaling, ends, largest)
    is_rectified = ends is not None and np.all(ends.low >= ends.zero)
    # Where every channel rounds, the zero is added with the half.
    zeros = np.ravel(ends.zero if ends else 0)
    (start,) = columns(code, channel, 2 * zeros + 1 if rounds.all() else zeros)

    def multiplied(x: Variable) -> Expression:
        raised = code.let("raised", x)
        if limits:
            code.clamp(raised, *limits)
        value: Expression = _product(code, code.let("raised", raised << left), pieces, twice)
        if twice and not is_rectified:  # a tie goes away from zero
            value = value + (value >> 31 & (-1 if rounds.all() else 0 - last))
        if not ends:
            return (value >> sooner) + last >> last
        if rounds.all():
            result = ends.clamped(code, (value >> sooner) + start >> 1)
        else:
            result = ends.clamped(code, ((value >> sooner) + last >> last) + start)
        if misses is not None and misses.size:
            _mend(code, channel, misses, x, result)
        return result

    def rescale(x: Expression) -> Expression:
        x = code.let("value", x)
        if not (ends and is_rectified) or len(pieces) == 1:
            return multiplied(x)
        result = code.let("code", ends.low)
        with code.when(x > 0):  # which spares about half of the products
            code.assign(result, multiplied(x))
        return result

    return rescale


def _pieces(machine: Machine, fixed: _FixedPoint) -> list[Integers]:
    if machine.multiplies_long and fixed.multipliers.min() >= 2**30:
        return [2 * fixed.multipliers - 2**32]
    upper = fixed.multipliers + 2**15 >> 16
    return [upper, fixed.multipliers - (upper << 16)]


def _product(code: Builder, x: Variable, pieces: list[Expression], to_nearest: bool) -> Variable:
    """x * multiplier / 2 ** 31. In pieces, each part has a sign, so that no sum passes 31 bits."""
    if len(pieces) == 1:
        return code.let("scaled", Binary(LONG_NEAREST if to_nearest else LONG_FLOOR, x, pieces[0]))
    upper, lower = pieces
    high = code.let("high", (x >> 14) + 1 >> 1)
    half = high << 14  # since twice that may be 2 ** 30
    low = code.let("low", x - half - half)
    middle = code.let("middle", ((low * lower >> 15) + high * lower >> 1) + low * upper)
    carried = (middle >> 14) + 1 >> 1 if to_nearest else middle >> 15
    return code.let("scaled", carried + high * upper)


# ---- A factor has more bits than its multiplier, so a rare number falls on the wrong side of a tie


def first_reaching(
    rising: Callable[[Integers], Integers], wanted: Integers, largest: int
) -> Integers:
    """The least x from -largest at which `rising` gives at least `wanted`, or largest + 1."""
    low, high = np.full_like(wanted, -largest), np.full_like(wanted, largest + 1)
    while (low < high).any():
        middle = low + high >> 1
        reaches = rising(middle) >= wanted
        low, high = (
            np.where(reaches, low, np.minimum(middle + 1, high)),
            np.where(reaches, middle, high),
        )
    return low


def _misses(
    fixed: _FixedPoint, meaning: Callable[[Integers], Integers], ends: Ends, largest: int
) -> Integers:
    """[channel, miss, (first x, last x, stored code)]. Spare rows have no x."""
    codes = np.arange(ends.low + 1, ends.high + 1)[:, None]
    wanted = codes - np.broadcast_to(ends.zero, len(fixed.left))
    right, got = (first_reaching(f, wanted, largest) for f in (meaning, fixed.rounded_once))
    first, last = np.minimum(right, got), np.maximum(right, got) - 1
    rows = np.dstack([first, last, (meaning(first) + ends.zero).clip(ends.low, ends.high)])
    found = [np.unique(of[of[:, 0] <= of[:, 1]], axis=0) for of in rows.swapaxes(0, 1)]
    if max(map(len, found)) > _MOST_MISSES:
        raise ValueError(
            "a scale of the model gives too many ties to compile: "
            "import it with --dequantize and --calibrate"
        )
    misses = np.tile([1, 0, 0], (len(found), max(map(len, found)), 1))
    for row, some in zip(misses, found, strict=True):
        row[: len(some)] = some
    return misses


def _mend(code: Builder, channel: Strides, misses: Integers, x: Variable, result: Variable) -> None:
    channels, count, _ = misses.shape
    with code.each(count) as miss:
        row = scaled(channel, count) if channels > 1 else ()
        first, last, right = columns(code, (*row, (miss, 1)), *np.moveaxis(misses, 2, 0))
        with code.when(first <= x), code.when(x <= last):
            code.assign(result, right)
