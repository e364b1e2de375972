"""Xtensa with register windows, in the instructions that the ESP32, S2 and S3 all have.

The code has no literals, since executable RAM can be read only by the word.
"""

from host_tools.compiler.code import (
    Assign,
    Binary,
    Constant,
    Expression,
    If,
    Place,
    Saturate,
    Statement,
    Type,
    Variable,
)
from host_tools.compiler.targets.encoding import Line
from host_tools.compiler.targets.risc import RiscWriter
from host_tools.compiler.targets.xtensa_encodings import FORMS, STACK_POINTER, Register

LOW_HALVES = "*16"  # an operator: the product of the lowest 16 bits of each side, with no sign

_MNEMONICS = {
    "+": "add",
    "-": "sub",
    "*": "mull",
    "//": "quou",
    "&": "and",
    "^": "xor",
    LOW_HALVES: "mul16u",
}
_SHIFTS = {"<<": ("ssl", "sll"), ">>": ("ssr", "sra")}
_WINDOW_BYTES = 32  # at the top of a frame, where overflowing windows are saved
_STACK_ALIGNMENT = 16
_WIDEST_FIELD = 16  # that extui takes


class Xtensa(RiscWriter):
    forms, named, stack_pointer = FORMS, Register, STACK_POINTER
    incoming, outgoing, clobbered = range(2, 6), range(10, 14), range(8, 16)
    registers = (*clobbered, *range(2, 8))
    loads = "l8ui", "l8ui", "l16si", "l16ui", "l32i", "l32i"
    stores = "s8i", "s8i", "s16i", "s16i", "s32i", "s32i"

    def constant(self, result: Variable, number: int) -> None:
        zeros = (number & -number).bit_length() - 1
        if self.fits("movi", 1, number):
            self.op("movi", result, number)
        elif zeros >= 8 or self.fits("movi", 1, number >> zeros):
            self.constant(result, number >> zeros)
            self.op("slli", result, result, zeros)
        else:
            low = (number + 128) % 256 - 128
            self.constant(result, number - low)
            self.op("addi", result, result, low)

    def offset(self, result: Variable, base: Variable, distance: int) -> None:
        low = (distance + 128) % 256 - 128
        if low not in (0, distance) and self.fits("addi", 1, 1, distance - low):
            self.op("addi", near := Variable("near"), base, distance - low)
            self.op("addi", result, near, low)
        else:
            super().offset(result, base, distance)

    def binary(self, result: Variable, expression: Binary) -> None:
        match expression:
            case Binary("&", left, Constant(mask)) if _is_field(mask):
                self._field(result, left, mask.bit_length())
            case Binary("+", Binary("<<", left, Constant(1 | 2 | 3 as bits)), right) | Binary(
                "+", right, Binary("<<", left, Constant(1 | 2 | 3 as bits))
            ):
                self.op(f"addx{2**bits}", result, *self.sides(Binary("+", left, right)))
            case Binary("-", Constant(0), right):
                self.op("neg", result, self.evaluate(right))
            case Binary("<<" | ">>" as operator):
                (value, distance), (prepare, shift) = self.sides(expression), _SHIFTS[operator]
                self.effect(prepare, distance)
                self.op(shift, result, value)
            case Binary(operator):
                self.op(_MNEMONICS[operator], result, *self.sides(expression))

    def _field(self, result: Variable, source: Expression, width: int) -> None:
        match source:
            case Binary(">>", left, Constant(lowest)) if lowest + width <= 32:
                self.op("extui", result, self.evaluate(left), lowest, width)
            case _:
                self.op("extui", result, self.evaluate(source), 0, width)

    def load(self, result: Variable, place: Place) -> None:
        super().load(result, place)
        if place.type == Type.I8:
            self.op("sext", result, result, 7)

    def saturate(self, statement: Saturate, source: Expression) -> None:
        value, bits = statement.variable, statement.bits
        if self.fits("clamps", 1, 1, bits):
            self.op("clamps", value, self.evaluate(source), bits)
        else:
            self.op("min", value, self.evaluate(source), self.evaluate(Constant(2**bits - 1)))
            if statement.signed:
                self.op("max", value, value, self.evaluate(Constant(-(2**bits))))
        if not statement.signed:
            self.op("max", value, value, self.evaluate(Constant(0)))

    def statement(self, statement: Statement) -> None:
        match statement:
            case If(Binary("<" | ">" as operator, value, limit), (Assign(variable, new),), ()) if (
                value is variable and _is_same(limit, new)
            ):
                self.op("max" if operator == "<" else "min", variable, variable, self.evaluate(new))
            case _:
                super().statement(statement)

    def framed(self, body: list[Line], used: set[int], slots: int) -> list[Line]:
        size = _WINDOW_BYTES + 4 * slots
        size += -size % _STACK_ALIGNMENT
        return [self.encoded("entry", STACK_POINTER, size), *body, self.encoded("return")]


def _is_field(mask: int) -> bool:
    return 0 < mask < 2**_WIDEST_FIELD and not mask & mask + 1


def _is_same(one: Expression, other: Expression) -> bool:
    if isinstance(one, Constant) and isinstance(other, Constant):
        return one.value == other.value
    return one is other
