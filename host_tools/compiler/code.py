"""The low-level form: typed buffers, integer expressions and structured statements.

No value leaves the 31 bits of MicroPython's small integers, so every target computes the same.
A shift is by under 32, and `>>` is arithmetic. `a // b` has positive operands and a result below
2 ** 16. The exceptions are for a target whose `Machine` allows them: whole words that are only
copied or taken apart, and long products.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import count
from typing import Any, TypeAlias, TypeVar

import numpy as np

from host_tools.graph.tensors import Integers as Integers

T = TypeVar("T")


class Type(Enum):
    """How a number is stored. The value is the code that `struct` and `array` have for it."""

    I8, U8, I16, U16, I32, U32 = "bBhHiI"

    @property
    def size(self) -> int:
        return struct.calcsize(self.value)

    @property
    def is_signed(self) -> bool:
        return self.value.islower()


# ---- Expressions


def _operator(symbol: str) -> tuple[Callable[[Any, Any], "Binary"], Callable[[Any, Any], "Binary"]]:
    return (
        lambda self, other: _applied(symbol, self, expression(other)),
        lambda self, other: _applied(symbol, expression(other), self),
    )


_NEUTRAL = {"+": 0, "-": 0, "<<": 0, ">>": 0, "*": 1, "//": 1, "&": -1}


def _applied(symbol: str, left: "Expression", right: "Expression") -> Any:
    if isinstance(right, Constant):
        if right.value == _NEUTRAL.get(symbol):
            return left
        if right.value == 0 and symbol in "*&":
            return right
        if right.value < 0 and symbol in "+-":
            return Binary("-" if symbol == "+" else "+", left, Constant(-right.value))
    return Binary(symbol, left, right)


class Expression:
    """Python's operators build a larger one, so plain arithmetic can be traced into code."""

    __add__, __radd__ = _operator("+")
    __sub__, __rsub__ = _operator("-")
    __mul__, __rmul__ = _operator("*")
    __floordiv__, __rfloordiv__ = _operator("//")
    __and__, __rand__ = _operator("&")
    __lshift__, __rlshift__ = _operator("<<")
    __rshift__, __rrshift__ = _operator(">>")
    # A comparison is only ever the condition of an If.
    __lt__, __le__, __gt__ = (_operator(symbol)[0] for symbol in ("<", "<=", ">"))

    def differs_from(self, other: "Expression | int") -> "Binary":
        return Binary("!=", self, expression(other))

    def equals(self, other: "Expression | int") -> "Binary":
        return Binary("==", self, expression(other))

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value until it runs: use Builder.when")


@dataclass(frozen=True, eq=False)
class Constant(Expression):
    value: int


@dataclass(frozen=True, eq=False)
class Variable(Expression):
    """A number or a pointer. Its name is only for people to read."""

    name: str


@dataclass(frozen=True, eq=False)
class Binary(Expression):
    operator: str
    left: Expression
    right: Expression


# Operators for a long product: a + a * b / 2 ** 32, rounded down, or to the nearest with ties up.
LONG_FLOOR, LONG_NEAREST = "*_", "*~"


def expression(value: Expression | int) -> Expression:
    return value if isinstance(value, Expression) else Constant(int(value))


# ---- Memory


class Storage(Enum):
    SCRATCH = auto()  # in the arena, where the planner puts it
    TABLE = auto()  # constants that only the code reads
    GLOBAL = auto()  # one that the module around the code defines, under the buffer's name
    WEIGHTS = auto()  # a step's constants of one or two bytes
    GIVEN = auto()  # a step's last argument


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    type: Type
    count: int
    storage: Storage
    contents: tuple[int, ...] = ()
    spare_bytes: int = 0  # beyond its numbers, which code may read or overwrite

    @property
    def data(self) -> bytes:
        return np.array(self.contents, np.int64).astype(f"<{self.type.value}").tobytes()

    def at(self, index: Variable | None = None, stride: int = 1, offset: int = 0) -> "Place":
        """Number `index * stride + offset`."""
        return Place(self, self.type, offset, () if index is None else ((index, stride),))

    def along(self, strides: "Strides", offset: int = 0) -> "Place":
        return Place(self, self.type, offset, strides)


def constants(name: str, numbers: Integers, kind: Type) -> Buffer:
    storage = Storage.TABLE if kind.size == 4 else Storage.WEIGHTS
    return Buffer(name, kind, numbers.size, storage, tuple(numbers.ravel().tolist()))


