"""Thumb instructions on variables, as the body of a micropython.asm_thumb function.

MicroPython's assembler lacks some instructions. Those are written as `data`, encoded as in the
ARMv7-M Architecture Reference Manual.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from host_tools.compiler.code import Place, Type, Variable
from host_tools.compiler.registers import Instruction, Listing, Locate, allocate

LOW = range(8)  # most 16-bit instructions take no others
_REGISTERS = (12, 14, *LOW)  # r8 to r11 are left to the inner loop
_SAVED = range(8, 12)  # the function's own prologue saves the rest
_SLOTS = range(16, 16 + 127)  # words of the stack, numbered after the registers
_NEAR_BYTES = 250  # how far a conditional branch reaches
_OPPOSITE = {"eq": "ne", "cs": "cc", "lt": "ge", "gt": "le", "hi": "ls"}
_OPPOSITE |= {opposite: condition for condition, opposite in _OPPOSITE.items()}

_SUFFIXES = {1: "b", 2: "h", 4: ""}
# The first halfword of a 32-bit load or store with an 8-bit offset. Bit 7 makes that 12 bits.
_LOADS = {Type.U8: 0xF810, Type.I8: 0xF910, Type.U16: 0xF830, Type.I16: 0xF930, Type.I32: 0xF850}
_STORES = {1: 0xF800, 2: 0xF820, 4: 0xF840}
_POST_INCREMENT = 0xB00
_SIGN_EXTENSIONS = {1: 0xB240, 2: 0xB200}

Operand = Variable | int


@dataclass(frozen=True)
class _Label:
    name: str


@dataclass(frozen=True)
class _Branch:
    condition: str
    label: _Label


class Assembler:
    """`wide` allows the 32-bit instructions of ARMv7-M."""

    def __init__(self, wide: bool) -> None:
        self.wide = wide
        self.listing = Listing()
        self._labels = 0

    # ---- Instructions

    def op(self, mnemonic: str, result: Variable, *operands: Operand) -> None:
        """An instruction on low registers that sets `result` from its operands."""
        self._plain(mnemonic, (result, *operands), writes=(result,), reads=operands)

    def update(self, mnemonic: str, result: Variable, operand: Operand) -> None:
        """One that also reads `result`."""
        self._plain(mnemonic, (result, operand), writes=(result,), reads=(result, operand))

    def compare(self, left: Variable, right: Operand) -> None:
        self._plain("cmp", (left, right), writes=(), reads=(left, right))

    def move(self, result: Variable, source: Variable) -> None:
        """Between any registers, leaving the flags as they are."""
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
            return _halfwords(meaning.format(*numbers), halfwords(*numbers))

        self.listing.add(Instruction(render, tuple(writes), tuple(reads), allowed))

    def comment(self, text: str) -> None:
        self.listing.add(Instruction(lambda _: f"# {text}"))

    def in_register(self, number: int) -> Variable:
        """A variable that has this register, from now until its last use."""
        variable = Variable(f"r{number}")
        self.listing.add(Instruction(lambda _: None, (variable,), (), {variable: [number]}))
        return variable

    def _plain(
        self,
        mnemonic: str,
        operands: Sequence[Operand],
        writes: tuple[Variable, ...],
        reads: Sequence[Operand],
    ) -> None:
        def render(register: Locate) -> str:
            shown = (f"r{register(o)}" if isinstance(o, Variable) else str(o) for o in operands)
            return f"{mnemonic}({', '.join(shown)})"

        variables = tuple(operand for operand in reads if isinstance(operand, Variable))
        self.listing.add(
            Instruction(render, writes, variables, dict.fromkeys(writes + variables, LOW))
        )

    # ---- Numbers and memory

    def constant(self, result: Variable, number: int) -> None:
        if number < 0:
            self.constant(result, -number)
            self.op("neg", result, result)
        elif number < 256:
            self.op("mov", result, number)
        elif self.wide and number < 65536:
            self.op("movw", result, number)
        elif number & 255:
            self.constant(result, number & ~255)
            self.update("add", result, number & 255)
        else:
            zeros = (number & -number).bit_length() - 1
            self.constant(result, number >> zeros)
            self.op("lsl", result, result, zeros)

    def offset(self, result: Variable, base: Variable, distance: int) -> None:
        """result = base + distance, from any register."""
        total = Variable("total") if distance else base
        if distance >= 256:
            self.constant(total, distance)
            self.encoded("add r{0}, r{1}", _high_op(0x4400), (total, base), (total,), (total, base))
        elif distance:
            self.move(total, base)
            self.update("add", total, distance)
        self.move(result, total)

    def load(self, result: Variable, place: Place) -> None:
        kind, pointer = place.type, _pointer(place)
        needs_sign = kind.is_signed and kind.size < 4
        if place.advances and kind.size == 4 and not self.wide:
            self.load_many(pointer, [result])
        elif self.wide and (place.advances or needs_sign):
            self._wide_access("ldr" + "s" * needs_sign, _LOADS[kind], result, place)
        else:
            self._narrow_access("ldr", result, place)
            if needs_sign:
                opcode = _SIGN_EXTENSIONS[kind.size]
                meaning = f"sxt{_SUFFIXES[kind.size]} r{{0}}, r{{0}}"
                self.encoded(
                    meaning, lambda r: [opcode | r << 3 | r], [result], [result], [result], True
                )

    def store(self, place: Place, value: Variable) -> None:
        if place.advances and place.type.size == 4:
            self.store_many(_pointer(place), [value])
        elif place.advances and self.wide:
            self._wide_access("str", _STORES[place.type.size], value, place)
        else:
            self._narrow_access("str", value, place)

    def load_many(self, pointer: Variable, results: Sequence[Variable]) -> None:
        """Words, moving the pointer on. Several must be `in_register`s that ascend."""
        if self.wide and len(results) == 1:
            self.load(results[0], Place(pointer, Type.I32, advances=True))
        else:
            encode = (lambda p, *rs: [0xE8B0 | p, _mask(rs)]) if self.wide else _many(0xC800)
            operands = pointer, *results
            self.encoded(
                _listed("ldm", results), encode, operands, operands, [pointer], not self.wide
            )

    def store_many(self, pointer: Variable, values: Sequence[Variable]) -> None:
        operands = pointer, *values
        self.encoded(_listed("stm", values), _many(0xC000), operands, [pointer], operands, True)

    def _narrow_access(self, mnemonic: str, number: Variable, place: Place) -> None:
        pointer, size = _pointer(place), place.type.size
        text = f"{mnemonic}{_SUFFIXES[size]}(r{{}}, [r{{}}, {place.offset * size}])"
        writes, reads = ((number,), (pointer,)) if mnemonic == "ldr" else ((), (number, pointer))
        allowed = {number: LOW, pointer: LOW}
        self.listing.add(
            Instruction(lambda r: text.format(r(number), r(pointer)), writes, reads, allowed)
        )
        if place.advances:
            self.update("add", pointer, size)

    def _wide_access(self, mnemonic: str, opcode: int, number: Variable, place: Place) -> None:
        pointer, size = _pointer(place), place.type.size
        if place.advances:
            address, low_bits, writes = f"[r{{1}}], {size}", _POST_INCREMENT | size, [pointer]
        else:
            opcode |= 0x80
            address, low_bits, writes = f"[r{{1}}, {place.offset * size}]", place.offset * size, []
        is_load = mnemonic != "str"
        self.encoded(
            f"{mnemonic}{_SUFFIXES[size]} r{{0}}, {address}",
            lambda t, n: [opcode | n, t << 12 | low_bits],
            (number, pointer),
            writes + [number] * is_load,
            [pointer] + [number] * (not is_load),
        )

    # ---- Control

    def label(self, purpose: str) -> _Label:
        self._labels += 1
        return _Label(f"{purpose}_{self._labels}")

    def place(self, label: _Label) -> None:
        self.listing.add(Instruction(lambda _: label))

    def branch(self, condition: str, label: _Label) -> None:
        """The condition is one such as "eq", or "" for always."""
        self.listing.add(Instruction(lambda _: _Branch(condition, label)))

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
        self.constant(sum_, distance)
        self.op("add", sum_, sum_, pointer)
        self.move(end, sum_)
        with self.loop_while("ne"):
            yield
            self.encoded("cmp r{0}, r{1}", _compare, (pointer, end), (), (pointer, end))

    # ---- The whole function

    def text(self) -> str:
        """Allocate the registers, and write the body."""
        places = allocate(
            self.listing, _REGISTERS, _on_stack("ldr", 0x9800), _on_stack("str", 0x9000)
        )
        lines = self.listing.rendered(places)
        if (words := max(places.values()) + 1 - _SLOTS.start) > 0:
            grow = _halfwords(f"sub sp, {4 * words}", [0xB080 | words])
            shrink = _halfwords(f"add sp, {4 * words}", [0xB000 | words])
            lines = [grow, *lines, shrink]
        if set(_SAVED) & set(places.values()):  # all of them: a push of just one is undefined
            saved = ", ".join(f"r{register}" for register in _SAVED)
            lines = [f"push({{{saved}}})", *lines, f"pop({{{saved}}})"]
        return "".join(f"{line}\n" for line in self._with_branches(lines))

    def _with_branches(self, lines: list[str | _Label | _Branch]) -> Iterator[str]:
        at = {line: number for number, line in enumerate(lines) if isinstance(line, _Label)}
        for number, line in enumerate(lines):
            if isinstance(line, _Label):
                yield f"label({line.name})"
            elif not isinstance(line, _Branch):
                yield line
            elif line.condition and self._may_be_far(lines, number, at[line.label]):
                skip = self.label("near").name
                yield from (f"b{_OPPOSITE[line.condition]}({skip})", f"b({line.label.name})")
                yield f"label({skip})"
            else:
                yield f"b{line.condition}({line.label.name})"

    def _may_be_far(self, lines: list[str | _Label | _Branch], *ends: int) -> bool:
        between = lines[min(ends) : max(ends)]
        longest = (4 if self.wide or isinstance(line, _Branch) else 2 for line in between)
        return sum(longest) > _NEAR_BYTES


def _pointer(place: Place) -> Variable:
    assert isinstance(place.base, Variable), "only a pointer can be followed"
    return place.base


def _halfwords(meaning: str, halfwords: Sequence[int]) -> str:
    return f"data(2, {', '.join(f'0x{half:04X}' for half in halfwords)})  # {meaning}"


def _mask(registers: Sequence[int]) -> int:
    assert list(registers) == sorted(registers), "memory is in the order of the registers"
    return sum(1 << register for register in registers)


def _many(opcode: int) -> Callable[..., list[int]]:
    return lambda pointer, *registers: [opcode | pointer << 8 | _mask(registers)]


def _listed(mnemonic: str, variables: Sequence[Variable]) -> str:
    registers = ", ".join(f"r{{{number}}}" for number in range(1, len(variables) + 1))
    return f"{mnemonic} r{{0}}!, {{{{{registers}}}}}"


def _high_op(opcode: int) -> Callable[[int, int], list[int]]:
    return lambda first, second: [opcode | first >> 3 << 7 | second << 3 | first & 7]


def _compare(left: int, right: int) -> list[int]:
    return _high_op(0x4500 if max(left, right) > 7 else 0x4280)(left, right)


def _on_stack(mnemonic: str, opcode: int) -> Callable[[Variable, Variable], Instruction]:
    def access(variable: Variable, slot: Variable) -> Instruction:
        def render(locate: Locate) -> str:
            r, word = locate(variable), locate(slot) - _SLOTS.start
            return _halfwords(f"{mnemonic} r{r}, [sp, {4 * word}]", [opcode | r << 8 | word])

        load = Instruction(render, (variable,), (slot,), {variable: LOW, slot: _SLOTS})
        return load if mnemonic == "ldr" else replace(load, writes=(slot,), reads=(variable,))

    return access
