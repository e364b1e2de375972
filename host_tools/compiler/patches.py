"""A convolution's inner loop. The codes under a window are gathered in a patch, then multiplied.

The portable patch lists only the codes that are not zero, since a ReLU zeroes about half.
A target may schedule the same by hand, or lay a patch out in its own way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Buffer,
    Integers,
    Load,
    Place,
    Storage,
    Strides,
    Type,
    Variable,
    constants,
    scaled,
)


@dataclass(frozen=True, eq=False)
class Filters:
    """What a patch is multiplied by. A long window takes several patches, its chunks."""

    weights: Integers  # [chunk, unit, place in the patch]
    run: int  # a patch is gathered in runs of this many adjacent codes
    kind: Type  # of the stored codes
    zero: int  # the stored code that stands for 0
    row: int  # how many windows follow each other at an even stride
    is_rectified: bool  # as far as can be told, so that about half of the codes are zero

    @property
    def is_narrow(self) -> bool:
        return self.kind.size == 1 and narrowest_type(self.weights) == Type.I8


def narrowest_type(weights: Integers) -> Type:
    return Type.I8 if weights.min() >= -128 and weights.max() < 128 else Type.I16


def in_blocks(weights: Integers, most_units: int) -> Integers:
    """[block, unit, input]: the fewest equal groups of rows, padded with zeros."""
    count = -(-len(weights) // most_units)
    padded = np.pad(weights, ((0, -len(weights) % count), (0, 0)))
    return padded.reshape(count, -1, weights.shape[1])


def cheapest_group(count: int, most: int, cost: Callable[[int], float]) -> int:
    """How many of `count` to do at once, where a last group that is not full costs as much."""
    return min(range(1, most + 1), key=lambda size: -(-count // size) * cost(size))


class Patch:
    """Has an entry for each code that is not zero: its value, and where its weights start."""

    pixels = 1  # windows that are multiplied at once
    most_units = 8  # in a block, whose sums are kept at hand
    gather_size = 4  # the most codes for one `gather`
    loads_signed = False  # whether a signed weight costs no more to load than an unsigned one

    def __init__(self, code: Builder, filters: Filters) -> None:
        self.code, self.filters = code, filters
        grouped = np.array([in_blocks(chunk, self.most_units) for chunk in filters.weights])
        _, self.blocks, self.units, _ = grouped.shape
        packed = self.packed(grouped)
        # Unsigned weights have 128 added, which is taken off for the whole patch at once.
        self.is_unsigned = filters.is_narrow and not self.loads_signed
        kind = Type.U8 if self.is_unsigned else narrowest_type(packed)
        self.weights = constants("weights", packed + 128 * self.is_unsigned, kind)
        self.block_size = packed[0, 0].size
        words = 2 * (self.block_size // self.units + 1)
        self.buffer = Buffer("patch", Type.I32, words, Storage.SCRATCH)
        self.total, self.offset = Variable("total"), Variable("offset")

    def packed(self, weights: Integers) -> Integers:
        """[chunk, block, ...] as the inner loop reads them, from [chunk, block, unit, place]."""
        return weights.swapaxes(2, 3)

    def open(self, pixel: Variable) -> None:
        """Start the patch of one of the windows."""
        self.entry = self.code.pointer(self.buffer.at(pixel))
        self.code.assign(self.offset, 0)
        if self.is_unsigned:
            self.code.assign(self.total, 0)

    def gather(self, source: Place, count: int) -> None:
        """Add the next codes to the open patch."""
        self.list_codes(source, count, self.entry, self.total)

    def list_codes(self, source: Place, count: int, entry: Place, total: Variable) -> None:
        code = self.code
        for i in range(count):
            value = code.let("value", Load(source.moved(i)) - self.filters.zero)
            with code.when(value.differs_from(0)):
                code.store(entry, value)
                code.store(entry.moved(1), self.offset + i * self.units)
                code.advance(entry, 2)
                if self.is_unsigned:
                    code.assign(total, total + value)
        code.assign(self.offset, self.offset + count * self.units)

    def multiply(self, chunk: Strides, biases: Buffer | None, sums: Buffer) -> None:
        """Set the sums, which are [unit, pixel], to the products plus the biases, or themselves."""
        if self.is_unsigned:
            self.code.assign(self.total, self.total << 7)
        chunk = scaled(chunk, self.blocks * self.block_size)
        with self.code.each(self.blocks) as block:
            weights = self.weights.along((*chunk, (block, self.block_size)))
            starts = biases.at(block, self.units) if biases else None
            self.multiply_block(weights, starts, sums.at(block, self.units * self.pixels))

    def multiply_block(self, weights: Place, starts: Place | None, sums: Place) -> None:
        code = self.code
        totals = self.first_sums(starts or sums)
        weights, entry = code.pointer(weights), code.pointer(self.buffer.at())
        with code.until(entry, self.entry, 2):
            value, offset = code.let("value", Load(entry)), code.let("at", Load(entry.moved(1)))
            row = code.pointer(weights.moved(0, ((offset, 1),)))
            self.add_row(totals, row, value)
        self.store_sums(sums, totals)

    def first_sums(self, starts: Place) -> list[Variable]:
        excess = self.total if self.is_unsigned else 0
        return [self.code.let("sum", Load(starts.moved(u)) - excess) for u in range(self.units)]

    def store_sums(self, sums: Place, totals: Sequence[Variable]) -> None:
        for unit, total in enumerate(totals):
            self.code.store(sums.moved(unit), total)

    def add_row(self, totals: Sequence[Variable], row: Place, value: Variable) -> None:
        for unit, total in enumerate(totals):
            self.code.assign(total, Load(row.moved(unit)) * value + total)