Strides: TypeAlias = tuple[tuple[Variable, int], ...]


def scaled(strides: Strides, factor: int) -> Strides:
    return tuple((index, stride * factor) for index, stride in strides)


@dataclass(frozen=True)
class Place:
    """The number `offset` numbers on from `base`, and a stride further for each index.

    An index is a loop's, or any variable that none of those loops changes.
    """

    base: Buffer | Variable
    type: Type
    offset: int = 0
    strides: Strides = ()
    advances: bool = False  # whether using it moves the pointer `base` on by one number

    @property
    def pointer(self) -> Variable:
        assert isinstance(self.base, Variable), "only a pointer can be followed"
        return self.base

    def moved(self, offset: int = 0, strides: Strides = ()) -> "Place":
        return replace(self, offset=self.offset + offset, strides=self.strides + strides)


@dataclass(frozen=True, eq=False)
class Load(Expression):
    place: Place


@dataclass(frozen=True, eq=False)
class Length(Expression):
    """How many numbers a GLOBAL buffer has now, since a program can resize one."""

    buffer: Buffer


# ---- Statements


@dataclass(frozen=True)
class Comment:
    text: str


@dataclass(frozen=True)
class Assign:
    variable: Variable
    value: Expression


@dataclass(frozen=True)
class Store:
    place: Place
    value: Expression


@dataclass(frozen=True)
class Point:
    """Set a pointer to the address of a place."""

    pointer: Variable
    place: Place


@dataclass(frozen=True)
class Saturate:
    """Limit a variable to at most 2 ** bits - 1, and at least -2 ** bits if signed, or else 0."""

    variable: Variable
    bits: int
    signed: bool


@dataclass(frozen=True)
class AddLong:
    """Add a long product to the 64 bits of two variables."""

    high: Variable
    low: Variable
    left: Expression
    right: Variable


@dataclass(frozen=True)
class If:
    condition: Binary
    then: "Block"
    otherwise: "Block" = ()


@dataclass(frozen=True)
class For:
    """Run the body for each index below `count`. Only places use the index."""

    index: Variable
    count: int
    body: "Block"


@dataclass(frozen=True)
class Repeat:
    """Run the body until it has moved a pointer on by `distance` bytes. See pointers.py."""

    pointer: Variable
    distance: int
    body: "Block"


@dataclass(frozen=True)
class Until:
    """Run the body while two pointers differ."""

    pointer: Variable
    end: Variable
    step: int  # the bytes that a turn moves the pointer
    body: "Block"


@dataclass(frozen=True)
class Scheduled:
    """A target's own inner block. `write` gets its writer, and a pointer to each place."""

    write: Callable[..., None]
    places: tuple[Place, ...]


@dataclass(frozen=True)
class Fetch:
    """Take an item of the GIVEN sequence: a small integer, or else the bits of a single.

    It refuses anything else, and a number from 2 ** 24 that rounding to a single may have changed.
    A target with no pointers cannot see a float's bits, and refuses that too.
    """

    variable: Variable
    is_float: Variable
    index: Variable
    count: int  # that the sequence must have


@dataclass(frozen=True, eq=False)
class Product:
    """sums = weights @ values: the inner loop, which each target schedules and packs by hand.

    It may read up to five values, and write up to fifteen sums, beyond the last.
    """

    sums: Place
    values: Place
    weights: Integers
    bits: int  # -2 ** bits <= weight < 2 ** bits
    is_rectified: bool = False  # so that about half of the values are zero
    # For weights that change: where they are, as unsigned halfwords with 2 ** bits added.
    rows: Place | None = None
    row_length: int = 0


@dataclass(frozen=True)
class Refuse:
    """Tell the module around the code that there is no answer."""


@dataclass(frozen=True)
class Answer:
    """If the caller wants only an answer, leave with this class's label, or with this result."""

    value: Variable
    is_class: bool = True


@dataclass(frozen=True)
class Label:
    """With Jump and Call, this is only for machine code, around what the lowering gives."""

    purpose: str
    number: int = field(default_factory=count().__next__)


@dataclass(frozen=True)
class Jump:
    """Forwards, and not into a loop."""

    label: Label


@dataclass(frozen=True)
class Call:
    """Call one of the firmware's C functions."""

    result: Variable
    function: Expression
    arguments: tuple[Expression, ...]


