"""Statements in viper. A pointer is held as an integer, and cast where it is used.

The code avoids the emitter's bugs. Before 1.20, a load at a constant index overwrites a pending
result, so a load comes first in its statement. On Xtensa, 1.25 stores the wrong register at a
constant index other than 0. From 1.23 to 1.28, -x overwrites x; and 1.26 and 1.27 corrupt an index
that is in a register, so none is.
"""

from abc import abstractmethod

from host_tools.compiler.code import (
    Assign,
    Binary,
    Block,
    Buffer,
    Fetch,
    If,
    Load,
    Place,
    Point,
    Refuse,
    Repeat,
    Saturate,
    Statement,
    Store,
    Type,
    Variable,
    expression,
    find,
)
from host_tools.compiler.singles import EXACT_EXPONENT, exponent_of
from host_tools.compiler.targets.objects import (
    DATA_WORD,
    FORMAT_WORD,
    LENGTH_WORD,
    TYPE_WORD,
    VALUE_WORD,
)
from host_tools.compiler.targets.source import Part, SourceWriter, tested
from host_tools.compiler.targets.target import SINGLE, SINGLE_TYPE

_NEAR_STATEMENTS = 40  # before 1.26, only a jump with no condition goes past 2 KB on Xtensa
_NEAR_INDEX = 32  # Thumb miscompiles a larger constant one before 1.26

# The locals that fetching needs, and their values. A function that names a global is slow to call.
KINDS = {
    **{name: name for name in ("type", "len", "list", "tuple", "array", "memoryview", "float")},
    "truth": "bool",
    "fits": "_fits",
    "single": SINGLE,
    "single_type": SINGLE_TYPE,
}


