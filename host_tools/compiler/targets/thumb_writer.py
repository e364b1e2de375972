"""The Thumb instructions for statements."""

from collections.abc import Iterator
from contextlib import contextmanager

from host_tools.compiler import literals
from host_tools.compiler.code import (
    AddLong,
    Assign,
    Binary,
    Constant,
    Expression,
    Label,
    Load,
    Place,
    Saturate,
    Scheduled,
    Statement,
    Type,
    Variable,
)
from host_tools.compiler.mpy import assembled
from host_tools.compiler.targets import thumb_branches
from host_tools.compiler.targets.thumb_arithmetic import add_long, evaluate, operand, saturate
from host_tools.compiler.targets.thumb_assembler import Assembler
from host_tools.compiler.targets.thumb_encodings import data
from host_tools.compiler.targets.writer import Writer

_CONDITIONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_PAIR_WORDS = 255  # the furthest offset of ldrd


class ThumbWriter(Writer):
    incoming = outgoing = range(4)
    clobbered = (*outgoing, 12, 14)

    def __init__(self, wide: bool, has_dsp: bool = False) -> None:
        self.asm = Assembler(wide, has_dsp)
        super().__init__(self.asm.listing)
        self.advancing = (1, 2, 4) if wide else (4,)
        self._labels: dict[Label, thumb_branches.Label] = {}

    def evaluate(self, expression: Expression, result: Variable | None = None) -> Variable:
        return evaluate(self.asm, expression, result)

    def offset(self, result: Variable, base: Variable, distance: int) -> None:
        self.asm.offset(result, base, distance)

    def store(self, place: Place, value: Expression) -> None:
        self.asm.store(place, self.evaluate(value))

    def saturate(self, statement: Saturate, source: Expression) -> None:
        saturate(self.asm, statement, source)

    def together(self, first: Statement, second: Statement) -> bool:
        match first, second:
            case Assign(a, Load(place)), Assign(b, Load(after)) if self.asm.wide:
                is_next = after == (place if place.advances else place.moved(1))
                is_table = place.type == Type.I32 and 0 <= place.offset <= _PAIR_WORDS
                if is_next and is_table and place.base is not a:
                    self.asm.load_pair(a, b, place)
                    return True
        return super().together(first, second)

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, Scheduled):
            statement.write(self.asm, *statement.places)
        elif isinstance(statement, AddLong):
            add_long(self.asm, statement)
        else:
            super().statement(statement)

    def jump(self, label: Label, condition: Binary | None = None) -> None:
        match condition:
            case Binary("==" | "!=", Binary(">>", _, Constant(bits)) as left, Constant(0)) if bits:
                self.evaluate(left)  # which sets the flags
            case Binary("==" | "!=", Binary("&", left, Constant(1 | 3 as mask)), Constant(0)):
                self.evaluate(left << 32 - mask.bit_length())
            case Binary(_, left, right):
                self.asm.compare(self.evaluate(left), operand(self.asm, right))
        flags = "" if condition is None else _CONDITIONS[condition.operator]
        self.asm.branch(flags, self._named(label))

    def place(self, label: Label) -> None:
        self.asm.place(self._named(label))

    def _named(self, label: Label) -> thumb_branches.Label:
        if label not in self._labels:
            self._labels[label] = self.asm.label(label.purpose)
        return self._labels[label]

    @contextmanager
    def until_advanced(self, pointer: Variable, distance: int) -> Iterator[None]:
        with self.asm.until_advanced(pointer, distance):
            yield

    def call_instruction(self, register: int) -> str:
        return data(f"blx r{register}", [0x4780 | register << 3])

    def source(self, name: str, arguments: int, returns_object: bool = False) -> str:
        """Allocate the registers, and give the function in MicroPython's assembler."""
        registers = ", ".join(f"r{number}" for number in self.incoming[:arguments])
        header = f"def {name}({registers}){' -> object' * returns_object}:"
        body = literals.indent(self.asm.text(self.makes_calls))
        return f"@micropython.asm_thumb\n{header}\n{body}"

    def machine_code(self) -> str:
        arch = "armv7m" if self.asm.wide else "armv6m"
        return literals.of_bytes(assembled(self.source("code", 0), arch)) + "\n"
