"""The hand-scheduled inner loops for Cortex-M: a block of units times a few values."""

from contextlib import nullcontext
from functools import partial

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Expression,
    Integers,
    Place,
    Product,
    Scheduled,
    Type,
    Variable,
    expression,
)
from host_tools.compiler.targets.products import Multiplier
from host_tools.compiler.targets.target import weight_type
from host_tools.compiler.targets.thumb_arithmetic import accumulate, evaluate
from host_tools.compiler.targets.thumb_assembler import Assembler

_FIRST_SUM = 4  # a block's sums are in this register and the next
_HELD = 8, 9, 10, 11  # the registers for values, on ARMv7-M


class Multiply(Multiplier):
    """ARMv6-M, the Cortex-M0 and M0+. It cannot load a signed or unaligned weight cheaply."""

    most_units = 4
    wide, reach = False, 62

    def __init__(self, product: Product) -> None:
        super().__init__(product)
        self.group = 1 if self.is_few else 4
        self.kind = weight_type(product, signed=self.wide or self.is_few)
        self.alignment = 1 if self.wide else self.kind.size

    def multiply_block(
        self, code: Builder, weights: Place, start: Expression | int, sums: Place, units: int
    ) -> None:
        places = weights, self.product.values, sums
        code.add(Scheduled(partial(self._block, expression(start), units), places))

    def _block(self, start: Expression, units: int, asm: Assembler, *places: Place) -> None:
        self.asm = asm
        weights, values = map(asm.pointer, places[:2])
        totals = [asm.in_register(_FIRST_SUM + unit) for unit in range(units)]
        evaluate(asm, start, totals[0])
        for total in totals[1:]:
            asm.move(total, totals[0])
        turns, rest = divmod(self.columns, self.group)
        if turns:
            distance = turns * self.group * self.value_type.size
            with asm.until_advanced(values, distance) if turns > 1 else nullcontext():
                self.add(self.group, totals, weights, values)
                asm.update("add", weights, self.at(self.group, 0, units) * self.kind.size)
        if rest:
            self.add(rest, totals, weights, values)
        asm.store_many(asm.pointer(places[2]), totals)

    def add(self, count: int, sums: list[Variable], weights: Variable, values: Variable) -> None:
        """Add the products of the next `count` values to each sum. Moves `values` on."""
        for i in range(count):
            value = Variable("value")
            self.asm.load_many(values, [value])
            for unit, total in enumerate(sums):
                term = Variable("term")
                self.asm.load(term, Place(weights, self.kind, self.at(i, unit, len(sums))))
                self.asm.update("mul", term, value)
                self.asm.op("add", total, total, term)


class MultiplyAccumulate(Multiply):
    """ARMv7-M, the Cortex-M3. Its loads of a single word or halfword need no alignment."""

    wide, reach = True, 4095

    def add(self, count: int, sums: list[Variable], weights: Variable, values: Variable) -> None:
        for i, value in enumerate(self._hold(values, count)):
            for unit, total in enumerate(sums):
                weight = Variable("weight")
                self.asm.load(weight, Place(weights, self.kind, self.at(i, unit, len(sums))))
                accumulate(self.asm, "mla", total, weight, value, total)

    def _hold(self, values: Variable, words: int) -> list[Variable]:
        held = [self.asm.in_register(number) for number in _HELD[:words]]
        self.asm.load_many(values, held)
        return held


class DualMultiply(MultiplyAccumulate):
    """ARMv7E-M, the Cortex-M4, M7 and M33, where smlad does two 16-bit products at once."""

    value_type = Type.I16

    def __init__(self, product: Product) -> None:
        super().__init__(product)
        self.group = 4 if self.is_few else 8
        self.per_word = 4 // self.kind.size
        self.columns += -self.columns % self.per_word

    def order(self, block: Integers) -> Integers:
        words = block.reshape(len(block), -1, self.per_word).transpose(1, 0, 2)
        return words if self.per_word == 2 else words[..., [0, 2, 1, 3]]  # as sxtb16 parts them

    def add(self, count: int, sums: list[Variable], weights: Variable, values: Variable) -> None:
        pairs = self._hold(values, count // 2)
        for word in range(count // self.per_word):
            for unit, total in enumerate(sums):
                loaded = Variable("weights")
                at = (
                    self.at(2 * word, unit, 0) // 2
                    if self.product.rows
                    else word * len(sums) + unit
                )
                self.asm.load(loaded, Place(weights, Type.I32, at))
                if self.per_word == 2:
                    accumulate(self.asm, "smlad", total, loaded, pairs[word], total)
                    continue
                for half in 0, 1:
                    widened = alternate_bytes(self.asm, loaded, half)
                    accumulate(self.asm, "smlad", total, widened, pairs[2 * word + half], total)


def alternate_bytes(asm: Assembler, word: Variable, first: int) -> Variable:
    pair = Variable("pair")
    asm.encoded(
        f"sxtb16 r{{0}}, r{{1}}, ror {8 * first}",
        lambda d, m: [0xFA2F, 0xF080 | d << 8 | first << 4 | m],
        (pair, word),
        writes=[pair],
        reads=[word],
    )
    return pair