class Statements(SourceWriter):
    def __init__(self, word_bits: int) -> None:
        super().__init__()
        self.word_bits, self.singles = word_bits, Variable("singles")
        self.items = Variable("items")

    @abstractmethod
    def start_of(self, buffer: Buffer) -> tuple[Part, int]:
        """An address, and the bytes from there to the buffer."""

    @abstractmethod
    def refuse(self) -> None: ...

    def branch(self, statement: If) -> None:
        """A long block goes last, where a jump with no condition passes over it."""
        if _is_near(statement.then):
            super().branch(statement)
            return
        with self.suite("if not (", *tested(statement.condition), ")"):
            self.block(statement.otherwise)
            if not statement.otherwise:
                self.line("pass")
        with self.suite("else"):
            self.block(statement.then)

    def statement(self, statement: Statement) -> None:
        match statement:
            case Store(Place(Variable() as pointer, kind, offset), value):
                self.line(f"ptr{8 * kind.size}(", pointer + offset * kind.size, ")[0] = ", value)
            case Point(pointer, Place(base, kind, offset)):
                start, distance = (base, 0) if isinstance(base, Variable) else self.start_of(base)
                distance += offset * kind.size
                self.assign(pointer, start, *[f" + {distance}"] * bool(distance))
            case Saturate(variable, bits, signed):
                high, excess = 2**bits - 1, variable >> bits
                with self.suite("if ", excess + 1 >> 1 if signed else excess):
                    limit = Binary("^", variable >> 31, expression(high))
                    self.assign(
                        variable, *([limit] if signed else ["0 if ", variable < 0, f" else {high}"])
                    )
            case Repeat(pointer, distance, body):
                self.assign(end := Variable("end"), pointer + distance)
                self._repeat(pointer, end, body)
            case Fetch():
                self._fetch(statement)
            case Refuse():
                self.refuse()
            case _:
                raise NotImplementedError(statement)

    def _repeat(self, pointer: Variable, end: Variable, body: Block) -> None:
        if _is_near(body):
            self.until(pointer, end, body)
            return
        with self.listing.loop(), self.suite("while True"):
            self.block(body)
            with self.suite("if ", pointer, " == ", end):
                self.line("break")

    def load(self, load: Load) -> list[Part]:
        place = load.place
        bits, is_near = 8 * place.type.size, 0 <= place.offset < _NEAR_INDEX
        address = place.pointer if is_near else place.pointer + place.offset * place.type.size
        parts: list[Part] = [f"ptr{bits}(", address, f")[{place.offset * is_near}]"]
        spare = self.word_bits - bits  # a load has no sign
        return [*parts, f" << {spare} >> {spare}"] if spare and place.type.is_signed else parts

    # ---- Sequences

    def own_word(self, name: str, thing: str) -> None:
        """Viper's conditional expression leaves an object unconverted. id() fails from 2 ** 30."""
        self.line(f"{name} = {thing} if one else 0")

    def check_sequence(self, count: int) -> None:
        """Of `given`, once the KINDS are in their locals. It finds any `items` or `singles`."""
        self.line("one = 1")
        for name, thing in ("word", "given"), ("single_word", "single_type"):
            self.own_word(name, thing)
        self.assign(self.items, "0")
        self.assign(self.singles, "0")
        if self.word_bits > 32:
            self._check_any_sequence(count)
            return
        self.own_word("list_word", "list")
        self.own_word("array_word", "array")
        self.line(f"type_word = 0 if word & 3 else ptr32(word)[{TYPE_WORD}]")
        with self.suite("if type_word - list_word and type_word - array_word"):
            self._check_any_sequence(count)
        with self.suite(f"elif ptr32(word)[{LENGTH_WORD}] - {count}"):
            self.refuse()
        with self.suite("elif type_word == list_word"):
            self.assign(self.items, f"ptr32(word)[{DATA_WORD}]")
        with self.suite(f"elif {self._has_singles()}"):
            self.assign(self.singles, f"ptr32(word)[{DATA_WORD}]")

    def _has_singles(self) -> str:
        return f"ptr8(word)[{FORMAT_WORD * self.word_bits // 8}] & 127 == {ord('f')}"

    def _check_any_sequence(self, count: int) -> None:
        self.line("kind = type(given)")
        with self.suite("if kind is list or kind is array or kind is tuple or kind is memoryview"):
            self._refuse_if(f"int(len(given)) != {count}")
        with self.suite("elif not fits(given)"):
            self.refuse()
        with self.suite(f"if (kind is array or kind is memoryview) and {self._has_singles()}"):
            self.assign(self.singles, "int(ptr8(given))")

    def _fetch(self, fetch: Fetch) -> None:
        number, index, at = fetch.variable, fetch.index, Variable("at")
        self.assign(fetch.is_float, "1")
        with self.suite("if ", self.singles):
            self.assign(at, (index << 2) + self.singles)
            self.assign(number, Load(Place(at, Type.I32)))
        with self.suite("else"):
            with self.suite("if ", self.items):
                self.line("word = ptr32(", (index << 2) + self.items, ")[0]")
            with self.suite("else"):
                self.line("item = given[", index, "]")
                self.own_word("word", "item")
            with self.suite("if word & 1"):  # a small integer
                self.assign(number, "word >> 1")
                self.assign(fetch.is_float, "0")
                if self.word_bits > 32:
                    self._refuse_if((number >> 30) + 1 >> 1)
            if self.word_bits == 32:
                with self.suite(f"elif not (word & 2 or ptr32(word)[{TYPE_WORD}] - single_word)"):
                    self.assign(number, f"ptr32(word)[{VALUE_WORD}]")
            with self.suite("else"):
                with self.suite("if ", self.items):
                    self.line("item = given[", index, "]")
                self._refuse_if("type(item) is not float and type(item) is not truth")
                self.line("single[0] = item")
                self.assign(at, "int(ptr8(single))")
                self.assign(number, Load(Place(at, Type.I32)))
                self._refuse_if(exponent_of(number) > EXACT_EXPONENT)

    def _refuse_if(self, condition: Part) -> None:
        with self.suite("if ", condition):
            self.refuse()


def _is_near(block: Block) -> bool:
    statements = sum(1 for kind in (Assign, Store, If, Saturate) for _ in find(block, kind))
    return statements <= _NEAR_STATEMENTS and not any(find(block, Fetch))
