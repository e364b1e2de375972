"""A network's product on any ESP32."""

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Binary,
    Expression,
    Integers,
    Load,
    Place,
    Product,
    Type,
    Variable,
)
from host_tools.compiler.targets.products import Multiplier, store_sums
from host_tools.compiler.targets.xtensa import LOW_HALVES

_RAISED = 2**15  # is added to each value, so that no half of a word borrows from the other
_FEWEST_UNITS = 8  # that repay the pass through the values


class XtensaMultiplier(Multiplier):
    """Where no values can be skipped, 16-bit weights go in pairs, by Winograd's identity:

        x1 * w1 + x2 * w2 = (x1 + w2) * (x2 + w1) - x1 * x2 - w1 * w2

    One addition of words makes both factors. The last two terms are needed once for a layer, and
    once for a unit. The sums wrap on their way, and come right in the end.
    """

    value_type = Type.I16
    loads_signed_bytes = False
    reach = 510

    def __init__(self, product: Product) -> None:
        super().__init__(product)
        is_dense = not (product.is_rectified or self.is_few or product.rows)
        self.is_paired = is_dense and product.bits >= 8 and len(product.weights) >= _FEWEST_UNITS
        if self.is_paired:
            self.kind, self.alignment = Type.I32, 4
            self.columns += self.columns % 2

    def order(self, block: Integers) -> Integers:
        """A word for the start of each sum, and then the pairs."""
        if not self.is_paired:
            return super().order(block)
        firsts, seconds = block.T[::2], block.T[1::2]
        starts = -(firsts * seconds + _RAISED * (firsts + seconds)).sum(axis=0)
        return np.vstack([starts, (firsts << 16) + seconds])

    def start(self, code: Builder) -> Expression | int:
        if not self.is_paired:
            return super().start(code)
        for spare in range(self.product.weights.shape[1], self.columns):
            code.store(self.product.values.moved(spare), 0)
        total, signs = code.let("total", 0), code.let("signs", _RAISED * 0x10001)
        with code.each(self.columns // 2) as i:
            pair = code.let("pair", Binary("^", Load(self._pair(i)), signs))
            code.store(self._pair(i), pair)
            code.assign(total, total - _of_halves(pair))
        return total

    def multiply_block(
        self, code: Builder, weights: Place, start: Expression | int, sums: Place, units: int
    ) -> None:
        if not self.is_paired:
            super().multiply_block(code, weights, start, sums, units)
            return
        totals = [code.let("sum", Load(weights.moved(unit)) + start) for unit in range(units)]
        with code.each(self.columns // 2) as i:
            values = code.let("values", Load(self._pair(i)))
            row = weights.moved(units, ((i, units),))
            pair = code.let("pair", Load(row))
            # Each load comes between a product and its use.
            for unit, total in enumerate(totals, 1):
                term = code.let("term", _of_halves(pair + values))
                if unit < units:
                    pair = code.let("pair", Load(row.moved(unit)))
                code.assign(total, total + term)
        store_sums(code, sums, totals)

    def _pair(self, i: Variable) -> Place:
        return Place(self.product.values.base, Type.I32, 0, ((i, 1),))


def _of_halves(word: Expression) -> Expression:
    return Binary(LOW_HALVES, word, word >> 16 & 0xFFFF)
