"""A graph's first and last steps: from readings to codes, and from codes to answers."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Buffer,
    Expression,
    Fetch,
    Integers,
    Load,
    Refuse,
    Step,
    Storage,
    Strides,
    Type,
    Variable,
    constants,
)
from host_tools.compiler.lowering import quotients
from host_tools.compiler.lowering.rescaling import SMALL, Ends, first_reaching, rescaler
from host_tools.compiler.lowering.softmax import highest
from host_tools.compiler.lowering.tables import columns
from host_tools.compiler.machine import Machine
from host_tools.graph import operations as ops
from host_tools.graph.evaluator import quotient
from host_tools.graph.scaling import Scaling, rounded
from host_tools.graph.tensors import Coding

CHECKED_BYTES = 256  # of a file of weights, at a time
_ADLER_MODULUS = 65521
_LISTED_READINGS = 1024  # with fewer than this within the range, a table has their codes
_SATURATING_BITS = 19  # a step of one reading that is this large leaves every coding


def code_type(coding: Coding) -> Type:
    """Of the module's `codes`, which are not stored less the lowest."""
    kinds = Type.U8, Type.I8, Type.U16, Type.I16
    fits = (
        k
        for k in kinds
        if np.iinfo(k.value).min <= coding.low <= coding.high <= np.iinfo(k.value).max
    )
    return next(fits, Type.I32)


def from_codes(coding: Coding, target: Buffer) -> Step:
    code, kind = Builder(), code_type(coding)
    given = Buffer("codes", kind, target.count, Storage.GIVEN)
    with code.each(target.count) as i:
        stored = Load(given.at(i)) - coding.low
        is_full = coding.count == 256**kind.size
        code.store(target.at(i), stored if is_full else Ends.of(coding).clamped(code, stored))
    return Step("Read codes", code.block)


