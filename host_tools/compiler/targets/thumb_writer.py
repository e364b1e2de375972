"""The Thumb instructions for statements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from host_tools.compiler.code import (
    Assign,
    Block,
    Buffer,
    Comment,
    Constant,
    Expression,
    If,
    Load,
    Place,
    Point,
    Refuse,
    Repeat,
    Saturate,
    Scheduled,
    Statement,
    Storage,
    Store,
    Type,
    Variable,
)
from host_tools.compiler.pointers import with_pointers
from host_tools.compiler.targets.target import ARGUMENTS
from host_tools.compiler.targets.thumb_arithmetic import evaluate, operand, saturate
from host_tools.compiler.targets.thumb_assembler import Assembler

_FAILS = {"!=": "eq", "<": "ge", "<=": "gt", ">": "le"}
_PAIR_WORDS = 255  # the furthest offset of ldrd


class Writer(ABC):
    def __init__(self, asm: Assembler) -> None:
        self.asm = asm

    @abstractmethod
    def start_of(self, buffer: Buffer) -> tuple[Variable, int]:
        """A pointer, and the bytes from there to the buffer."""

    @abstractmethod
    def special(self, statement: Statement) -> None:
        """Write a statement whose meaning depends on the function around it."""

    def value(self, expression: Expression) -> Variable:
        return evaluate(self.asm, expression)

    def block(self, block: Block) -> None:
        waiting = list(reversed(block))
        while waiting:
            statement = waiting.pop()
            if waiting and self._together(statement, waiting[-1]):
                waiting.pop()
            else:
                self._statement(statement)

    def _together(self, first: Statement, second: Statement) -> bool:
        """Write two statements as one instruction, if there is one."""
        match first, second:
            case Assign(variable, value), Saturate() if second.variable is variable:
                saturate(self.asm, second, value)
                return True
            case Assign(a, Load(place)), Assign(b, Load(after)) if self.asm.wide:
                is_next = after == (place if place.advances else place.moved(1))
                is_table = place.type == Type.I32 and 0 <= place.offset <= _PAIR_WORDS
                if is_next and is_table and place.base is not a:
                    self.asm.load_pair(a, b, place)
                    return True
        return False

    def _statement(self, statement: Statement) -> None:
        asm = self.asm
        match statement:
            case Comment(text):
                asm.comment(text)
            case Assign(variable, value):
                evaluate(asm, value, variable)
            case Store(place, value):
                asm.store(place, evaluate(asm, value))
            case Point(pointer, place):
                self.point(pointer, place)
            case Saturate(variable):
                saturate(asm, statement, variable)
            case If():
                self._if(statement)
            case Repeat(pointer, distance, body):
                with asm.until_advanced(pointer, distance):
                    self.block(body)
            case Scheduled(write, places):
                write(asm, *places)
            case _:
                self.special(statement)

    def _if(self, statement: If) -> None:
        asm, condition = self.asm, statement.condition
        asm.compare(self.value(condition.left), operand(asm, condition.right))
        done = asm.label("done")
        with asm.unless(_FAILS[condition.operator]):
            self.block(statement.then)
            if statement.otherwise:
                asm.branch("", done)
        if statement.otherwise:
            self.block(statement.otherwise)
            asm.place(done)

    def point(self, pointer: Variable, place: Place) -> None:
        base = place.base
        start, distance = (base, 0) if isinstance(base, Variable) else self.start_of(base)
        self.asm.offset(pointer, start, distance + place.offset * place.type.size)


class StepWriter(Writer):
    """A step of a graph. MicroPython passes each buffer by the address of its contents."""

    def __init__(self, asm: Assembler, offsets: Mapping[Buffer, int]) -> None:
        super().__init__(asm)
        self.offsets, self.result = offsets, Variable("result")
        self.starts = {storage: Variable(name) for storage, name in ARGUMENTS.items()}

    def text(self, body: Block, refuses: bool) -> str:
        asm = self.asm
        arguments = [asm.in_register(number) for number in range(len(self.starts))]
        for start, argument in zip(self.starts.values(), arguments, strict=True):
            asm.move(start, argument)
        if refuses:
            asm.constant(self.result, 1)
        self.block(with_pointers(body, asm.advancing))
        if not refuses:  # MicroPython would allocate for a large number left in r0
            self.result = evaluate(asm, Constant(1))
        asm.move(asm.in_register(0), self.result)
        return asm.text()

    def start_of(self, buffer: Buffer) -> tuple[Variable, int]:
        is_given = buffer.storage == Storage.GIVEN
        return self.starts[buffer.storage], 0 if is_given else self.offsets[buffer]

    def special(self, statement: Statement) -> None:
        assert isinstance(statement, Refuse), statement
        self.asm.constant(self.result, 0)
