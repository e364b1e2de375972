"""The hand-scheduled inner loops of convolutions on Cortex-M."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from host_tools.compiler.builder import Builder
from host_tools.compiler.code import (
    Buffer,
    Integers,
    Place,
    Scheduled,
    Storage,
    Strides,
    Type,
    Variable,
)
from host_tools.compiler.patches import Filters, Patch, cheapest_group
from host_tools.compiler.targets.thumb_arithmetic import accumulate
from host_tools.compiler.targets.thumb_assembler import Assembler
from host_tools.compiler.targets.thumb_products import alternate_bytes

_GATHERED = 16  # codes in a turn of the loop
_WIDE_SUMS = range(4, 12)


class ListedPatch(Patch):
    """ARMv6-M. The last entry's offset is -1, so adding the weights' address to it carries."""

    gather_size = _GATHERED
    sum_registers: Sequence[int] = 8, 9, 10, 11, 12, 14, 7, 6  # the high ones can only be added to

    def gather(self, source: Place, count: int) -> None:
        self.code.add(Scheduled(partial(self._gather, count), (source,)))

    def _gather(self, count: int, asm: Assembler, source: Place) -> None:
        value, offset = asm.in_register(0), asm.in_register(1)
        asm.move(offset, self.offset)
        for i in range(count):
            asm.load(value, source.moved(i))
            self._less_zero(asm, value)
            with asm.unless("eq"):
                asm.store_many(self.entry.pointer, [value, offset])
                if self.is_unsigned:
                    asm.add_any(self.total, value)
            asm.update("add", offset, self.units * self.weights.type.size)
        asm.move(self.offset, offset)

    def _less_zero(self, asm: Assembler, value: Variable) -> None:
        zero: Variable | int = self.filters.zero
        if self.filters.zero > 255:
            asm.constant(zero := Variable("zero"), self.filters.zero)
        asm.update("sub", value, zero)

    def multiply(self, chunk: Strides, biases: Buffer | None, sums: Buffer) -> None:
        self.code.store(self.entry.moved(1), -1)
        super().multiply(chunk, biases, sums)

    def multiply_block(self, weights: Place, starts: Place | None, sums: Place) -> None:
        self.code.add(Scheduled(self._block, (weights, starts or sums, sums, self.buffer.at())))

    def _block(
        self, asm: Assembler, weights: Place, starts: Place, sums: Place, patch: Place
    ) -> None:
        totals = [asm.in_register(number) for number in sorted(self.sum_registers[: self.units])]
        self._start(asm, totals, starts)
        base, entry = asm.pointer(weights), asm.pointer(patch)
        value, row, first = asm.in_register(0), asm.in_register(1), asm.label("first")
        asm.branch("", first)
        with asm.loop_while("cc"):
            for unit, total in enumerate(totals):
                asm.load(weight := Variable("weight"), Place(row, self.weights.type, unit))
                self._add_product(asm, total, weight, value)
            asm.place(first)
            asm.load_many(entry, [value, row])
            asm.op("add", row, row, base)
        self._finish(asm, totals, sums)

    def _start(self, asm: Assembler, totals: list[Variable], starts: Place) -> None:
        for unit, total in enumerate(totals):
            asm.load(start := Variable("start"), starts.moved(unit))
            if self.is_unsigned:
                asm.op("sub", start, start, self.total)
            asm.move(total, start)

    def _add_product(
        self, asm: Assembler, total: Variable, weight: Variable, value: Variable
    ) -> None:
        asm.update("mul", weight, value)
        asm.add_any(total, weight)

    def _finish(self, asm: Assembler, totals: list[Variable], sums: Place) -> None:
        for unit, total in enumerate(totals):
            asm.move(result := Variable("result"), total)
            asm.store(sums.moved(unit), result)


class WideListedPatch(ListedPatch):
    """ARMv7-M."""

    loads_signed = True
    sum_registers = _WIDE_SUMS

    def _gather(self, count: int, asm: Assembler, source: Place) -> None:
        if self.filters.zero:
            super()._gather(count, asm, source)
            return
        size = self.units * self.weights.type.size
        for i in range(count):
            asm.load(value := asm.in_register(0), source.moved(i))
            self._add_unless_zero(asm, value, asm.in_register(1), i * size)
        asm.offset(self.offset, self.offset, count * size)

    def _add_unless_zero(self, asm: Assembler, value: Variable, row: Variable, step: int) -> None:
        """As one instruction, since nothing may come within the jump."""
        asm.encoded(
            f"cbz r{{0}}, past; add r{{1}}, r{{2}}, {step}; stm r{{3}}!, {{{{r{{0}}, r{{1}}}}}}",
            lambda v, r, o, e: [
                0xB110 | v,
                0xF200 | o,
                r << 8 | step,
                0xC000 | e << 8 | 1 << v | 1 << r,
            ],
            (value, row, self.offset, self.entry.pointer),
            writes=[row, self.entry.pointer],
            reads=[value, row, self.offset, self.entry.pointer],
            low=True,
        )

    def _start(self, asm: Assembler, totals: list[Variable], starts: Place) -> None:
        asm.load_many(asm.pointer(starts), totals, moves=False)

    def _add_product(
        self, asm: Assembler, total: Variable, weight: Variable, value: Variable
    ) -> None:
        accumulate(asm, "mla", total, weight, value, total)

    def _finish(self, asm: Assembler, totals: list[Variable], sums: Place) -> None:
        asm.store_many(asm.pointer(sums), totals, moves=False)


class PairedPatch(Patch):
    """ARMv7E-M, for bytes. Every code is kept, two to a word, for smlad: [pair, window].

    A word of weights has a pair for each of two units, and serves up to four windows.
    """

    most_units = 2
    gather_size = _GATHERED
    loads_signed = True
    _PAIRS_A_TURN = 8

    def __init__(self, code: Builder, filters: Filters) -> None:
        self.pixels = cheapest_group(filters.row, 4, lambda n: 3 + (n + 1) // 2 + 2 * n)
        super().__init__(code, filters)
        self.pairs = self.block_size // 4
        self.buffer = Buffer("patch", Type.I32, self.pairs * self.pixels, Storage.SCRATCH)

    def packed(self, weights: Integers) -> Integers:
        # Four codes are parted as the first and third, then the second and fourth.
        run, leading = self.filters.run, weights.shape[:3]
        fours = run + 1 & ~3
        order = [
            *np.arange(fours).reshape(-1, 4)[:, [0, 2, 1, 3]].ravel(),
            *range(fours, run + run % 2),
        ]
        runs = np.pad(weights.reshape(*leading, -1, run), [(0, 0)] * 4 + [(0, 1)])
        pairs = runs[..., order].reshape(*leading, -1, 2)
        return np.moveaxis(pairs, 2, -1)

    def open(self, pixel: Variable) -> None:
        self.entry = self.code.pointer(self.buffer.at(pixel))

    def gather(self, source: Place, count: int) -> None:
        self.code.add(Scheduled(partial(self._gather, count), (source,)))

    def _gather(self, count: int, asm: Assembler, source: Place) -> None:
        pairs, bytes_at = (count + 1) // 2, asm.pointer(source)
        asm.constant(less := Variable("less"), (-self.filters.zero & 0xFFFF) * 0x10001)
        for pair in range(pairs):
            if pair % 2 == 0:
                asm.load(word := Variable("word"), Place(bytes_at, Type.I32, pair // 2))
            if pair % 2 == 0 and pair == pairs - 1:  # alone, so of the first two bytes
                asm.encoded("pkhbt r{0}, r{0}, r{0}, lsl 8", _spread, [word], [word], [word])
            asm.store(
                self.entry.moved(pair * self.pixels), self._widened(asm, word, pair % 2, less)
            )
        asm.offset(self.entry.pointer, self.entry.pointer, 4 * pairs * self.pixels)

    def _widened(self, asm: Assembler, word: Variable, first: int, less: Variable) -> Variable:
        pair = Variable("pair")
        asm.encoded(
            f"uxtab16 r{{0}}, r{{1}}, r{{2}}, ror {8 * first}",
            lambda d, n, m: [0xFA30 | n, 0xF080 | d << 8 | first << 4 | m],
            (pair, less, word),
            writes=[pair],
            reads=[less, word],
        )
        return pair

    def multiply_block(self, weights: Place, starts: Place | None, sums: Place) -> None:
        places = weights, sums, self.buffer.at(), *filter(None, [starts])
        self.code.add(Scheduled(self._pairs_block, places))

    def _pairs_block(
        self, asm: Assembler, weights: Place, sums: Place, patch: Place, starts: Place | None = None
    ) -> None:
        totals = [asm.in_register(number) for number in _WIDE_SUMS[: 2 * self.pixels]]
        of_units = totals[: self.pixels], totals[self.pixels :]
        if starts:
            asm.load_pair(of_units[0][0], of_units[1][0], starts)
            for first, *others in of_units:
                for total in others:
                    asm.move(total, first)
        else:
            asm.load_many(asm.pointer(sums), totals, moves=False)
        base, entry = asm.pointer(weights), asm.pointer(patch)
        turns, rest = divmod(self.pairs, self._PAIRS_A_TURN)
        if turns < 2:
            turns, rest = 0, self.pairs
        if turns:
            with asm.until_advanced(base, 4 * turns * self._PAIRS_A_TURN):
                self._add_pairs(asm, self._PAIRS_A_TURN, of_units, base, entry)
                asm.offset(entry, entry, 4 * self._PAIRS_A_TURN * self.pixels)
                asm.offset(base, base, 4 * self._PAIRS_A_TURN)
        self._add_pairs(asm, rest, of_units, base, entry)
        asm.store_many(asm.pointer(sums), totals, moves=False)

    def _add_pairs(
        self,
        asm: Assembler,
        count: int,
        of_units: tuple[list[Variable], ...],
        weights: Variable,
        entry: Variable,
    ) -> None:
        for pair in range(count):
            asm.load(word := Variable("weights"), Place(weights, Type.I32, pair))
            halves = [alternate_bytes(asm, word, unit) for unit in (0, 1)]
            for first in range(0, self.pixels, 2):
                place = Place(entry, Type.I32, pair * self.pixels + first)
                values = [Variable("codes") for _ in range(min(self.pixels - first, 2))]
                if len(values) == 2:
                    asm.load_pair(values[0], values[1], place)
                else:
                    asm.load(values[0], place)
                for half, totals in zip(halves, of_units, strict=True):
                    for value, total in zip(values, totals[first:], strict=False):
                        accumulate(asm, "smlad", total, half, value, total)


def _spread(register: int) -> list[int]:
    return [0xEAC0 | register, 0x2000 | register << 8 | register]


def with_dsp(code: Builder, filters: Filters) -> Patch:
    """Pairs pay where several windows share each weight, or no ReLU has made many codes zero."""
    pairs_pay = (
        filters.is_narrow and (filters.row > 1 or filters.zero) and filters.weights.shape[1] > 1
    )
    return (PairedPatch if pairs_pay else WideListedPatch)(code, filters)
