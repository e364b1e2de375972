"""RV32IMC: the ESP32-C3 and C6, and the RP2350's other cores."""

from host_tools.compiler.code import (
    LONG_FLOOR,
    LONG_NEAREST,
    Binary,
    Constant,
    Expression,
    Saturate,
    Variable,
)
from host_tools.compiler.targets.encoding import Line
from host_tools.compiler.targets.risc import RiscWriter
from host_tools.compiler.targets.riscv_encodings import (
    FORMS,
    NAMES,
    RETURN_ADDRESS,
    STACK_POINTER,
    ZERO,
    Register,
)

_MNEMONICS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "//": "divu",
    "&": "and",
    "<<": "sll",
    ">>": "sra",
}
_STACK_ALIGNMENT = 16


def _numbered(names: str) -> list[int]:
    return [NAMES.index(name) for name in names.split()]


_SAVED = _numbered("s0 s1 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11")


class RiscV(RiscWriter):
    forms, named, stack_pointer = FORMS, Register, STACK_POINTER
    incoming = outgoing = _numbered("a0 a1 a2 a3")
    clobbered = _numbered("a5 a4 a3 a2 a1 a0 a6 a7 t0 t1 t2 t3 t4 t5 t6")
    registers = (*clobbered[:6], *_SAVED[:2], *clobbered[6:], *_SAVED[2:])  # short forms first
    loads = "lb", "lbu", "lh", "lhu", "lw", "lw"
    stores = "sb", "sb", "sh", "sh", "sw", "sw"

    def constant(self, result: Variable, number: int) -> None:
        if self.fits("li", 1, number):
            self.op("li", result, number)
            return
        upper = number + 2048 >> 12
        self.op("lui", result, upper % 2**20)
        self.offset(result, result, number - (upper << 12))

    def binary(self, result: Variable, expression: Binary) -> None:
        match expression:
            case Binary("&", left, Constant(mask)) if self.fits("andi", 1, 1, mask):
                self.op("andi", result, self.evaluate(left), mask)
            case Binary("&", left, Constant(mask)) if mask > 0 and not mask & mask + 1:
                spare = 32 - mask.bit_length()
                self.op("srli", result, self.evaluate(left << spare), spare)
            case Binary("-", Constant(0), right):
                self.op("sub", result, ZERO, self.evaluate(right))
            case Binary(operator) if operator in (LONG_FLOOR, LONG_NEAREST):
                self._long_product(result, *self.sides(expression), operator == LONG_NEAREST)
            case Binary(operator):
                self.op(_MNEMONICS[operator], result, *self.sides(expression))

    def _long_product(
        self, result: Variable, x: Variable, multiplier: Variable, to_nearest: bool
    ) -> None:
        high, low = Variable("high"), Variable("low")
        self.op("mulh", high, x, multiplier)
        if to_nearest:
            self.op("mul", low, x, multiplier)
        self.evaluate(high + x - (low >> 31) if to_nearest else high + x, result)

    def saturate(self, statement: Saturate, source: Expression) -> None:
        value, bits = self.evaluate(source, statement.variable), statement.bits
        if statement.signed:
            with self.when(((value << 31 - bits) >> 31 - bits).differs_from(value)):
                self.evaluate(value >> 31, value)
                self.op("xor", value, value, self.evaluate(Constant(2**bits - 1)))
            return
        with self.when((value >> bits).differs_from(0)):
            self.op("xori", value, self.evaluate(value >> 31), -1)
            self.op("srli", value, value, 32 - bits)

    def framed(self, body: list[Line], used: set[int], slots: int) -> list[Line]:
        saved = [*[RETURN_ADDRESS] * self.makes_calls, *(r for r in _SAVED if r in used)]
        size = 4 * (slots + len(saved))
        size += -size % _STACK_ALIGNMENT
        grow, shrink = (
            [self.encoded("addi", STACK_POINTER, STACK_POINTER, change)] * bool(size)
            for change in (-size, size)
        )
        save, restore = (
            [self.on_stack(mnemonic, r, word) for word, r in enumerate(saved, slots)]
            for mnemonic in ("sw", "lw")
        )
        return [*grow, *save, *body, *restore, *shrink, self.encoded("return")]
