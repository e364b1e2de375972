"""The inner loops for the ESP32 and S3, which have LOOP and the MAC16 unit. The S2 has neither."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Constant,
    Expression,
    Integers,
    Label,
    Load,
    Place,
    Product,
    Scheduled,
    Statement,
    Type,
    Until,
    Variable,
    expression,
)
from host_tools.compiler.registers import Instruction, Locate
from host_tools.compiler.targets.encoding import Branch, Encoded, fitting
from host_tools.compiler.targets.products import Multiplier
from host_tools.compiler.targets.target import weight_type
from host_tools.compiler.targets.xtensa import Xtensa
from host_tools.compiler.targets.xtensa_encodings import FORMS, MAC16_FORMS

_FETCH_BYTES = 4
_GROUP = 4  # values for each turn


class Mac16(Xtensa):
    forms = FORMS | MAC16_FORMS

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, Until):  # which is a patch's inner loop
            turns = statement.end - statement.pointer >> statement.step.bit_length() - 1
            with self.repeated("loopnez", self.evaluate(turns)):
                self.block(statement.body)
        else:
            super().statement(statement)

    @contextmanager
    def repeated(self, mnemonic: str, turns: Variable) -> Iterator[None]:
        """A loop that takes no time to turn. It has at most 256 bytes, and no branch."""
        end = Label("end")

        def render(locate: Locate) -> Branch:
            return Branch(end, partial(self._loop, mnemonic, self.named(locate(turns))))

        self.listing.add(Instruction(render, reads=(turns,)))
        with self.listing.loop():
            yield
        self.place(end)

    def _loop(
        self, mnemonic: str, turns: int, distance: int, start: int
    ) -> Iterator[Sequence[Encoded]]:
        """The first instruction of the body must not straddle two fetches."""
        (form,), (short, long) = self.forms[mnemonic], fitting(self.forms["nop"], ())
        for count in range(_FETCH_BYTES * 2):
            for padding in [short] * count, [short] * count + [long]:
                size = sum(len(nop.data) for nop in padding)
                if (start + size + form.size) % _FETCH_BYTES + len(long.data) <= _FETCH_BYTES:
                    yield [*padding, self.encoded(mnemonic, turns, max(distance - size, 4))]

    def with_load(
        self, mnemonic: str, word: int, pointer: Variable, *factors: Variable | int
    ) -> None:
        """An instruction that moves the pointer on, and loads m register `word` from there."""
        reads = pointer, *(factor for factor in factors if isinstance(factor, Variable))
        self.emit(mnemonic, (word, pointer, *factors), (pointer,), reads)


class Mac16Multiplier(Multiplier):
    """One sum at a time, in the accumulator. Each multiplication also loads two later factors."""

    value_type = Type.I16
    most_units = 16

    def __init__(self, product: Product) -> None:
        super().__init__(product)
        self.kind = weight_type(product, signed=product.bits >= 8)
        self.alignment = 4 if self.kind.is_signed else 1
        self.columns += -self.columns % _GROUP

    def order(self, block: Integers) -> Integers:
        return np.pad(block.ravel(), (0, _GROUP * self.kind.is_signed))  # it loads that far ahead

    def multiply_block(
        self, code: Builder, weights: Place, start: Expression | int, sums: Place
    ) -> None:
        places = weights, self.product.values, sums
        code.add(Scheduled(partial(self._block, expression(start)), places))

    def _block(self, start: Expression, asm: Mac16, *places: Place) -> None:
        weights, first, sums = (_pointer(asm, place) for place in places)
        start, turns = asm.evaluate(start), asm.evaluate(Constant(self.columns // _GROUP))
        if self.kind.is_signed:
            asm.offset(weights, weights, -4)  # a pointer moves before it is used
            asm.with_load("ldinc", 0, weights)
            asm.with_load("ldinc", 1, weights)
        with asm.until_advanced(sums, 4 * self.blocks.shape[1]):
            asm.offset(values := Variable("values"), first, -4)
            asm.effect("wsr.acclo", start)
            asm.with_load("ldinc", 2 if self.kind.is_signed else 0, values)
            with asm.repeated("loop", turns):
                (_add_halfwords if self.kind.is_signed else _add_bytes)(asm, weights, values)
            asm.op("rsr.acclo", total := Variable("total"))
            asm.store(Place(sums, Type.I32), total)
            asm.offset(sums, sums, 4)


def _pointer(asm: Mac16, place: Place) -> Variable:
    assert isinstance(place.base, Variable)
    asm.offset(copy := Variable("pointer"), place.base, place.offset * place.type.size)
    return copy


def _add_halfwords(asm: Mac16, weights: Variable, values: Variable) -> None:
    """m0 and m1 have the weights, and m2 and m3 take turns at the values."""
    for word, current, following in (0, 2, 3), (1, 3, 2):
        asm.with_load("mula.dd.ll.ldinc", following, values, word, current)
        asm.with_load("mula.dd.hh.ldinc", word, weights, word, current)


def _add_bytes(asm: Mac16, weights: Variable, values: Variable) -> None:
    """m0 and m1 take turns at the values."""
    loaded = [asm.evaluate(Load(Place(weights, Type.U8, at))) for at in range(_GROUP)]
    for word in 0, 1:
        asm.with_load("mula.da.ll.ldinc", 1 - word, values, word, loaded[2 * word])
        asm.effect("mula.da.hl", word, loaded[2 * word + 1])
    asm.offset(weights, weights, _GROUP)
