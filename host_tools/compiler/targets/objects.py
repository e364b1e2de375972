"""MicroPython's objects and functions, as machine code finds them on a 32-bit board.

Every offset and number here is the same in each sub-version of .mpy version 6.
"""

from enum import IntEnum

from host_tools.compiler import literals
from host_tools.compiler.builder import Builder
from host_tools.compiler.code import Call, Expression, Load, Place, Type, Variable, expression

# Words of an object.
TYPE_WORD = 0
VALUE_WORD = 1  # of a cell, or a float
FORMAT_WORD = 1  # an array's typecode is in its lowest 7 bits, and a view's offset above 8
LENGTH_WORD, DATA_WORD = 2, 3  # of an array, a view, bytes or a list
TUPLE_LENGTH_WORD, TUPLE_ITEMS_WORD = 1, 2
_WAY_TO_TABLE = 1, 3, 0  # a function's context, its constants, and the first of those

_TO_LOAD = 4  # in place of a value to store
_MULTIPLY = 29
_LEAST_AND_MOST = 1 << 17 | 1 << 1  # the places in a signature for those counts of arguments


class Entry(IntEnum):
    """Of mp_fun_table."""

    FALSE, TRUE, SUBSCRIPT, OPERATE, CALL, CHECK_ARGUMENTS = 1, 2, 15, 18, 27, 44


def word(pointer: Variable, number: int) -> Load:
    return Load(Place(pointer, Type.I32, number))


def data_of(code: Builder, thing: Expression, kind: Type = Type.I32) -> Place:
    return Place(code.let("data", word(code.let("object", thing), DATA_WORD)), kind)


def boxed(number: Expression | int) -> Expression:
    """A small integer's object."""
    return expression((number << 1) + 1)


class Firmware:
    """Writes a function that is called as a viper one is, with `arguments`."""

    def __init__(self) -> None:
        self.code = Builder()
        self.arguments = [Variable(name) for name in ("self", "count", "keywords", "objects")]
        self._itself, self._count, self._keywords, self._objects = self.arguments
        self._table = Variable("table")

    def expect(self, count: Expression | int) -> None:
        """Comes before any call. It raises TypeError for another count, or for a keyword."""
        code, pointer = self.code, self._itself
        for number in _WAY_TO_TABLE:
            pointer = code.let("pointer", word(pointer, number))
        code.assign(self._table, pointer)
        with code.when(((self._keywords << 3) + self._count).differs_from(count)):
            given = self._count, self._keywords
            self._call(code, Entry.CHECK_ARGUMENTS, *given, count * _LEAST_AND_MOST)

    def argument(self, number: int) -> Load:
        return word(self._objects, number)

    def entry(self, entry: Entry) -> Load:
        return word(self._table, entry.value)

    def item(self, code: Builder, sequence: Expression, index: Variable) -> Variable:
        return self.value_of(code, sequence, boxed(index))

    def value_of(self, code: Builder, container: Expression, key: Expression) -> Variable:
        return self._call(code, Entry.SUBSCRIPT, container, key, _TO_LOAD)

    def set_item(
        self, code: Builder, sequence: Expression, index: Variable | int, value: Variable
    ) -> None:
        self._call(code, Entry.SUBSCRIPT, sequence, boxed(index), value)

    def product(self, code: Builder, left: Expression, right: Expression) -> Variable:
        return self._call(code, Entry.OPERATE, _MULTIPLY, left, right)

    def result_of(self, code: Builder, function: Expression, argument: int | None) -> Variable:
        """Call a Python function with one of this function's own arguments, or with none."""
        objects = self._objects + 4 * (argument or 0)
        return self._call(code, Entry.CALL, function, argument is not None, objects)

    def _call(self, code: Builder, entry: Entry, *arguments: Expression | int) -> Variable:
        code.add(
            Call(result := Variable("result"), self.entry(entry), (*map(expression, arguments),))
        )
        return result


class Plan:
    """A tuple of the objects that a function needs. `items` has the source of each."""

    def __init__(self, *items: str) -> None:
        self.items, self.pointer = list(items), Variable("plan")

    def __getitem__(self, item: str) -> Load:
        if item not in self.items:
            self.items.append(item)
        return word(self.pointer, self.items.index(item))

    def add_run(self, items: list[str]) -> Place:
        self.items += items
        return Place(self.pointer, Type.I32, len(self.items) - len(items))

    def definition(self, first: int = 0, name: str = "_plan") -> str:
        """Of all the items from `first` on."""
        return f"{name} = {literals.bracketed(self.items[first:])}\n"

    def open(self, code: Builder, itself: Expression) -> None:
        code.assign(self.pointer, itself + 4 * TUPLE_ITEMS_WORD)
