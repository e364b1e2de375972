"""The inner loops of products, for a processor that keeps many sums in registers."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Expression,
    Integers,
    Load,
    Place,
    Point,
    Product,
    Type,
    Variable,
)
from host_tools.compiler.patches import Filters, Patch, cheapest_group, in_blocks
from host_tools.compiler.targets.target import FEW_WEIGHTS, weight_type

_TURN_BYTES = 16  # of a row, that a turn of an inner loop may read


def add_products(
    code: Builder, totals: Sequence[Variable], row: Place, value: Variable, stride: int = 1
) -> None:
    """Two at a time, so that no instruction waits for the load or the product just before it."""
    for first in range(0, len(totals), 2):
        pair = totals[first : first + 2]
        terms = [
            code.let("term", Load(row.moved((first + at) * stride))) for at in range(len(pair))
        ]
        for term in terms:
            code.assign(term, term * value)
        for total, term in zip(pair, terms, strict=True):
            code.assign(total, total + term)


def store_sums(code: Builder, sums: Place, totals: Sequence[Variable]) -> None:
    sums = code.pointer(sums)
    for unit, total in enumerate(totals):
        code.store(sums.moved(unit), total)


def _units_at_once(units: int, most: int) -> int:
    """A product takes three instructions, and so does fetching the value that they share."""
    return cheapest_group(units, most, lambda size: size + 1)


class PipelinedPatch(Patch):
    """The inner loop leaves its own variables on the stack, so what is around it uses copies."""

    gather_size = 8

    def __init__(self, code: Builder, filters: Filters) -> None:
        self.most_units = _units_at_once(filters.weights.shape[1], self.most_units)
        super().__init__(code, filters)

    def gather(self, source: Place, count: int) -> None:
        code, entry = self.code, self.code.pointer(self.entry)
        total = code.let("total", self.total) if self.is_unsigned else self.total
        self.list_codes(source, count, entry, total)
        code.add(Point(self.entry.pointer, entry))
        code.assign(self.total, total)

    def first_sums(self, starts: Place) -> list[Variable]:
        code, starts = self.code, self.code.pointer(starts)
        excess = code.let("excess", self.total) if self.is_unsigned else 0
        return [code.let("sum", Load(starts.moved(unit)) - excess) for unit in range(self.units)]

    def store_sums(self, sums: Place, totals: Sequence[Variable]) -> None:
        store_sums(self.code, sums, totals)

    def add_row(self, totals: Sequence[Variable], row: Place, value: Variable) -> None:
        add_products(self.code, totals, row, value)


class Multiplier:
    """A network's product, a block of units at a time."""

    value_type = Type.I32  # how it likes its values stored
    most_units = 8  # in a block
    loads_signed_bytes = True  # as cheaply as unsigned ones
    reach = 2047  # the most bytes that a load adds to its pointer

    def __init__(self, product: Product) -> None:
        self.product, self.is_few = product, product.weights.size <= FEW_WEIGHTS
        is_signed = self.loads_signed_bytes or product.bits >= 8 or self.is_few
        self.kind = weight_type(product, is_signed)
        self.alignment = self.kind.size  # that a block needs
        self.columns = product.weights.shape[1]  # values that it reads

    @cached_property
    def blocks(self) -> Integers:
        """[block, unit, input], as stored, and padded with zeros."""
        weights = self.product.weights
        widened = np.pad(weights, ((0, 0), (0, self.columns - weights.shape[1])))
        excess = 0 if self.kind.is_signed else 2**self.product.bits
        return in_blocks(widened, _units_at_once(len(weights), self.most_units)) + excess

    def order(self, block: Integers) -> Integers:
        """A block's weights, in the order that the inner loop reads them."""
        return block.T

    def at(self, i: int, unit: int, units: int) -> int:
        """Where a weight is in a block of so many units."""
        return unit * self.product.row_length + i if self.product.rows else i * units + unit

    def write(self, code: Builder, locate: Callable[[Variable], Place]) -> None:
        """`locate` gives the weights of the block that a loop has come to."""
        count, units, _ = self.blocks.shape
        start = self.start(code)
        with code.each(count) as block:
            sums = self.product.sums.moved(0, ((block, units),))
            self.multiply_block(code, code.pointer(locate(block)), start, sums, units)

    def write_rows(self, code: Builder, rows: Place) -> None:
        """For weights that change. A block has no more rows than its loads can reach."""
        product, (count, fan_in) = self.product, self.product.weights.shape
        for spare in range(fan_in, self.columns):
            code.store(product.values.moved(spare), 0)
        start, near = (
            self.start(code),
            1 + max(self.reach - _TURN_BYTES, 0) // (2 * product.row_length),
        )
        size = _units_at_once(count, min(self.most_units, near))
        for first, blocks, units in (
            (0, count // size, size),
            (count - count % size, 1, count % size),
        ):
            if units:
                with code.each(blocks) as block:
                    weights = rows.moved(
                        first * product.row_length, ((block, units * product.row_length),)
                    )
                    sums = product.sums.moved(first, ((block, units),))
                    self.multiply_block(code, code.pointer(weights), start, sums, units)

    def start(self, code: Builder) -> Expression | int:
        """Of each sum. For unsigned weights, it is minus what the 2 ** bits in each will add."""
        if self.kind.is_signed:
            return 0
        total = code.let("total", 0)
        with code.each(self.columns) as i:
            code.assign(total, total - Load(self.product.values.moved(0, ((i, 1),))))
        return code.let("start", total << self.product.bits)

    def multiply_block(
        self, code: Builder, weights: Place, start: Expression | int, sums: Place, units: int
    ) -> None:
        totals = [code.let("sum", start) for _ in range(units)]
        skips = self.product.is_rectified and units > 1
        with code.each(self.columns) as i:
            value = code.let("value", Load(self.product.values.moved(0, ((i, 1),))))
            with code.when(value.differs_from(0)) if skips else nullcontext():
                row = weights.moved(0, ((i, self.at(1, 0, units)),))
                add_products(code, totals, row, value, self.at(0, 1, units))
        store_sums(code, sums, totals)
