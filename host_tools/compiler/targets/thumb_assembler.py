"""Thumb instructions on variables, as the body of a micropython.asm_thumb function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from host_tools.compiler.code import Place, Type, Variable
from host_tools.compiler.registers import Instruction, Listing, Locate, allocate
from host_tools.compiler.targets.thumb_branches import Branch, Label, Line, resolved
from host_tools.compiler.targets.thumb_encodings import (
    LOW,
    WIDE_OFFSET,
    Register,
    access,
    arithmetic,
    compare_registers,
    data,
    indexed,
    many,
    on_any_registers,
    on_stack,
    pair,
)

_SAVED = range(8, 12)  # the function's own prologue saves the rest
_HIGH_FIRST, _LOW_FIRST = (12, 14, *LOW), (*LOW, 12, 14, *_SAVED)
_SLOTS = range(16, 16 + 127)  # words of the stack, numbered after the registers
_SIGN_EXTENSIONS = {1: (0xB240, "sxtb"), 2: (0xB200, "sxth")}

Operand = Variable | int


class Assembler:
    """`wide` allows the 32-bit instructions of ARMv7-M, and `has_dsp` those of ARMv7E-M."""

    def __init__(self, wide: bool, has_dsp: bool = False) -> None:
        self.wide, self.has_dsp = wide, has_dsp
        self.listing = Listing()
        self._labels = 0
        self._last_index: tuple[Variable, int] | None = None

    # ---- Instructions

    def op(self, mnemonic: str, result: Variable, *operands: Operand) -> None:
        """An instruction that sets `result` from its operands."""
        self._plain(mnemonic, result, operands)

    def update(self, mnemonic: str, result: Variable, operand: Operand) -> None:
        """One that also reads `result`. On ARMv6-M, many have only this form."""
        self._plain(mnemonic, result, (result, operand))

    def compare(self, left: Variable, right: Operand) -> None:
        if isinstance(right, int):
            self._plain("cmp", None, (left, right))
        else:
            self.encoded("cmp r{0}, r{1}", compare_registers, (left, right), (), (left, right))

    def move(self, result: Variable, source: Variable) -> None:
        """Between any registers, leaving the flags as they are."""
        if result is source:
            return
        self.listing.add(
            Instruction(
                lambda r: f"mov(r{r(result)}, r{r(source)})", (result,), (source,), is_copy=True
            )
        )

    def encoded(
        self,
        meaning: str,
        halfwords: Callable[..., Sequence[int]],
        operands: Sequence[Variable],
        writes: Sequence[Variable],
        reads: Sequence[Variable],
        low: bool = False,
    ) -> None:
        """The operands' registers go into `meaning`, a format, and into `halfwords`."""
        allowed = dict.fromkeys(operands, LOW) if low else None

        def render(register: Locate) -> str:
            numbers = list(map(register, operands))
            return data(meaning.format(*numbers), halfwords(*numbers))

        self.listing.add(Instruction(render, tuple(writes), tuple(reads), allowed))

    def comment(self, text: str) -> None:
        self.listing.add(Instruction(lambda _: f"# {text}"))

    def in_register(self, number: int) -> Variable:
        return self.listing.in_register(number)

    def _plain(self, mnemonic: str, result: Variable | None, operands: Sequence[Operand]) -> None:
        def render(register: Locate) -> str:
            placed = (Register(register(o)) if isinstance(o, Variable) else o for o in operands)
            return arithmetic(mnemonic, None if result is None else register(result), *placed)

        writes = () if result is None else (result,)
        reads = tuple(operand for operand in operands if isinstance(operand, Variable))
        self.listing.add(Instruction(render, writes, reads, self._short(*writes, *reads)))

    def _short(self, *variables: Variable) -> dict[Variable, Sequence[int]]:
        """Low registers give a shorter instruction, and on ARMv6-M the only one."""
        return dict.fromkeys(variables, _LOW_FIRST if self.wide else LOW)

    # ---- Numbers and memory

    def constant(self, result: Variable, number: int) -> None:
        if number < 0:
            self.constant(result, -number)
            self.op("neg", result, result)
        elif number < 256:
            self.op("mov", result, number)
        elif self.wide and number < 65536:
            self.op("movw", result, number)
        elif self.wide and number & 0xFFFF:
            self.op("movw", result, number & 0xFFFF)
            self.update("movt", result, number >> 16)
        elif number & 255:
            self.constant(result, number & ~255)
            self.update("add", result, number & 255)
        else:
            zeros = (number & -number).bit_length() - 1
            self.constant(result, number >> zeros)
            self.op("lsl", result, result, zeros)

    def offset(self, result: Variable, base: Variable, distance: int) -> None:
        """result = base + distance, from any register."""
        mnemonic, size = "add" if distance > 0 else "sub", abs(distance)
        total = result if result is base and size < 256 else Variable("total")
        if not distance:
            total = base
        elif self.wide and size <= WIDE_OFFSET:
            self.op(mnemonic, result, base, size)
            return
        elif size < 256:
            self.move(total, base)
            self.update(mnemonic, total, size)
        else:
            self.constant(total, distance)
            self.add_any(total, base)
        self.move(result, total)

    def pointer(self, place: Place) -> Variable:
        """A copy, which may be moved."""
        self.offset(copy := Variable("pointer"), place.pointer, place.offset * place.type.size)
        return copy

    def add_any(self, total: Variable, term: Variable) -> None:
        """total += term, in any registers, leaving the flags as they are."""
        operands = total, term
        self.encoded("add r{0}, r{1}", on_any_registers(0x4400), operands, (total,), operands)

    def load(self, result: Variable, place: Place) -> None:
        kind = place.type
        if place.advances and kind.size == 4 and not self.wide:
            self.load_many(place.pointer, [result])
            return
        self._access(True, result, place)
        if kind.is_signed and kind.size < 4 and not self.wide:
            opcode, name = _SIGN_EXTENSIONS[kind.size]
            self.encoded(
                name + " r{0}, r{0}",
                lambda r: [opcode | r << 3 | r],
                [result],
                [result],
                [result],
                True,
            )

    def store(self, place: Place, value: Variable) -> None:
        if place.advances and place.type.size == 4:
            self.store_many(place.pointer, [value])
        else:
            self._access(False, value, place)

    def load_many(self, pointer: Variable, results: Sequence[Variable], moves: bool = True) -> None:
        """Words. Several must be `in_register`s that ascend. Only ARMv7-M can leave the pointer."""
        if self.wide and len(results) == 1:
            self._access(True, results[0], Place(pointer, Type.I32, advances=moves))
        else:
            self._many("ldm", pointer, results, moves)

    def store_many(self, pointer: Variable, values: Sequence[Variable], moves: bool = True) -> None:
        self._many("stm", pointer, values, moves)

    def load_pair(self, first: Variable, second: Variable, place: Place) -> None:
        """Two aligned words, on ARMv7-M. If the place advances, it moves on by both."""
        pointer = place.pointer
        writes = first, second, *[pointer] * place.advances
        self._add(
            lambda r: pair(r(first), r(second), r(pointer), 4 * place.offset, place.advances),
            writes,
            (pointer,),
        )

    def _many(
        self, mnemonic: str, pointer: Variable, words: Sequence[Variable], moves: bool
    ) -> None:
        loaded, stored = (words, ()) if mnemonic == "ldm" else ((), words)
        self._add(
            lambda r: many(mnemonic, r(pointer), list(map(r, words)), moves),
            (*loaded, *[pointer] * moves),
            (pointer, *stored),
            self._short(pointer, *words),
        )

    def _access(self, is_load: bool, number: Variable, place: Place) -> None:
        pointer, kind, distance = place.pointer, place.type, place.offset * place.type.size
        if not self.wide:
            kind = Type(kind.value.upper())  # `load` restores any sign
        if not 0 <= distance <= (WIDE_OFFSET if self.wide else 31 * kind.size):
            index = self._index(distance)
            self._add(
                lambda r: indexed(is_load, kind, r(number), r(pointer), r(index)),
                (number,) * is_load,
                (pointer, index, *[number] * (not is_load)),
                dict.fromkeys((number, pointer, index), LOW),
            )
            return
        moves = place.advances
        self._add(
            lambda r: access(is_load, kind, r(number), r(pointer), distance, moves),
            (*[number] * is_load, *[pointer] * moves),
            (pointer, *[number] * (not is_load)),
            self._short(number, pointer),
        )

    def _index(self, distance: int) -> Variable:
        """For a far place. One that is near the last, in straight code, takes one instruction."""
        if self._last_index and abs(step := distance - self._last_index[1]) < 256:
            index = self._last_index[0]
            self.offset(index, index, step)
        else:
            self.constant(index := Variable("index"), distance)
        self._last_index = index, distance
        return index

    def _add(
        self,
        render: Callable[[Locate], str],
        writes: tuple[Variable, ...],
        reads: tuple[Variable, ...],
        allowed: Mapping[Variable, Sequence[int]] | None = None,
    ) -> None:
        self.listing.add(Instruction(render, writes, reads, allowed))

    # ---- Control

    def label(self, purpose: str) -> Label:
        self._labels += 1
        return Label(f"{purpose}_{self._labels}")

    def place(self, label: Label) -> None:
        self._last_index = None
        self.listing.add(Instruction(lambda _: label))

    def branch(self, condition: str, label: Label) -> None:
        """The condition is one such as "eq", or "" for always."""
        self.listing.add(Instruction(lambda _: Branch(condition, label)))

    @contextmanager
    def unless(self, condition: str) -> Iterator[None]:
        skip = self.label("skip")
        self.branch(condition, skip)
        yield
        self.place(skip)

    @contextmanager
    def loop_while(self, condition: str) -> Iterator[None]:
        """Repeat the block, as long as it leaves the flags so."""
        again = self.label("again")
        with self.listing.loop():
            self.place(again)
            yield
            self.branch(condition, again)

    @contextmanager
    def until_advanced(self, pointer: Variable, distance: int) -> Iterator[None]:
        """Repeat the block until it has moved `pointer` on by `distance` bytes."""
        sum_, end = Variable("sum"), Variable("end")
        self.offset(sum_, pointer, distance)
        self.move(end, sum_)
        with self.loop_while("ne"):
            yield
            self.compare(pointer, end)

    # ---- The whole function

    def text(self, makes_calls: bool = False) -> str:
        """Allocate the registers, and write the body."""
        short = _LOW_FIRST if self.wide else LOW
        registers = (*_HIGH_FIRST, *(_SAVED if self.wide else ()))
        places = allocate(self.listing, registers, _on_stack(True, short), _on_stack(False, short))
        lines = self.listing.rendered(places)
        if (words := max(places.values()) + 1 - _SLOTS.start) > 0:
            words += makes_calls and words % 2  # C expects a multiple of 8 bytes
            grow = data(f"sub sp, {4 * words}", [0xB080 | words])
            shrink = data(f"add sp, {4 * words}", [0xB000 | words])
            lines = [grow, *lines, shrink]
        if set(_SAVED) & set(places.values()):
            lines = self._with_saved(lines)
        return "".join(f"{line}\n" for line in resolved(lines, self.wide))

    def _with_saved(self, lines: list[Line]) -> list[Line]:
        """All four, since a push of just one is undefined. ARMv6-M can push only low ones."""
        pushed = _SAVED if self.wide else range(4, 8)
        pairs = [(low, high) for low, high in zip(pushed, _SAVED, strict=True) if low != high]
        listed = ", ".join(f"r{register}" for register in pushed)
        before = [*(f"mov(r{low}, r{high})" for low, high in pairs), f"push({{{listed}}})"]
        after = [f"pop({{{listed}}})", *(f"mov(r{high}, r{low})" for low, high in pairs)]
        return [*before, *lines, *after]


def _on_stack(is_load: bool, allowed: Sequence[int]) -> Callable[[Variable, Variable], Instruction]:
    def instruction(variable: Variable, slot: Variable) -> Instruction:
        def render(locate: Locate) -> str:
            return on_stack(is_load, locate(variable), locate(slot) - _SLOTS.start)

        written, read = (variable, slot) if is_load else (slot, variable)
        return Instruction(render, (written,), (read,), {variable: allowed, slot: _SLOTS})

    return instruction