class Entrance:
    """The steps that quantise readings, each from its own kind of GIVEN buffer."""

    def __init__(self, machine: Machine, operation: ops.Quantise, target: Buffer) -> None:
        self.machine, self.target, self.coding = machine, target, operation.output.codes
        self.scales, self.zeros = np.broadcast_arrays(
            *map(np.ravel, (operation.scales, operation.zeros))
        )
        ends = np.repeat([[self.coding.low + 1], [self.coding.high]], len(self.scales), axis=1)
        above_lowest, self.highest = first_reaching(self._unlimited, ends, SMALL - 1)
        self.lowest = above_lowest - 1  # readings beyond these two change nothing

    def _steps(self, readings: Integers) -> Integers:
        return rounded(quotient(readings.astype(float), self.scales)).astype(np.int64)

    def _unlimited(self, readings: Integers) -> Integers:
        return self._steps(readings) + self.zeros

    def from_bytes(self) -> Step:
        if len(self.scales) > 1:
            return self._step("Read bytes", partial(self._load, Type.U8))
        code = Builder()
        with code.each(self.target.count) as i:
            byte = self._load(Type.U8, code, ((i, 1),))
            code.store(self.target.at(i), self._listed(code, byte, np.arange(256)))
        return Step("Read bytes", code.block)

    def from_words(self) -> Step:
        return self._step("Read `inputs`", partial(self._load, Type.I32))

    def from_list(self) -> Step:
        def unboxed(code: Builder, at: Strides) -> Variable:
            word = self._load(Type.I32, code, at)
            with code.when((word & 1) < 1):  # only a small integer has its lowest bit set
                code.add(Refuse())
            return code.let("reading", word >> 1)

        return self._step("Read a list", unboxed)

    def from_sequence(self) -> Step:
        code, (reading, is_float) = Builder(), map(Variable, ("reading", "is_float"))
        index = code.let("index", 0)
        with self._each(code) as (at, channel):
            code.add(Fetch(reading, is_float, index, self.target.count))
            code.assign(index, index + 1)
            if not self.machine.has_pointers:
                code.store(self.target.along(at), self._of_whole(code, channel, reading))
            else:
                with code.when(is_float.equals(0)):
                    code.assign(reading, self._of_whole(code, channel, reading))
                with code.otherwise():
                    self._take_float(code, channel, reading)
                code.store(self.target.along(at), reading)
        return Step("Read any sequence", code.block)

    def _load(self, kind: Type, code: Builder, at: Strides) -> Variable:
        given = Buffer("readings", kind, self.target.count, Storage.GIVEN)
        return code.let("reading", Load(given.along(at)))

    def _step(self, title: str, read: Callable[[Builder, Strides], Variable]) -> Step:
        code = Builder()
        with self._each(code) as (at, channel):
            code.store(self.target.along(at), self._of_whole(code, channel, read(code, at)))
        return Step(title, code.block)

    def _each(self, code: Builder) -> AbstractContextManager[list[Strides]]:
        """Gives the strides through the readings, and through the channels."""
        channels = len(self.scales)
        shape = self.target.count // channels, channels
        return code.over(shape, (channels, 1), (0, channels > 1))

    def _take_float(self, code: Builder, channel: Strides, bits: Variable) -> None:
        """`bits` becomes its stored code."""
        coding = self.coding
        reach = np.maximum(coding.high - self.zeros, self.zeros - coding.low) + 1
        if not quotients.can_count(self.scales, reach):
            code.add(Refuse())
            return
        steps = quotients.steps_in(code, channel, bits, self.scales, reach)
        (zero,) = columns(code, channel, self.zeros - coding.low)
        code.assign(bits, Ends.of(coding).clamped(code, steps + zero))

    def _of_whole(self, code: Builder, channel: Strides, reading: Variable) -> Expression:
        code.clamp(reading, *columns(code, channel, self.lowest, self.highest))
        return self._quantised(code, channel, reading)

    def _quantised(self, code: Builder, channel: Strides, reading: Variable) -> Expression:
        fractions, exponents = np.frexp(self.scales)
        if (fractions == 0.5).all():
            return self._shifted(code, channel, reading, exponents - 1)
        lowest, highest = int(self.lowest.min()), int(self.highest.max())
        if len(self.scales) == 1 and highest - lowest < _LISTED_READINGS:
            return self._listed(code, reading - lowest, np.arange(lowest, highest + 1))
        ends = Ends(self.zeros - self.coding.low, 0, self.coding.count - 1)
        scaling = Scaling(1 / self.scales, rounds_twice=False)
        rescale = rescaler(
            code, self.machine, channel, scaling, max(-lowest, highest), ends, self._steps
        )
        return rescale(reading)

    def _listed(self, code: Builder, index: Expression, readings: Integers) -> Expression:
        coding = self.coding
        results = self._unlimited(readings).clip(coding.low, coding.high) - coding.low
        return Load(constants("table", results, self.target.type).at(code.let("at", index)))

    def _shifted(
        self, code: Builder, channel: Strides, reading: Variable, powers: Integers
    ) -> Expression:
        """For scales of 2 ** powers. A coarse one shifts right, and rounds.

        A fine one shifts left, so it counts from a reading in its range, to stay within 31 bits.
        """
        is_coarse = powers > 0
        origins = np.where(is_coarse, 0, (self.lowest + self.highest) // 2)
        reach = np.where(is_coarse, SMALL, 2**_SATURATING_BITS // 2)
        origin, its_code, left, right, rounds = columns(
            code,
            channel,
            origins,
            (self._unlimited(origins) - self.coding.low).clip(-reach, reach),
            (-powers).clip(0, _SATURATING_BITS),
            (powers - 1).clip(0, 30),
            is_coarse,
        )
        steps: Expression = code.let("value", reading - origin << left)
        if is_coarse.any():
            minus_one_if_negative = steps >> 31 & 0 - rounds
            steps = (steps + minus_one_if_negative >> right) + rounds >> rounds
        return Ends.of(self.coding).clamped(code, steps + its_code)


def to_outputs(coding: Coding, source: Buffer) -> Step:
    code, given = Builder(), Buffer("outputs", Type.I32, source.count, Storage.GIVEN)
    with code.each(source.count) as i:
        code.store(given.at(i), Load(source.at(i)) + coding.low)
    return Step("Give the output codes", code.block)


def to_choice(source: Buffer, boundary: int) -> Step:
    """The first of the highest codes. A single one competes with the stored `boundary`."""
    code = Builder()
    _, best = highest(code, source.at(), source.count, boundary if source.count == 1 else -1)
    code.store(Buffer("choice", Type.I32, 1, Storage.GIVEN).at(), best)
    return Step("Choose the class", code.block)


def adler() -> Step:
    """Adds a block, passed as its weights, to the two GIVEN halves of an Adler-32."""
    code, halves = Builder(), Buffer("halves", Type.I32, 2, Storage.GIVEN)
    block = Buffer("block", Type.U8, CHECKED_BYTES, Storage.WEIGHTS)
    low, high = (code.let("sum", Load(halves.at(offset=at))) for at in (0, 1))
    with code.each(CHECKED_BYTES) as i:
        code.assign(low, Load(block.at(i)) + low)
        code.assign(high, high + low)
    for at, total in enumerate((low, high)):
        code.store(halves.at(offset=at), total - total // _ADLER_MODULUS * _ADLER_MODULUS)
    return Step("Check the file of weights", code.block)
