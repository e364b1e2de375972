"""The inner loops for the ESP32 and S3, which have LOOP and the MAC16 unit. The S2 has neither."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Buffer,
    Constant,
    Expression,
    If,
    Integers,
    Label,
    Load,
    Place,
    Product,
    Scheduled,
    Statement,
    Storage,
    Type,
    Until,
    Variable,
    constants,
    expression,
    find,
)
from host_tools.compiler.machine import MOST_PIXELS
from host_tools.compiler.patches import Filters, Patch, cheapest_group
from host_tools.compiler.registers import Instruction, Locate
from host_tools.compiler.targets.encoding import Branch, Encoded, Padding
from host_tools.compiler.targets.products import Multiplier, PipelinedPatch
from host_tools.compiler.targets.target import weight_type
from host_tools.compiler.targets.xtensa import Xtensa
from host_tools.compiler.targets.xtensa_encodings import FORMS, MAC16_FORMS

_FETCH_BYTES, _LONGEST = 4, 3  # the latter of an instruction, such as a loop's
_FEWEST_COLUMNS = 12  # that repay the setting up of each sum
_GROUP = 4  # values for each turn


class Mac16(Xtensa):
    forms = FORMS | MAC16_FORMS

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, Until) and not any(find(statement.body, If)):  # an inner loop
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
            count = self.named(locate(turns))
            return Branch(end, lambda distance: [[self.encoded(mnemonic, count, distance)]])

        self.listing.add(Instruction(lambda _: Padding(self._before_loop)))
        self.listing.add(Instruction(render, reads=(turns,)))
        with self.listing.loop():
            self.place(Label("again"))
            yield
        self.place(end)

    def _before_loop(self, start: int) -> list[Encoded]:
        """The first instruction of the body must not straddle two fetches."""
        straddles = (start + _LONGEST) % _FETCH_BYTES + _LONGEST > _FETCH_BYTES
        return [self.encoded("nop")] * straddles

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
    reach = 2**20  # since its pointer runs on through the rows

    def __init__(self, product: Product) -> None:
        super().__init__(product)
        self.kind = weight_type(product, signed=product.bits >= 8)
        self.alignment = 4 if self.kind.is_signed else 1
        self.columns += -self.columns % _GROUP

    def order(self, block: Integers) -> Integers:
        return np.pad(block.ravel(), (0, _GROUP * self.kind.is_signed))  # it loads that far ahead

    def multiply_block(
        self, code: Builder, weights: Place, start: Expression | int, sums: Place, units: int
    ) -> None:
        places = weights, self.product.values, sums
        code.add(Scheduled(partial(self._block, expression(start), units), places))

    def _block(
        self, start: Expression, count: int, asm: Mac16, rows: Place, values: Place, sums: Place
    ) -> None:
        _sums(asm, rows, values, sums, count, self.columns, start, lambda total, _: total)


class WidenedPatch(Patch):
    """Every code is kept, in a halfword: [window, place].

    A unit's weights are widened once for all the windows. Each goes to the upper byte of its
    halfword, where it keeps its sign.
    """

    most_units = 1
    gather_size = 16
    loads_signed = True

    def __init__(self, code: Builder, filters: Filters) -> None:
        self.pixels = cheapest_group(filters.row, MOST_PIXELS, lambda pixels: pixels + 1.5)
        super().__init__(code, filters)
        self.columns = self.block_size
        words = np.frombuffer(self.weights.data, "<i4")
        self.weights, self.block_size = constants("weights", words, Type.I32), self.columns // 4
        self.buffer, self.row = (
            Buffer(name, Type.I16, count * self.columns + _GROUP, Storage.SCRATCH)
            for name, count in (("patch", self.pixels), ("row", 1))
        )

    def packed(self, weights: Integers) -> Integers:
        rows = np.pad(weights, [(0, 0)] * 3 + [(0, -weights.shape[3] % _GROUP)])
        return rows.reshape(*rows.shape[:2], -1, 4)[..., [0, 2, 1, 3]]  # as the masks part them

    def open(self, pixel: Variable) -> None:
        self.entry = self.code.pointer(self.buffer.at(pixel, self.columns))

    def gather(self, source: Place, count: int) -> None:
        for i in range(count):
            self.code.store(self.entry.moved(i), Load(source.moved(i)) - self.filters.zero)
        self.code.advance(self.entry, count)

    def multiply_block(self, weights: Place, starts: Place | None, sums: Place) -> None:
        places = weights, self.buffer.at(), self.row.at(), sums, *filter(None, [starts])
        self.code.add(Scheduled(self._unit, places))

    def _unit(
        self, asm: Mac16, weights: Place, patch: Place, row: Place, sums: Place, *starts: Place
    ) -> None:
        _widen(asm, weights, row, self.block_size)
        bias = [asm.evaluate(Load(start)) for start in starts]

        def finished(total: Variable, place: Place) -> Expression:
            return (total >> 8) + (bias[0] if bias else Load(place))

        _sums(asm, patch, row, sums, self.pixels, self.columns, Constant(0), finished)


def with_mac16(code: Builder, filters: Filters) -> Patch:
    """Widening pays where several windows share each weight, or few codes are zero."""
    fits = filters.is_narrow and abs(filters.weights).sum(axis=2).max() * 255 < 2**23
    is_long = filters.weights.shape[2] >= _FEWEST_COLUMNS
    pays = is_long and (filters.row > 2 or not filters.is_rectified)
    return (WidenedPatch if fits and pays else PipelinedPatch)(code, filters)


def _pointer(asm: Mac16, place: Place, change: int = 0) -> Variable:
    """A copy, which may be moved."""
    asm.offset(copy := Variable("pointer"), place.pointer, place.offset * place.type.size + change)
    return copy


def _widen(asm: Mac16, weights: Place, row: Place, words: int) -> None:
    source, target = _pointer(asm, weights), _pointer(asm, row)
    mask, at_once = asm.evaluate(Constant(0xFF00FF00)), math.gcd(words, 4)
    with asm.repeated("loop", asm.evaluate(Constant(words // at_once))):
        loaded = [asm.evaluate(Load(Place(source, Type.I32, at))) for at in range(at_once)]
        for at, word in enumerate(loaded):
            asm.store(Place(target, Type.I32, 2 * at), word << 8 & mask)
            asm.store(Place(target, Type.I32, 2 * at + 1), word & mask)
        asm.offset(source, source, 4 * at_once)
        asm.offset(target, target, 8 * at_once)


def _sums(
    asm: Mac16,
    rows: Place,
    shared: Place,
    sums: Place,
    count: int,
    columns: int,
    start: Expression,
    finished: Callable[[Variable, Place], Expression],
) -> None:
    """The products of `count` rows, of halfwords or unsigned bytes, with shared halfwords."""
    has_bytes = rows.type == Type.U8
    # An m register is loaded from the word after its pointer.
    stream, first = _pointer(asm, rows, 0 if has_bytes else -4), _pointer(asm, shared, -4)
    place = Place(_pointer(asm, sums), Type.I32)
    start, turns = asm.evaluate(start), asm.evaluate(Constant(columns // _GROUP))
    for word in () if has_bytes else (0, 1):
        asm.with_load("ldinc", word, stream)
    with asm.until_advanced(place.pointer, 4 * count):
        values = asm.evaluate(first, Variable("values"))
        asm.with_load("ldinc", 0 if has_bytes else 2, values)
        asm.effect("wsr.acclo", start)
        with asm.repeated("loop", turns):
            (_add_bytes if has_bytes else _add_halfwords)(asm, stream, values)
        asm.op("rsr.acclo", total := Variable("total"))
        asm.store(place, finished(total, place))
        asm.offset(place.pointer, place.pointer, 4)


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
