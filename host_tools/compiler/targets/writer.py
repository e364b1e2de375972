"""What the back ends that write instructions share: the walk through statements, and calls."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from host_tools.compiler.code import (
    Assign,
    Binary,
    Block,
    Call,
    Comment,
    Expression,
    If,
    Jump,
    Label,
    Place,
    Point,
    Repeat,
    Saturate,
    Scheduled,
    Statement,
    Store,
    Until,
    Variable,
)
from host_tools.compiler.registers import Instruction, Listing, Locate

OPPOSITE = {"==": "!=", "<": ">=", "<=": ">"}
OPPOSITE |= {opposite: operator for operator, opposite in OPPOSITE.items()}


class Writer(ABC):
    """Writes one function in the C convention, from statements whose places all have pointers."""

    incoming: Sequence[int]  # the registers of its own arguments; the first also has its result
    outgoing: Sequence[int]  # the same, for a function that it calls
    clobbered: Sequence[int]  # by such a call
    advancing: tuple[int, ...] = ()  # the sizes of number whose accesses can move their pointer on

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.makes_calls = False

    @abstractmethod
    def evaluate(self, expression: Expression, result: Variable | None = None) -> Variable:
        """Returns the variable that holds the value: `result`, if that is given."""

    @abstractmethod
    def offset(self, result: Variable, base: Variable, distance: int) -> None: ...

    @abstractmethod
    def store(self, place: Place, value: Expression) -> None: ...

    @abstractmethod
    def saturate(self, statement: Saturate, source: Expression) -> None:
        """The statement's variable gets `source`, saturated."""

    @abstractmethod
    def jump(self, label: Label, condition: Binary | None = None) -> None: ...

    @abstractmethod
    def place(self, label: Label) -> None: ...

    @abstractmethod
    def call_instruction(self, register: int) -> object:
        """The line that calls the address in a register."""

    @abstractmethod
    def machine_code(self) -> str:
        """Allocate the registers, and give the whole function as a literal of bytes."""

    def function(self, arguments: Sequence[Variable], body: Block, result: Variable) -> None:
        arrived = [self.listing.in_register(number) for number in self.incoming[: len(arguments)]]
        for argument, register in zip(arguments, arrived, strict=True):
            self.evaluate(register, argument)
        self.block(body)
        self.evaluate(result, self.listing.in_register(self.incoming[0]))

    def block(self, block: Block) -> None:
        waiting = list(reversed(block))
        while waiting:
            statement = waiting.pop()
            if waiting and self.together(statement, waiting[-1]):
                waiting.pop()
            else:
                self.statement(statement)

    def together(self, first: Statement, second: Statement) -> bool:
        """Write two statements as one, if that is shorter."""
        match first, second:
            case Assign(variable, value), Saturate() if second.variable is variable:
                self.saturate(second, value)
                return True
        return False

    def statement(self, statement: Statement) -> None:
        match statement:
            case Comment(text):
                self.listing.add(Instruction(lambda _: f"# {text}"))
            case Assign(variable, value):
                self.evaluate(value, variable)
            case Store(place, value):
                self.store(place, value)
            case Point(pointer, Place(Variable() as base, kind, offset)):
                self.offset(pointer, base, offset * kind.size)
            case Saturate(variable):
                self.saturate(statement, variable)
            case If(condition, (Jump(label),), ()):
                self.jump(label, condition)
            case If():
                self._if(statement)
            case Repeat(pointer, distance, body):
                with self.until_advanced(pointer, distance):
                    self.block(body)
            case Until(pointer, end, _, body):
                with self.when(pointer.differs_from(end)), self.loop(pointer.differs_from(end)):
                    self.block(body)
            case Label():
                self.place(statement)
            case Jump(label):
                self.jump(label)
            case Call():
                self._call(statement)
            case Scheduled(write, places):
                write(self, *places)
            case _:
                raise NotImplementedError(statement)

    @contextmanager
    def when(self, condition: Binary) -> Iterator[None]:
        skip = Label("skip")
        self.jump(skip, Binary(OPPOSITE[condition.operator], condition.left, condition.right))
        yield
        self.place(skip)

    @contextmanager
    def loop(self, condition: Binary) -> Iterator[None]:
        """Run the block, and again for as long as the condition holds."""
        with self.listing.loop():
            self.place(again := Label("again"))
            yield
            self.jump(again, condition)

    @contextmanager
    def until_advanced(self, pointer: Variable, distance: int) -> Iterator[None]:
        self.offset(end := Variable("end"), pointer, distance)
        with self.loop(pointer.differs_from(end)):
            yield

    def _if(self, statement: If) -> None:
        done = Label("done")
        with self.when(statement.condition):
            self.block(statement.then)
            if statement.otherwise:
                self.jump(done)
        if statement.otherwise:
            self.block(statement.otherwise)
            self.place(done)

    def _call(self, call: Call) -> None:
        self.makes_calls = True
        function = self.evaluate(call.function)
        values = [self.listing.in_register(n) for n in self.outgoing[: len(call.arguments)]]
        for argument, value in zip(call.arguments, values, strict=True):
            self.evaluate(argument, value)
        left = {number: Variable("clobbered") for number in self.clobbered}

        def render(register: Locate) -> object:
            return self.call_instruction(register(function))

        allowed = {variable: [number] for number, variable in left.items()}
        self.listing.add(Instruction(render, tuple(left.values()), (function, *values), allowed))
        self.evaluate(left[self.outgoing[0]], call.result)