Statement: TypeAlias = (
    Comment
    | Assign
    | Store
    | Point
    | Saturate
    | AddLong
    | If
    | For
    | Repeat
    | Until
    | Scheduled
    | Fetch
    | Product
    | Refuse
    | Answer
    | Label
    | Jump
    | Call
)
Block: TypeAlias = tuple[Statement, ...]


class Calling(Enum):
    """How a network's code is reached, and so what a back end defines beside `_values`."""

    BYTECODE = auto()  # `_run(given, wants_label)`, and `_copy(x)` for small integers
    BY_VIPER = auto()  # `_run(given, ...)`, and `_read(0, 0, x, _parts)`, which gives `given`
    DIRECT = auto()  # `_entry(answers, arguments)`, which gives a function of x


class Given(int, Enum):
    """Where the caller has put x. Unless that is INPUTS, it adds what it has made of `_calls`."""

    SCALED = 0  # in `values`, scaled already
    INPUTS = 1  # in `inputs`
    COPIED = 2  # in `values`, as whole numbers of 32 bits


# Each call advances `_calls`. If that has changed by its end, an interrupt has used the buffers.
CALL_STEP, CALLS_MASK = 4, 0xFFFFFF
LEARN_BIT = 25  # of a learner's `given`, which asks for a step of learning
TRIES = 8  # of a step, which starts again if an interrupt has used the buffers


@dataclass(frozen=True)
class Learning:
    """What a learner's entry needs."""

    learns: Variable  # whether this call is a step, which a DIRECT entry sets
    numbers: Buffer  # all that it keeps but its weights
    lesson: Place  # for the right class, and then the loss or -1
    classes: int  # that a lesson may be, without targets


@dataclass(frozen=True)
class Function:
    """A network's code. It fills `outputs`, unless its caller takes an Answer before that."""

    body: Block
    given: Variable  # its argument: a Given
    values: Buffer  # the scaled inputs
    centres: Buffer
    zooms: Buffer
    results: int = 0  # in `outputs`
    learning: Learning | None = None
    check: Block = ()  # comes before any return, and may refuse
    reader: Block = ()  # scales any sequence into `values`, or refuses
    count: Block = ()  # advances `_calls`, and keeps that in `given`
    # For DIRECT calling, the body takes only scaled inputs, and this is apart.
    words_reader: Callable[[Variable], Block] = lambda _: ()  # given a pointer to whole numbers


@dataclass(frozen=True)
class Overlap:
    """`target` may lie over a `source` that is finished with, if it starts `lead` bytes sooner.

    For a step that works backwards there is no lead, and the target must not start sooner.
    """

    source: Buffer
    target: Buffer
    lead: int | None


@dataclass(frozen=True)
class Step:
    """Part of a graph's code: a function of the arena, weights, a table and a GIVEN buffer."""

    title: str
    body: Block
    overlaps: tuple[Overlap, ...] = ()
    overrun: int = 0  # bytes that it may read beyond a buffer, and then ignore


# ---- Walking

_LEAVES = Variable, Buffer, Constant


def _parts_of(node: Any) -> Iterable[str]:
    return () if isinstance(node, _LEAVES) else getattr(node, "__dataclass_fields__", ())


def find(node: object, kind: type[T]) -> Iterator[T]:
    """Everything of a kind within a block, statement or expression, inner parts first."""
    found: list[T] = []

    def visit(node: object) -> None:
        if isinstance(node, tuple):
            for item in node:
                visit(item)
        for name in _parts_of(node):
            visit(getattr(node, name))
        if isinstance(node, kind):
            found.append(node)

    visit(node)
    return iter(found)


def rewrite(node: Any, kind: type[T], change: Callable[[T], object]) -> Any:
    """A copy with everything of a kind changed, in the order that `find` gives."""
    if isinstance(node, tuple):
        return tuple(rewrite(item, kind, change) for item in node)
    if names := _parts_of(node):
        node = type(node)(*(rewrite(getattr(node, name), kind, change) for name in names))
    return change(node) if isinstance(node, kind) else node


def expanded(block: Block, change: Callable[[Statement], Block | None]) -> Block:
    """A copy in which each statement, at any depth, gives way to any block that `change` has."""
    statements: list[Statement] = []
    for statement in block:
        match statement:
            case If(condition, then, otherwise):
                statement = If(condition, expanded(then, change), expanded(otherwise, change))
            case For(body=body) | Repeat(body=body) | Until(body=body):
                statement = replace(statement, body=expanded(body, change))
        changed = change(statement)
        statements += [statement] if changed is None else changed
    return tuple(statements)
